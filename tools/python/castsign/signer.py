"""A signer for tests: it keeps no state, and signs whatever numbers it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .keys import Key
from .tree import Tree
from .wire import Carrier, Datagram, Entry, Flow, Header, Proof, Run, write_manifest, write_trailer


@dataclass(frozen=True)
class Block:
    """A signed block. Leaf i is datagram i."""

    carrier: Carrier
    header: Header
    signature: bytes
    datagrams: Sequence[Datagram]
    entries: Sequence[Entry]
    tree: Tree

    def proof(self, first: int = 0, count: int | None = None) -> Proof:
        """The proof of a range of leaves; by default, of all from `first` on."""
        entries = self.entries[first:][:count]
        runs: list[Run] = []
        for flow, sequence, digest in entries:
            if runs and runs[-1].flow == flow:
                end = (runs[-1].sequence + len(runs[-1].digests)) % 2**32
                if end == sequence:
                    runs[-1] = replace(runs[-1], digests=(*runs[-1].digests, digest))
                    continue
            runs.append(Run(flow, sequence, (digest,)))
        nodes = self.tree.nodes(first, len(entries))
        return Proof(self.carrier, self.header, self.signature, first, nodes, tuple(runs))

    def manifest(self, first: int = 0, count: int | None = None) -> Datagram:
        """A manifest for a range, between the addresses of the range's first datagram."""
        flow = self.datagrams[first].flow.manifest_flow()
        return Datagram(flow, write_manifest([self.proof(first, count)]))

    def inline(self, index: int) -> Datagram:
        """A datagram with its trailer."""
        flow, payload = self.datagrams[index]
        return Datagram(flow, payload + write_trailer(self.proof(index, 1)))

    def sent(self) -> list[Datagram]:
        """The whole block as it would be sent: with trailers, or followed by one manifest."""
        if self.carrier == Carrier.INLINE:
            return [self.inline(index) for index in range(len(self.datagrams))]
        return [*self.datagrams, self.manifest()]


def sign_block(
    key: Key,
    datagrams: Sequence[Datagram],
    *,
    time: int | None,
    carrier: Carrier = Carrier.MANIFEST,
    session: int = 1,
    block: int = 0,
    sequence: int = 0,
    nat: bool = False,
    **header_fields: Any,
) -> Block:
    """Signs one block, in which every flow counts from `sequence`.

    `time` is in UTC nanoseconds, or None for a clockless signer. Further keywords replace fields
    of the Header before it is signed.
    """
    counts: dict[Flow, int] = {}
    entries = []
    for flow, payload in datagrams:
        flow = flow.behind_nat() if nat else flow
        counts[flow] = counts.get(flow, -1) + 1
        entries.append(Entry(flow, (sequence + counts[flow]) % 2**32, flow.digest(payload)))
    tree = Tree([entry.flow.leaf(carrier, entry.sequence, entry.digest) for entry in entries])
    header = Header(key.scheme_id, key.id, session, block, time, len(entries))
    header = replace(header, **header_fields)
    return Block(carrier, header, key.sign(header.message(tree.root)), datagrams, entries, tree)
