"""Merkle trees in RFC 9162's shape, and proofs for a contiguous range of leaves."""

import hashlib
from collections.abc import Iterator, Sequence

HASH_SIZE = 32


def tagged_hash(tag: int, *parts: bytes) -> bytes:
    return hashlib.sha256(bytes([tag]) + b"".join(parts)).digest()


def _parents(level: Sequence[bytes]) -> list[bytes]:
    pairs = (level[i : i + 2] for i in range(0, len(level), 2))
    return [tagged_hash(0x01, *pair) if len(pair) == 2 else pair[0] for pair in pairs]


def _neighbours(width: int, first: int, count: int) -> Iterator[list[tuple[bool, int]]]:
    """For each level from the bottom: (is on the left, index) of the nodes that a proof lists."""
    low, high = first, first + count
    while width > 1:
        left = [(True, low - 1)] if low % 2 else []
        right = [(False, high)] if high % 2 and high < width else []
        yield left + right
        low, high, width = low // 2, (high + 1) // 2, (width + 1) // 2


def node_count(width: int, first: int, count: int) -> int:
    return sum(map(len, _neighbours(width, first, count)))


def range_root(width: int, first: int, leaves: Sequence[bytes], nodes: Sequence[bytes]) -> bytes:
    """The root that `leaves`, placed from `first` on, and their proof lead to."""
    level, unused = list(leaves), iter(nodes)
    for neighbours in _neighbours(width, first, len(leaves)):
        for on_left, _ in neighbours:
            level.insert(0 if on_left else len(level), next(unused))
        level = _parents(level)
    return level[0]


class Tree:
    def __init__(self, leaves: Sequence[bytes]) -> None:
        self.levels = [list(leaves)]
        while len(self.levels[-1]) > 1:
            self.levels.append(_parents(self.levels[-1]))
        self.root = self.levels[-1][0]

    def nodes(self, first: int, count: int) -> tuple[bytes, ...]:
        walk = _neighbours(len(self.levels[0]), first, count)
        return tuple(self.levels[height][i] for height, step in enumerate(walk) for _, i in step)
