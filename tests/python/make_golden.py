"""Makes the files of tests/golden/wire that are missing. Released ones must never change.

PYTHONPATH=tools/python:tests python3 tests/python/make_golden.py build/tools/castsign
"""

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from scapy.layers.inet import fragment
from scapy.layers.inet6 import IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.utils import wrpcap

import castsign as cs
from castsign.packets import to_packet
from castsign.wire import ETHERNET, TRAILER_MAGIC
from python.wire_cases import DEVICES, FOLDER, MATCHES

SECONDS = 1_790_000_000
TIME = SECONDS * 10**9
ETHER = Ether(src="02:00:00:00:00:01", dst="01:00:5e:01:01:01")
FOUR = cs.Flow.udp("192.0.2.1", 4000, "239.1.1.1", 5000)
SIX = cs.Flow.udp("2001:db8::1", 4000, "ff15::1", 5000)
GOOSE = cs.Flow.ethernet("02:00:00:00:00:01", "01:0c:cd:01:00:01", 0x88B8)
DATA = [cs.Datagram(FOUR, b"reading %d" % i) for i in range(3)]
SIGNERS: dict[str, list[str]] = {
    "ed25519": [],
    "effs": ["--scheme", "effs"],
    "effs-levels": ["--scheme", "effs", "--bits", "2048", "--levels", "2"],
    "uov": ["--scheme", "uov"],
}


def framed(datagram: cs.Datagram) -> Any:
    return to_packet(datagram) if datagram.flow.kind == ETHERNET else ETHER / to_packet(datagram)


def save(path: Path, frames: Iterable[Any]) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [Ether(bytes(frame)) for frame in frames]
    for index, frame in enumerate(frames):
        frame.time = SECONDS + index / 1000
    wrpcap(str(path), frames)


def plain_frames() -> list[Any]:
    def packet(flow: cs.Flow, payload: bytes) -> Any:
        return to_packet(cs.Datagram(flow, payload))

    large = random.Random(1).randbytes(1600)
    six = packet(SIX, large)
    six.payload, udp = IPv6ExtHdrFragment(id=7), six.payload
    tagged = replace(FOUR, destination_port=5001)
    return [
        *(framed(cs.Datagram(FOUR, payload)) for payload in (b"OFF", b"ON", b"OFF", b"")),
        framed(cs.Datagram(FOUR, b"no trailer\0\x3d" + TRAILER_MAGIC)),
        framed(cs.Datagram(SIX, b"over IPv6")),
        ETHER / Dot1Q(vlan=10, prio=4) / packet(tagged, b"one tag"),
        ETHER / Dot1AD(vlan=20) / Dot1Q(vlan=10) / packet(replace(SIX, source_port=1), b"two tags"),
        *(ETHER / piece for piece in fragment(packet(FOUR, large), 1480)),
        *(ETHER / piece for piece in fragment6(six / udp, 1500)),
        packet(GOOSE, b"a short frame"),
        packet(GOOSE, b"a frame that needs no padding to reach the least size"),
    ]


def sign_with_c(program: Path) -> None:
    def run(*arguments: object, cwd: Path = FOLDER) -> None:
        subprocess.run([program, *map(str, arguments)], cwd=cwd, check=True)

    def sign(name: str, key: Path, *options: str) -> None:
        for carrier in ("manifest", "inline"):
            if not (out := FOLDER / f"{name}-{carrier}.pcap").exists():
                run(
                    "sign",
                    "--key",
                    key,
                    "--carry",
                    carrier,
                    *options,
                    *MATCHES,
                    "plain.pcap",
                    "-o",
                    out,
                )

    with tempfile.TemporaryDirectory() as folder:
        for name, options in SIGNERS.items():
            if not (FOLDER / f"{name}.key").exists():
                run("keygen", *options, name)
            sign(name, FOLDER / f"{name}.key")
        sign("nat", FOLDER / "ed25519.key", "--nat")
        if not (FOLDER / "fleet.master").exists():
            run("fleet", "init", "fleet")
        for name in DEVICES:
            if not (FOLDER / f"{name}-inline.pcap").exists():
                run(
                    "fleet",
                    "enroll",
                    "--master",
                    "fleet.master",
                    "--output",
                    folder,
                    "--scheme",
                    name,
                    name,
                )
                sign(name, Path(folder, f"{name}.key"))


