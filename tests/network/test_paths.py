"""Bridges, routers, VLANs, Ethernet flows, and more than one verifier."""

from itertools import pairwise

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from castsign import MANIFEST_PORT

from .daemon import sign, verify
from .host import GROUP, GROUP6, PORT, wait_for
from .traffic import numbered, of_sizes

PAYLOADS = numbered(100) + of_sizes([1, 1472, 1752, 8000])
GOOSE, SAMPLED_VALUES = 0x88B8, 0x88BA


def chain(lab, *names):
    """Hosts in a row. The ends have eth0, and those between have `west` and `east`."""
    hosts = [lab.host(name) for name in names]
    for one, other in pairwise(hosts):
        ports = "eth0" if one is hosts[0] else "east", "eth0" if other is hosts[-1] else "west"
        lab.cable(one, ports[0], other, ports[1])
    hosts[0].configure()
    hosts[-1].configure()
    return hosts


def test_bridging_gateways_protect_hosts_that_run_nothing(lab, carry):
    camera, near, far, screen = chain(lab, "camera", "near", "far", "screen")
    key = lab.key()
    lab.bridge(near, "west", "east")
    lab.bridge(far, "west", "east")
    signer = lab.daemon(near, sign(key, interface="east", carry=carry))
    verifier = lab.daemon(far, verify(key, interface="west"))
    sink = screen.sink()

    camera.source().send(PAYLOADS)
    assert sink.take(len(PAYLOADS)) == PAYLOADS

    signer.stop()
    camera.source().send(numbered(10))
    assert verifier.verdicts(len(PAYLOADS) + 10) == {"verified": len(PAYLOADS), "unsigned": 10}
    assert sink.take() == []


def routed(lab):
    """A sender, a router, and a receiver at 198.51.100.2."""
    sender, router, receiver = chain(lab, "sender", "router", "receiver")
    router.configure("west")
    router.sysctl("ipv4/ip_forward", 1)
    router.ip("address add 198.51.100.1/24 dev east")
    sender.ip(f"route add 198.51.100.0/24 via {router.address}")
    receiver.ip(
        "address flush dev eth0",
        "address add 198.51.100.2/24 dev eth0",
        "route add default via 198.51.100.1",
    )
    return sender, router, receiver


@pytest.mark.parametrize("place", ["ends", "router signs", "router verifies"])
def test_routed_traffic(lab, carry, place):
    sender, router, receiver = routed(lab)
    key, match = lab.key(), f"198.51.100.2:{PORT}"
    host, interface = (router, "east") if place == "router signs" else (sender, "eth0")
    lab.daemon(host, sign(key, interface=interface, match=match, carry=carry))
    host, interface = (router, "west") if place == "router verifies" else (receiver, "eth0")
    verifier = lab.daemon(host, verify(key, interface=interface, match=match))
    sink = receiver.sink("198.51.100.2")

    sender.source("198.51.100.2").send(PAYLOADS, rate=1000)
    assert sink.take(len(PAYLOADS)) == PAYLOADS
    assert verifier.verdicts(len(PAYLOADS)) == {"verified": len(PAYLOADS)}


def test_a_router_may_fragment_on_the_way(lab, carry):
    sender, router, receiver = routed(lab)
    router.ip("link set east mtu 600")
    sender.sysctl("ipv4/ip_no_pmtu_disc", 1)
    key, match = lab.key(), f"198.51.100.2:{PORT}"
    lab.daemon(sender, sign(key, match=match, carry=carry))
    lab.daemon(receiver, verify(key, match=match))
    sink, payloads = receiver.sink("198.51.100.2"), numbered(200, 900)
    sender.source("198.51.100.2").send(payloads)
    assert sink.take(200) == payloads


@pytest.mark.parametrize("nat", ["yes", "no"])
def test_a_translated_source_needs_nat(lab, carry, nat):
    sender, router, receiver = routed(lab)
    rules = "table ip t { chain c { type nat hook postrouting priority 100; masquerade; }; }"
    router.run("nft", "-f", "-", feed=rules + "\n")
    key, match = lab.key(), f"198.51.100.2:{PORT}"
    lab.daemon(sender, sign(key, match=match, carry=carry, nat=nat))
    verifier = lab.daemon(receiver, verify(key, match=match, nat=nat))
    sink, payloads = receiver.sink("198.51.100.2"), numbered(50)
    sender.source("198.51.100.2").send(payloads)
    verifier.settled(50)
    assert sink.take() == (payloads if nat == "yes" else [])


@pytest.mark.parametrize("tags", [1, 2], ids=["one tag", "two tags"])
@pytest.mark.parametrize("signer_at", ["camera", "near"], ids=["inline tag", "offloaded tag"])
def test_vlan_tags_are_kept(lab, carry, tags, signer_at):
    """A bridge moves the outer tag out of the frame; a raw sender leaves it inside."""
    camera, near, far, _ = chain(lab, "camera", "near", "far", "screen")
    lab.bridge(near, "west", "east")
    lab.bridge(far, "west", "east")
    far.offload("east", tx=False, txvlan=False, tx_vlan_stag_hw_insert=False)
    key = lab.key()
    host, interface = (camera, "eth0") if signer_at == "camera" else (near, "east")
    lab.daemon(host, sign(key, interface=interface, carry=carry))
    verifier = lab.daemon(far, verify(key, interface="west"))
    wire = far.frame_sink("east")

    head = Ether(src=camera.mac, dst="01:00:5e:01:01:01")
    head /= Dot1Q(vlan=7, prio=4) if tags == 1 else Dot1AD(vlan=7) / Dot1Q(vlan=8)
    head /= IP(src=camera.address, dst=GROUP) / UDP(sport=4000, dport=PORT)
    frames = [bytes(head / payload) for payload in numbered(30)]
    camera.frame_source().send(frames)

    assert verifier.verdicts(30) == {"verified": 30}
    passed = [packet for packet in map(Ether, wire.take(30)) if UDP in packet]
    assert [packet.load for packet in passed if packet.dport == PORT] == numbered(30)
    assert any(packet.dport == MANIFEST_PORT for packet in passed) == (carry == "manifest")
    assert {bytes(packet)[: 14 + 4 * tags] for packet in passed} == {frames[0][: 14 + 4 * tags]}


