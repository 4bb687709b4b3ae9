"""The Python package on its own: tree, codec, layers, signer and verifier."""

import hashlib
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Dot1Q, Ether

import castsign as cs
from castsign import layers, packets, tree, uov
from castsign.scope import Scope

KEY = cs.Key.from_seed(bytes(32))
FLOWS = [
    cs.Flow.udp("10.0.0.1", 4000, "239.1.1.1", 5000),
    cs.Flow.udp("fd00::1", 4000, "ff15::1", 5000),
    cs.Flow.ethernet("02:00:00:00:00:01", "01:0c:cd:01:00:01", 0x88B8),
    cs.Flow(),
]
DATA = [cs.Datagram(flow, b"packet %d" % i) for flow in FLOWS for i in range(3)]
ETHER = Ether(src="02:00:00:00:00:01", dst="01:00:5e:01:01:01")


def verdicts(datagrams, key=KEY, **options):
    return [result.verdict for result in cs.verify(datagrams, [key], **options)]


def rfc_root(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return hashlib.sha256(b"\1" + rfc_root(leaves[:split]) + rfc_root(leaves[split:])).digest()


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 13, 17])
def test_every_range_leads_to_the_root_of_rfc_9162(width):
    leaves = [hashlib.sha256(bytes([i])).digest() for i in range(width)]
    built = tree.Tree(leaves)
    for first in range(width):
        for end in range(first + 1, width + 1):
            nodes = built.nodes(first, end - first)
            assert tree.range_root(width, first, leaves[first:end], nodes) == rfc_root(leaves)


@pytest.mark.parametrize("nat", [False, True])
@pytest.mark.parametrize("carrier", cs.Carrier)
def test_a_block_verifies_once(carrier, nat):
    block = cs.sign_block(KEY, DATA, time=1, carrier=carrier, sequence=2**32 - 2, nat=nat)
    results = cs.verify(block.sent() * 2, [KEY], nat=nat)
    assert [r.payload for r in results[:12]] == [d.payload for d in DATA]
    assert [r.sequence for r in results[:3]] == [2**32 - 2, 2**32 - 1, 0]
    assert [r.verdict for r in results] == ["verified"] * 12 + ["replayed"] * 12


def test_no_changed_byte_of_a_trailer_or_manifest_verifies():
    inline = cs.sign_block(KEY, DATA, time=1, carrier=cs.Carrier.INLINE).inline(1)
    manifest = cs.sign_block(KEY, DATA, time=1).manifest(1, 1)
    for (flow, payload), others in ((inline, []), (manifest, [DATA[1]])):
        for i in range(len(payload)):
            changed = payload[:i] + bytes([payload[i] ^ 1]) + payload[i + 1 :]
            assert "verified" not in verdicts([*others, cs.Datagram(flow, changed)]), i


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ({"not_before": 11}, "unknown_key"),
        ({"not_after": 9}, "unknown_key"),
        ({"not_before": 9, "not_after": 11}, "verified"),
        ({"scopes": (Scope.parse("destination=239.1.1.0/24:5000-5001"),)}, "verified"),
        ({"scopes": (Scope.parse("destination=239.1.1.0/24:5001"),)}, "unknown_key"),
        ({"scopes": (Scope.parse("source=10.0.0.2"),)}, "unknown_key"),
        ({"scopes": (Scope.parse("source=[fd00::]/8"),)}, "unknown_key"),
    ],
)
def test_dates_and_scopes(limits, verdict):
    assert verdicts(cs.sign_block(KEY, DATA[:1], time=10).sent(), replace(KEY, **limits)) == [
        verdict
    ]


@pytest.mark.parametrize("nat", [False, True])
def test_layers_read_and_rebuild_a_manifest(nat):
    extensions = (1, bytes(16)), (9, b"new")
    block = cs.sign_block(KEY, DATA, time=5, nat=nat, ticket=b"t" * 16, extensions=extensions)
    payload = block.manifest(1, 10).payload + b"\x07\x00\x01?" + bytes(5)
    frame = Ether(
        bytes(ETHER / Dot1Q() / packets.to_packet(cs.Datagram(block.manifest().flow, payload)))
    )
    proof, unknown, end = frame[layers.Manifest].records
    assert (unknown.type, end.type) == (7, 0)
    assert (proof.head.utc, proof.head.signature) == (5, block.signature)
    assert [run.destination for run in proof.runs[:3]] == [
        "239.1.1.1",
        "ff15::1",
        "01:0c:cd:01:00:01",
    ]
    assert proof.nodes == list(block.proof(1, 10).nodes)
    frame.clear_cache()
    assert bytes(frame[layers.Manifest]) == payload