class Crafter:
    """Blocks of DATA. What breaks a rule is still well signed, so only that rule can refuse it."""

    def __init__(self, key: cs.Key) -> None:
        self.key = key

    def block(self, **options: Any) -> cs.Block:
        options.setdefault("time", TIME)
        return cs.sign_block(self.key, DATA, **options)

    def header_bytes(self, change: Callable[[bytes], bytes], **options: Any) -> list[cs.Datagram]:
        block = self.block(**options)
        header = change(bytes(block.header))
        signature = self.key.sign(b"\x08" + header + block.tree.root)
        head = header + len(signature).to_bytes(2) + signature
        return self.record(lambda body: head + body[len(block.proof().head()) :], **options)

    def record(self, change: Callable[[bytes], bytes], **options: Any) -> list[cs.Datagram]:
        flow, payload = self.block(**options).manifest()
        body = change(payload[7:])
        return [*DATA, cs.Datagram(flow, payload[:5] + len(body).to_bytes(2) + body)]

    def manifest(self, change: Callable[[bytes], bytes], **options: Any) -> list[cs.Datagram]:
        flow, payload = self.block(**options).manifest()
        return [*DATA, cs.Datagram(flow, change(payload))]

    def trailer(self, padding: int = 0, **changes: Any) -> bytes:
        proof = self.block(carrier=cs.Carrier.INLINE).proof(0, 1)
        return DATA[0].payload + cs.write_trailer(replace(proof, **changes), padding)

    def accepted(self) -> dict[str, list[cs.Datagram]]:
        top = 2**64 - 2
        ranges = self.block()
        records = cs.write_manifest([ranges.proof(2), ranges.proof(0, 2)])
        return {
            "clockless": self.block(time=None).sent(),
            "large-numbers": self.block(session=top, block=top, sequence=2**32 - 2).sent(),
            "unknown-extension": self.block(extensions=((0x7F, b"new"),)).sent(),
            "ticket-and-anchor": self.block(ticket=b"t" * 16, extensions=((1, b"a" * 16),)).sent(),
            "unknown-record": self.manifest(lambda m: m[:4] + b"\x09\x00\x01?" + m[4:]),
            "after-a-bad-record": self.manifest(lambda m: m[:4] + b"\x01\x00\x01?" + m[4:]),
            "padded-manifest": self.manifest(lambda m: m + b"\0\x01\xff"),
            "two-ranges": self.manifest(lambda _: records),
            "manifest-first": [ranges.manifest(), *DATA],
            "python-inline": self.block(carrier=cs.Carrier.INLINE).sent(),
        }

    def rejected_headers(self) -> dict[str, list[cs.Datagram]]:
        fields: dict[str, dict[str, Any]] = {
            "version-2": {"version": 2},
            "unknown-scheme": {"scheme": 7},
            "other-scheme": {"scheme": 2},
            "other-key-id": {"key_id": bytes(16)},
            "no-leaves": {"leaf_count": 0},
            "critical-extension": {"extensions": ((0x82, b""),)},
            "extension-0": {"extensions": ((0, b""),)},
            "extensions-fall": {"extensions": ((9, b""), (8, b""))},
            "extension-twice": {"extensions": ((9, b""), (9, b""))},
            "short-anchor": {"extensions": ((1, bytes(15)),)},
            "device-without-hases": {"extensions": ((0x81, b"\0\1pump"),)},
        }
        return {name: self.block(**options).sent() for name, options in fields.items()} | {
            "unknown-flag": self.header_bytes(lambda h: h[:2] + b"\x08" + h[3:]),
            "clockless-with-time": self.header_bytes(lambda h: h[:2] + b"\x01" + h[3:]),
            "empty-extensions": self.header_bytes(lambda h: h[:2] + b"\x04" + h[3:] + b"\0"),
        }

    def rejected_proofs(self) -> dict[str, list[cs.Datagram]]:
        block, inline = self.block(), self.block(carrier=cs.Carrier.INLINE)
        proof, sound = block.proof(), self.trailer(padding=32)
        stranger = Crafter(cs.Key.from_seed(bytes(32))).block(key_id=self.key.id)
        elsewhere = replace(FOUR, source_port=4001)
        trailers = {
            "altered-inline-payload": b"R" + sound[1:],
            "dirty-padding": sound[:-7] + b"\1" + sound[-6:],
            "trailer-too-long": sound[:-6] + (len(sound) + 1).to_bytes(2) + TRAILER_MAGIC,
            "other-leaf-index": self.trailer(first=1),
            "leaf-outside-tree": self.trailer(first=4),
            "other-node": self.trailer(nodes=(bytes(32),) * 2),
            "other-sequence": self.trailer(runs=inline.proof(1, 1).runs),
            "long-signature": self.trailer(signature=inline.signature + b"\0"),
            "no-signature": self.trailer(signature=b""),
            "manifest-as-trailer": DATA[0].payload + cs.write_trailer(block.proof(0, 1)),
        }
        empty_run = bytes(cs.Run(FOUR, 3, ()))
        return {name: [cs.Datagram(FOUR, payload)] for name, payload in trailers.items()} | {
            "other-signer": stranger.sent(),
            "altered-payload": [cs.Datagram(FOUR, b"reading 9"), block.manifest()],
            "other-flow": [cs.Datagram(elsewhere, DATA[0].payload), block.manifest()],
            "other-inline-flow": [cs.Datagram(elsewhere, sound)],
            "nat-at-one-end": self.block(nat=True).sent(),
            "trailer-as-manifest": [*DATA, inline.manifest()],
            "other-magic": self.manifest(lambda m: b"\xc4" + m[1:]),
            "cut-manifest": self.manifest(lambda m: m[:-1]),
            "after-the-end": self.manifest(lambda m: m[:4] + b"\0" + m[4:]),
            "byte-after-runs": self.record(lambda body: body + b"\0"),
            "empty-run": self.record(lambda body: body + empty_run),
            "surplus-run": self.record(lambda body: body + bytes(proof.runs[0])),
        }


def main() -> None:
    save(FOLDER / "plain.pcap", plain_frames())
    sign_with_c(Path(sys.argv[1]).resolve())
    crafter = Crafter(cs.load_key(FOLDER / "ed25519.key"))
    rejected = crafter.rejected_headers() | crafter.rejected_proofs()
    for folder, cases in ("accept", crafter.accepted()), ("reject", rejected):
        for name, datagrams in cases.items():
            save(FOLDER / folder / f"{name}.pcap", map(framed, datagrams))


if __name__ == "__main__":
    main()
