"""Payloads and frames for the tests to send."""

import random
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile

from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from castsign import MANIFEST_PORT, read_manifest

from .host import GROUP, PORT, Arrival, Host, Source

STAMP = struct.Struct("d")


def numbered(count: int, size: int = 200, label: str = "data") -> list[bytes]:
    return [f"{label} {number} ".encode().ljust(size, b".") for number in range(count)]


def of_sizes(sizes: Iterable[int]) -> list[bytes]:
    generator = random.Random(1)
    return [generator.randbytes(size) for size in sizes]


def stamped(count: int, rate: float, size: int = 200) -> Iterator[bytes]:
    """Payloads that start with the time of their sending. They pace themselves."""
    for _ in range(count):
        time.sleep(1 / rate)
        yield STAMP.pack(time.time()).ljust(size, b".")


def delays(arrivals: Iterable[Arrival]) -> list[float]:
    """The sorted delays of stamped payloads, in seconds."""
    return sorted(each.time - STAMP.unpack_from(each.data)[0] for each in arrivals)


@contextmanager
def meanwhile(source: Source, items: Iterable[bytes], rate: float) -> Iterator[Callable[[], int]]:
    """Sends in the background until the block ends. Gives a function for the number sent."""
    over = threading.Event()
    sent = 0

    def counted() -> Iterator[bytes]:
        nonlocal sent
        for item in takewhile(lambda _: not over.is_set(), items):
            sent += 1
            yield item

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(source.send, counted(), rate)
        try:
            yield lambda: sent
        finally:
            over.set()
            sending.result()


def udp_port(frame: bytes) -> int | None:
    """The destination port, if this is an untagged IPv4 UDP frame without options."""
    if frame[12:15] == b"\x08\x00\x45" and frame[23] == 17:
        return int.from_bytes(frame[36:38])
    return None


def is_manifest(frame: bytes) -> bool:
    return udp_port(frame) == MANIFEST_PORT


def with_payload(frame: bytes, payload: bytes) -> bytes:
    """The same IPv4 UDP frame with another payload, and the lengths and checksums to suit."""
    packet = IP(frame[14:42] + payload)
    del packet.len, packet.chksum, packet[UDP].len, packet[UDP].chksum
    return frame[:14] + bytes(packet)


def payload_of(frame: bytes) -> bytes:
    return frame[42:]


def digests_in(manifests: Iterable[bytes]) -> list[bytes]:
    """The digests that these manifest payloads list."""
    proofs = (proof for manifest in manifests for proof in read_manifest(manifest))
    return [digest for proof in proofs for run in proof.runs for digest in run.digests]


def udp_frame(source: Host, payload: bytes, source_port: int, port: int = PORT) -> bytes:
    """A frame to the group, as `source` would send it."""
    head = Ether(src=source.mac, dst="01:00:5e:01:01:01") / IP(src=source.address, dst=GROUP)
    return bytes(head / UDP(sport=source_port, dport=port) / payload)
