"""Ways round a filter. Each is first shown to reach a socket that castsign does not guard."""

import signal
import socket

import pytest
from scapy.layers.inet import IP, UDP, IPOption_NOP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    fragment6,
)
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from .daemon import verify
from .host import GROUP, GROUP6, PORT
from .traffic import is_manifest, numbered, with_payload

IP_MULTICAST_ALL = 49
JUNK = b"unsigned".ljust(64, b".")
RECEIVER, RECEIVER6 = "192.0.2.2", "2001:db8::2"
MATCHES = [f"{GROUP}:{PORT}", f"[{GROUP6}]:{PORT}"]


def ether():
    return Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def ip(destination=GROUP, **fields):
    return IP(src="192.0.2.1", dst=destination, **fields)


def ip6(destination=GROUP6):
    return IPv6(src="2001:db8::1", dst=destination)


def udp(port=PORT, **fields):
    return UDP(sport=4000, dport=port, **fields) / JUNK


def stacked(*layers):
    packet = ether()
    for layer in layers:
        packet /= layer
    return [packet]


def pieces(size=32, port=PORT, under=()):
    return [stacked(*under, piece)[0] for piece in fragment(ip() / udp(port, chksum=0), size)]


def pieces6(*headers):
    packet = stacked(ip6(), IPv6ExtHdrFragment(id=1), *headers, udp())[0]
    return [ether() / piece for piece in fragment6(packet[IPv6], 88)]


def overlapping():
    """Linux keeps the first copy of a fragment. Whoever keeps the second sees a harmless port."""
    first, *rest = pieces()
    return [first, pieces(port=9)[0], *rest]


MATCHED = {
    "plain": stacked(ip(), udp()),
    "no checksum": stacked(ip(), udp(chksum=0)),
    "IP option": stacked(ip(options=[IPOption_Router_Alert()]), udp()),
    "40 bytes of IP options": stacked(ip(options=[IPOption_NOP()] * 40), udp()),
    "bytes after the IP packet": [bytes(stacked(ip(), udp())[0]) + b"more"],
    "bytes after the datagram": stacked(ip(), udp(len=8 + len(JUNK), chksum=0), b"more"),
    "reserved IP flag": stacked(ip(flags=4), udp()),
    "one VLAN 0 tag": stacked(Dot1Q(vlan=0), ip(), udp()),
    "three VLAN 0 tags": stacked(*[Dot1Q(vlan=0)] * 3, ip(), udp()),
    "mixed VLAN 0 tags": stacked(Dot1AD(vlan=0), Dot1Q(vlan=0), Dot1AD(vlan=0), ip(), udp()),
    "fragments": pieces(),
    "fragments backwards": pieces()[::-1],
    "tiny fragments": pieces(8),
    "fragments under tags": pieces(under=[Dot1Q(vlan=0)] * 3),
    "fragments under different tags": pieces()[:1] + pieces(under=[Dot1Q(vlan=0)])[1:],
    "overlapping fragments": overlapping(),
    "plain IPv6": stacked(ip6(), udp()),
    "hop-by-hop header": stacked(ip6(), IPv6ExtHdrHopByHop(), udp()),
    "destination options": stacked(ip6(), IPv6ExtHdrDestOpt(), udp()),
    "atomic fragment": stacked(ip6(), IPv6ExtHdrFragment(), udp()),
    "several extension headers": stacked(
        ip6(), IPv6ExtHdrHopByHop(), IPv6ExtHdrDestOpt(), IPv6ExtHdrFragment(), udp()
    ),
    "IPv6 fragments": pieces6(),
    "IPv6 fragments backwards": pieces6()[::-1],
    "options inside IPv6 fragments": pieces6(IPv6ExtHdrDestOpt()),
}
SAME_PORT = {
    "all hosts": stacked(ip("224.0.0.1"), udp()),
    "unicast": stacked(ip(RECEIVER), udp()),
    "broadcast": stacked(ip("255.255.255.255"), udp()),
    "unicast fragments": [ether() / piece for piece in fragment(ip(RECEIVER) / udp(), 32)],
    "all IPv6 nodes": stacked(ip6("ff02::1"), udp()),
    "IPv6 unicast": stacked(ip6(RECEIVER6), udp()),
    "routing header": stacked(ip6(RECEIVER6), IPv6ExtHdrRouting(type=253), udp()),
}


