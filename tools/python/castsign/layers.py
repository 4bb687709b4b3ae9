"""Scapy layers. Importing this module binds Manifest to its port and EtherType.

Lengths and counts that are left as None are filled in when a packet is built. A trailer stands at
the end of someone else's payload, so scapy cannot find it alone: use `with_trailer`.
"""

from typing import Any

from scapy.fields import (
    ByteEnumField,
    ByteField,
    ConditionalField,
    FieldLenField,
    FieldListField,
    FlagsField,
    IntField,
    IP6Field,
    IPField,
    LongField,
    MACField,
    MultipleTypeField,
    PacketField,
    PacketListField,
    ShortField,
    XStrFixedLenField,
    XStrLenField,
)
from scapy.layers.inet import UDP
from scapy.layers.l2 import CookedLinux, Dot1Q, Ether
from scapy.packet import Packet, Raw, bind_bottom_up, bind_layers, bind_top_down

from . import wire
from .tree import HASH_SIZE, node_count

_KINDS = {wire.BARE: "bare", wire.ETHERNET: "ethernet", wire.IPV4: "ipv4", wire.IPV6: "ipv6"}
_KINDS |= {kind | wire.NAT: f"{name}+nat" for kind, name in _KINDS.items() if kind != wire.BARE}


class _Part(Packet):  # type: ignore[misc]
    """A piece inside a layer: what follows it is not its payload."""

    def extract_padding(self, s: bytes) -> tuple[bytes, bytes]:
        return b"", s


def _hashes(name: str, count: Any) -> Any:
    item = XStrFixedLenField("", bytes(HASH_SIZE), HASH_SIZE)
    return FieldListField(name, [], item, count_from=count)


def _address(name: str) -> Any:
    return MultipleTypeField(
        [
            (IP6Field(name, "::"), lambda run: run.kind & ~wire.NAT == wire.IPV6),
            (
                MACField(name, "00:00:00:00:00:00"),
                lambda run: run.kind & ~wire.NAT == wire.ETHERNET,
            ),
        ],
        IPField(name, "0.0.0.0"),
    )


class Extension(_Part):
    name = "castsign extension"
    fields_desc = [
        ByteEnumField("type", wire.ANCHOR, {wire.ANCHOR: "anchor", wire.DEVICE: "device"}),
        FieldLenField("length", None, length_of="value", fmt="B"),
        XStrLenField("value", b"", length_from=lambda extension: extension.length),
    ]


class Head(_Part):
    name = "castsign head"
    fields_desc = [
        ByteField("version", 1),
        ByteEnumField("scheme", 1, wire.SCHEMES),
        FlagsField("flags", 0, 8, ["clockless", "ticket", "extensions"]),
        XStrFixedLenField("key_id", bytes(16), 16),
        LongField("session", 0),
        LongField("block", 0),
        LongField("utc", 0),  # every scapy packet already has a `time`
        ShortField("leaf_count", 1),
        ShortField("repeat_ms", 0),
        ConditionalField(XStrFixedLenField("ticket", bytes(16), 16), lambda h: h.flags.ticket),
        ConditionalField(
            FieldLenField("extensions_length", None, length_of="extensions", fmt="B"),
            lambda head: head.flags.extensions,
        ),
        ConditionalField(
            PacketListField("extensions", [], Extension, length_from=lambda h: h.extensions_length),
            lambda head: head.flags.extensions,
        ),
        FieldLenField("signature_length", None, length_of="signature"),
        XStrLenField("signature", b"", length_from=lambda head: head.signature_length),
    ]


class Run(_Part):
    name = "castsign run"
    fields_desc = [
        ByteEnumField("kind", wire.IPV4, _KINDS),
        ConditionalField(_address("source"), lambda run: wire.BARE < run.kind < wire.NAT),
        ConditionalField(ShortField("source_port", 0), lambda r: r.kind in (wire.IPV4, wire.IPV6)),
        ConditionalField(_address("destination"), lambda run: run.kind != wire.BARE),
        ConditionalField(ShortField("destination_port", 0), lambda run: run.kind != wire.BARE),
        IntField("sequence", 0),
        FieldLenField("digest_count", None, count_of="digests"),
        _hashes("digests", lambda run: run.digest_count),
    ]


class Proof(_Part):
    name = "castsign proof"
    fields_desc = [
        PacketField("head", Head(), Head),
        ShortField("first", 0),
        ShortField("count", 1),
        _hashes("nodes", lambda proof: node_count(proof.head.leaf_count, proof.first, proof.count)),
        PacketListField("runs", [], Run),
    ]


class Record(Packet):  # type: ignore[misc]
    """`Record() / Proof()`. A record of type 0 has no length and takes the rest as its payload."""

    name = "castsign record"
    fields_desc = [
        ByteEnumField("type", wire.RECORD_PROOF, {0: "end", wire.RECORD_PROOF: "proof"}),
        ConditionalField(ShortField("length", None), lambda r: r.type != wire.RECORD_END),
    ]

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        if self.type != wire.RECORD_END and self.length is None:
            return pkt[:1] + len(pay).to_bytes(2) + pay
        return pkt + pay

    def extract_padding(self, s: bytes) -> tuple[bytes, bytes]:
        size = len(s) if self.type == wire.RECORD_END else self.length
        return s[:size], s[size:]


class Manifest(Packet):  # type: ignore[misc]
    name = "castsign manifest"
    fields_desc = [
        XStrFixedLenField("magic", wire.MANIFEST_MAGIC, 4),
        PacketListField("records", [], Record),
    ]


def _padding_size(trailer: Any) -> int:
    return max(len(trailer.original) - len(trailer.head) - HASH_SIZE * len(trailer.nodes) - 12, 0)


class Trailer(Packet):  # type: ignore[misc]
    name = "castsign trailer"
    fields_desc = [
        PacketField("head", Head(), Head),
        ShortField("leaf", 0),
        IntField("sequence", 0),
        _hashes("nodes", lambda trailer: node_count(trailer.head.leaf_count, trailer.leaf, 1)),
        XStrLenField("padding", b"", length_from=_padding_size),
        ShortField("length", None),
        XStrFixedLenField("magic", wire.TRAILER_MAGIC, 4),
    ]

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        if self.length is None:
            pkt = pkt[:-6] + len(pkt).to_bytes(2) + pkt[-4:]
        return pkt + pay


def with_trailer(payload: bytes) -> Any:
    """Dissects a payload as `Raw / Trailer`. Raises MalformedError if it ends in no trailer."""
    data, trailer = wire.split_trailer(payload)
    return Raw(data) / Trailer(trailer)


bind_layers(Record, Proof, type=wire.RECORD_PROOF)
bind_bottom_up(UDP, Manifest, dport=wire.MANIFEST_PORT)
bind_top_down(UDP, Manifest, sport=wire.MANIFEST_PORT, dport=wire.MANIFEST_PORT)
bind_layers(Ether, Manifest, type=wire.MANIFEST_ETHERTYPE)
bind_layers(Dot1Q, Manifest, type=wire.MANIFEST_ETHERTYPE)
bind_layers(CookedLinux, Manifest, proto=wire.MANIFEST_ETHERTYPE)
