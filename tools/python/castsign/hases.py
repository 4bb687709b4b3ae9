"""Verification of the three HASES schemes, with commitments from an export or an oracle."""

import ctypes
import ctypes.util
import functools
import os
import socket
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from . import ed25519
from .tree import HASH_SIZE, Tree, tagged_hash
from .wire import HY_HASES, LA_HASES, PQ_HASES, Header, MalformedError, Reader

_ORDER = 2**252 + 27742317777372353535851937790883648493
_LA_SIZES = {PQ_HASES: 0, LA_HASES: 48, HY_HASES: 48}
_PQ_SIZES = {PQ_HASES: 272, LA_HASES: 0, HY_HASES: 272}
_ORACLE_HELLO, _EXPORT_MAGIC = b"\xc5SGO\x01", b"\xc5SGX\x01"


class NoCommitmentsError(LookupError):
    """No source has what a signature needs, so it is neither good nor bad."""


@dataclass(frozen=True)
class Query:
    identity: bytes  # the fleet's public key
    device_id: bytes
    epoch: int
    choices: bytes  # empty for la-hases


Source = Callable[[Query], bytes | None]


class Export:
    """A file from `castsign oracle export`. It is read whole, and checked at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        reader = Reader(Path(path).read_bytes())
        if reader.take(5) != _EXPORT_MAGIC:
            raise MalformedError(f"{path}: not an export of version 1")
        self.identity, fixed = reader.take(32), reader.take(5)
        self.device_id = fixed + reader.take(fixed[4])
        self.first, count = reader.number(5), reader.number(4)
        header = reader.data[: reader.offset]
        self.points_size = 0 if fixed[0] == PQ_HASES else 64
        size = self.points_size + (0 if fixed[0] == LA_HASES else 4096 * 16)
        self.records = [reader.take(size) for _ in range(count)]
        leaves = [tagged_hash(0x31, record) for record in self.records]
        if not (
            leaves
            and reader.take(count * HASH_SIZE) == b"".join(leaves)
            and ed25519.verify(
                self.identity, b"\x0c" + header + Tree(leaves).root, reader.take(reader.left)
            )
        ):
            raise MalformedError(f"{path}: the export is damaged")

    def __call__(self, query: Query) -> bytes | None:
        index = query.epoch - self.first
        ours = (query.identity, query.device_id) == (self.identity, self.device_id)
        if not ours or not 0 <= index < len(self.records):
            return None
        record, start = self.records[index], self.points_size
        places = (start + 16 * (16 * choice + i) for i, choice in enumerate(query.choices))
        return record[:start] + b"".join(record[at : at + 16] for at in places)


@dataclass(frozen=True)
class Oracle:
    """An oracle on a Unix socket. Each query makes a connection."""

    path: str | os.PathLike[str]
    timeout: float = 10

    def __call__(self, query: Query) -> bytes | None:
        nonce = os.urandom(32)
        body = query.device_id + query.epoch.to_bytes(5) + query.choices
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as stream:
            link.settimeout(self.timeout)
            link.connect(os.fspath(self.path))
            link.sendall(_ORACLE_HELLO + nonce)
            hello, signature = stream.read(37), stream.read(64)
            genuine = ed25519.verify(query.identity, b"\x2f" + nonce, signature)
            if hello != _ORACLE_HELLO + query.identity or not genuine:
                return None
            link.sendall(bytes([len(body)]) + body)
            size = int.from_bytes(stream.read(2))
            answer = stream.read(size)
        return answer if answer and len(answer) == size else None


@functools.cache
def _sodium() -> ctypes.CDLL:
    """PyNaCl has no binding for ristretto255."""
    return ctypes.CDLL(ctypes.util.find_library("sodium") or "libsodium.so")


def _ristretto(operation: str, *operands: bytes) -> bytes:
    """Empty if an operand is, or if libsodium refuses."""
    out = ctypes.create_string_buffer(32)
    return out.raw if all(operands) and _sodium()[operation](out, *operands) == 0 else b""


def _la_passes(part: bytes, epoch: bytes, digest: bytes, points: bytes) -> bool:
    x, s = part[:16], part[16:]
    wide = b"".join(tagged_hash(0x2D, bytes([half]), epoch, x, digest) for half in (0, 1))
    e = (int.from_bytes(wide, "little") % _ORDER).to_bytes(32, "little")
    if int.from_bytes(s, "little") >= _ORDER or len(points) != 64:
        return False
    total = _ristretto(
        "crypto_core_ristretto255_add",
        _ristretto("crypto_scalarmult_ristretto255_base", s),
        _ristretto("crypto_scalarmult_ristretto255", e, points[:32]),
    )
    return total == points[32:]


def _commit(tweak: bytes, epoch: bytes, choices: bytes, secrets: bytes) -> bytes:
    return b"".join(
        tagged_hash(0x27, tweak, epoch, bytes([i, choice]), secrets[16 * i :][:16])[:16]
        for i, choice in enumerate(choices)
    )


def verify(
    identity: bytes, header: Header, message: bytes, signature: bytes, sources: Iterable[Source]
) -> bool:
    """Raises NoCommitmentsError if no source answers."""
    scheme, device = header.scheme, header.device
    if device is None or len(signature) != 6 + _LA_SIZES[scheme] + _PQ_SIZES[scheme]:
        return False
    reader = Reader(signature)
    depth, epoch = reader.number(1), reader.take(5)
    la, pq = reader.take(_LA_SIZES[scheme]), reader.take(_PQ_SIZES[scheme])
    if not 1 <= depth <= 40 or int.from_bytes(epoch) >> depth:
        return False

    name = device.name.encode()
    device_id = bytes([scheme, depth]) + device.generation.to_bytes(2) + bytes([len(name)]) + name
    tweak = tagged_hash(0x23, header.key_id, device_id)[:16]
    digest = tagged_hash(0x24, tweak, message)
    nested = tagged_hash(0x25, digest, la) if la else digest
    choices = tagged_hash(0x29, bytes([scheme]), epoch, pq[:16], nested)[:16] if pq else b""

    query = Query(identity, device_id, int.from_bytes(epoch), choices)
    answer = next(filter(None, (source(query) for source in sources)), None)
    if answer is None:
        raise NoCommitmentsError(f"epoch {query.epoch} of {device.name}")
    points, commitments = (answer[:64], answer[64:]) if la else (b"", answer)
    la_passes = not la or _la_passes(la, epoch, digest, points)
    return la_passes and commitments == _commit(tweak, epoch, choices, pq[16:])