def test_layers_read_and_rebuild_a_trailer():
    block = cs.sign_block(KEY, DATA, time=None, carrier=cs.Carrier.INLINE, sequence=9)
    payload = b"data" + cs.write_trailer(block.proof(11, 1), padding=32)
    packet = layers.with_trailer(payload)
    assert (packet.load, packet.leaf, packet.sequence) == (b"data", 11, 11)
    assert packet[layers.Trailer].padding == bytes(32)
    packet.length = None
    packet.clear_cache()
    assert bytes(packet) == payload


def test_layers_build_from_nothing():
    run = layers.Run(source="10.0.0.1", destination="239.1.1.1", digests=[bytes(32)])
    manifest = layers.Manifest(records=[layers.Record() / layers.Proof(runs=[run])])
    (found,) = packets.datagrams([IP(bytes(IP(src="10.0.0.1") / UDP() / manifest))])
    assert found.flow.carries_manifests
    assert cs.read_manifest(found.payload)[0].runs[0].flow.source == bytes([10, 0, 0, 1])


def test_fragments_are_joined_in_any_order():
    payload = random.Random(1).randbytes(4000)
    four, six = (packets.to_packet(cs.Datagram(flow, payload)) for flow in FLOWS[:2])
    six = IPv6(src=six.src, dst=six.dst) / IPv6ExtHdrFragment(id=1) / six[UDP]
    frames = [Ether(bytes(ETHER / p)) for p in fragment(four, 1480) + fragment6(six, 1280)]
    random.Random(2).shuffle(frames)
    assert set(packets.datagrams(frames)) == {(flow, payload) for flow in FLOWS[:2]}


def test_ed25519_vectors(shared):
    groups = json.loads((shared / "vectors/ed25519_test.json").read_text())["testGroups"]
    for group in groups:
        key = cs.Key("ed25519", bytes.fromhex(group["publicKey"]["pk"]))
        header = cs.Header(1, key.id, 0, 0, None, 1)
        for case in group["tests"]:
            valid = key.verify(header, bytes.fromhex(case["msg"]), bytes.fromhex(case["sig"]))
            assert valid == (case["result"] == "valid"), case["tcId"]


def test_uov_vectors(shared):
    for entry in json.loads((shared / "vectors/uov-is.json").read_text())["keys"]:
        public = bytes.fromhex(entry["compressed_public_key"])
        for case in entry["messages"]:
            message, signature = bytes.fromhex(case["message"]), bytes.fromhex(case["signature"])
            assert uov.verify(public, message, signature)
            assert not uov.verify(public, message + b"!", signature)


def test_the_readme_crafts_what_it_says(capsys):
    readme = (Path(cs.__file__).parent.parent / "README.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "['verified', 'verified']\n['forged', 'forged']\n"


@pytest.mark.parametrize("name", ["ed25519", "effs-3072", "effs-4096x2", "effs-2048x4", "uov"])
def test_golden_signatures(golden, name):
    case = json.loads((golden / f"schemes/{name}.json").read_text())
    public, message, signature = (
        bytes.fromhex(case[k]) for k in ("public", "message", "signature")
    )
    key = cs.Key(case["scheme"], public)
    header = cs.Header(key.scheme_id, key.id, 0, 0, None, 1)
    assert key.verify(header, message, signature)
    assert not key.verify(header, message + b"!", signature)
    if key.scheme == "effs":
        size = int.from_bytes(public[:2]) // 8
        n, y = int.from_bytes(public[4 : 4 + size]), int.from_bytes(signature[-size:])
        for other in 0, n, n - y:
            assert not key.verify(header, message, signature[:-size] + other.to_bytes(size))