@pytest.mark.parametrize("ethertype", [GOOSE, SAMPLED_VALUES], ids=["goose", "sv"])
@pytest.mark.parametrize("tagged", [False, True], ids=["untagged", "priority tag"])
def test_substation_frames(site, carry, ethertype, tagged):
    site.protect(carry, match=f"ether:{ethertype:#x}")
    sink = site.receiver.frame_sink(ethertype=ethertype)
    addresses = bytes.fromhex("010ccd010001" + site.sender.mac.replace(":", ""))
    head = addresses + (b"\x81\x00\x80\x00" if tagged else b"") + ethertype.to_bytes(2)
    payloads = of_sizes([20, 46, 47, 120, 120, 1400, 1500])

    site.stranger.frame_source().send([head + b"trip the breaker".ljust(50)])
    site.sender.frame_source().send(head + payload for payload in payloads)

    assert site.verifier.verdicts(8) == {"verified": 7, "unsigned": 1}
    arrived = [frame[14:].ljust(46, b"\0") for frame in sink.take(7)]
    assert arrived == [payload.ljust(46, b"\0") for payload in payloads]


def test_two_verifiers_in_a_row(lab, carry):
    sender, gateway, receiver = chain(lab, "sender", "gateway", "receiver")
    lab.bridge(gateway, "west", "east")
    key = lab.key()
    lab.daemon(sender, sign(key, carry=carry))
    first = lab.daemon(gateway, verify(key, interface="west", keep_proofs="yes"))
    second = lab.daemon(receiver, verify(key))
    sink = receiver.sink()

    sender.source().send(PAYLOADS)
    assert sink.take(len(PAYLOADS)) == PAYLOADS
    for verifier in first, second:
        assert verifier.verdicts(len(PAYLOADS)) == {"verified": len(PAYLOADS)}


@pytest.mark.parametrize("daemons", [1, 2], ids=["one daemon", "two daemons"])
def test_two_verifiers_on_the_interfaces_of_one_host(lab, carry, daemons):
    receiver, rules, feeds = lab.host("receiver"), [], []
    for name, port in ("west", 5000), ("east", 5002):
        sender, key, match = lab.host(name), lab.key(name), f"{GROUP}:{port}"
        lab.cable(sender, "eth0", receiver, name)
        sender.configure()
        receiver.configure(name)
        lab.daemon(sender, sign(key, carry=carry, match=match))
        rules.append(verify(key, name, interface=name, match=match))
        feeds.append((sender.source(port=port), receiver.sink(port=port, interface=name), name))
    for config in ["".join(rules)] if daemons == 1 else rules:
        lab.daemon(receiver, config)

    for source, _, name in feeds:
        source.send(numbered(100, label=name))
    for _, sink, name in feeds:
        assert sink.take(100) == numbered(100, label=name)


def test_one_daemon_signs_and_verifies_both_directions(lab, carry):
    one, other = lab.pair("one", "other")
    keys = {one: lab.key("one"), other: lab.key("other")}
    for near, far in (one, other), (other, one):
        lab.daemon(
            near,
            sign(keys[near], match=f"{far.address}:{PORT}", carry=carry),
            verify(keys[far], match=f"{near.address}:{PORT}"),
        )
    for near, far in (one, other), (other, one):
        sink = far.sink(far.address)
        near.source(far.address).send(PAYLOADS, rate=1000)
        assert sink.take(len(PAYLOADS)) == PAYLOADS


def test_unmatched_traffic_is_untouched(site, carry):
    site.protect(carry)
    for address, port in (GROUP, PORT + 1), (site.receiver.address, 53), ("ff15::2", 6000):
        sink = site.receiver.sink(address, port)
        site.sender.source(address, port).send(PAYLOADS)
        assert sink.take(len(PAYLOADS)) == PAYLOADS
    assert site.verifier.settled(0)["received"] == 0
    assert site.signer.status()["totals"]["signed"] == 0


def test_a_snooping_bridge_relearns_memberships_through_castsign(lab):
    """Queries must come in and reports go out, though the rules match every group."""
    (receiver,) = lab.lan("receiver", snooping=True)
    key, every_group = lab.key(), ["224.0.0.0/4", "[ff00::/8]"]
    for name in "ipv4/conf/eth0/igmpv{}", "ipv6/conf/eth0/mldv{}":
        for version in (2, 3) if "igmp" in name else (1, 2):
            receiver.sysctl(name.format(version) + "_unsolicited_report_interval", 10)
    lab.daemon(receiver, verify(key, match=every_group), sign(key, match=every_group))
    receiver.sink(GROUP)
    receiver.sink(GROUP6, PORT + 1)

    def learnt():
        table = lab.switch.run("bridge", "mdb", "show")
        return GROUP in table and GROUP6 in table

    wait_for(learnt, "the first reports")
    lab.switch.frame_sink("receiver").take(quiet=0.2)
    lab.switch.ip("link delete br0")
    lab.bridge(lab.switch, "receiver", snooping=True)
    wait_for(learnt, "the answers to the new bridge's queries")