class Target:
    """A receiver with a dual-stack socket on the wildcard address, in both groups."""

    def __init__(self, lab):
        self.stranger, self.host = lab.pair("stranger", "receiver")
        self.host.sink(GROUP, PORT + 1)
        self.sink = self.host.sink(GROUP6)
        self.sink.socket.setsockopt(socket.IPPROTO_IP, IP_MULTICAST_ALL, 1)
        self.wire = self.stranger.frame_source()

    def reached_by(self, ways, expect):
        """The names of the ways that reach the socket."""
        reached = []
        for name, frames in ways.items():
            self.wire.send(map(bytes, frames))
            if self.sink.take(expect, quiet=0.005):
                reached.append(name)
        return reached + self.sink.take(quiet=0.01 if expect else 0.5)


@pytest.fixture
def target(lab):
    return Target(lab)


@pytest.mark.parametrize("state", ["running", "hung", "killed", "terminated"])
def test_no_way_round_an_enforcing_verifier(lab, target, state):
    ways = MATCHED | SAME_PORT
    assert target.reached_by(ways, expect=1) == list(ways)

    verifier = lab.daemon(target.host, verify(lab.key(), match=MATCHES, hold="20ms"))
    if state == "hung":
        verifier.process.send_signal(signal.SIGSTOP)
    elif state != "running":
        verifier.stop(signal.SIGKILL if state == "killed" else signal.SIGTERM)
    assert target.reached_by(ways, expect=0) == []


def test_matched_ways_are_closed_without_the_port_guard(lab, target):
    lab.daemon(target.host, verify(lab.key(), match=MATCHES, hold="20ms", guard_port="no"))
    assert target.reached_by(MATCHED, expect=0) == []
    assert target.reached_by(SAME_PORT, expect=1) == list(SAME_PORT)


def test_the_port_guard_covers_the_other_ip_version_and_says_what_it_drops(lab, target):
    verifier = lab.daemon(target.host, verify(lab.key()))
    assert target.reached_by(SAME_PORT, expect=0) == []
    assert verifier.interface()["guarded"] >= len(SAME_PORT)
    verifier.wait_for_log("guard_port")


def test_a_monitor_passes_every_way_and_reports_it(lab, target):
    rule = verify(lab.key(), match=MATCHES, hold="20ms", action="monitor")
    monitor = lab.daemon(target.host, rule)
    ways = MATCHED | SAME_PORT
    assert target.reached_by(ways, expect=1) == list(ways)
    assert set(monitor.verdicts(1)) == {"unsigned"}
    assert monitor.interface()["unguarded"] > 0
    assert monitor.interface()["guarded"] == 0


def test_long_chains_of_tags_and_extension_headers(lab, target):
    """How many of them Linux itself accepts depends on its version."""
    chains = {}
    for n in 2, 7, 8, 9, 10, 12, 100:
        chains[f"{n} headers"] = stacked(ip6(), *[IPv6ExtHdrDestOpt()] * n, udp())
        chains[f"{n} tags"] = stacked(*[Dot1Q(vlan=0)] * n, ip(), udp())
    assert {"2 headers", "2 tags"} <= set(target.reached_by(chains, expect=0))
    lab.daemon(target.host, verify(lab.key(), match=MATCHES, hold="20ms"))
    assert target.reached_by(chains, expect=0) == []


def test_gro_merges_junk_with_authentic_datagrams(middle):
    receiver, payloads = middle.receiver, numbered(9)
    receiver.offload(gro=True, rx_udp_gro_forwarding=True)
    linger = "mount -t sysfs none /sys && echo 50000000 >/sys/class/net/eth0/gro_flush_timeout"
    receiver.run("unshare", "--mount", "sh", "-c", linger)
    middle.start("manifest")
    frames = middle.record(payloads)
    data = [frame for frame in frames if not is_manifest(frame)]
    junk = b"x" * 200
    # GRO wants the IP ids to count up.
    burst = [
        with_payload(data[0][:18] + number.to_bytes(2) + data[0][20:], payload)
        for number, payload in enumerate([*payloads[:4], junk, *payloads[4:]])
    ]
    burst += filter(is_manifest, frames)
    wire = receiver.frame_sink()

    middle.play(burst, rate=1e6)
    assert middle.verifier.verdicts(10) == {"verified": 9, "unsigned": 1}
    assert middle.sink.take(9) == payloads
    assert any(junk in frame and len(frame) > len(data[0]) for frame in wire.take())

    middle.verifier.stop(signal.SIGINT)
    middle.play(burst, rate=1e6)
    assert junk in middle.sink.take(10)
