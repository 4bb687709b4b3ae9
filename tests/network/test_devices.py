"""VLAN devices and multicast routing, which small kernels lack. tests/kernel/run runs these."""

import socket
import struct
from pathlib import Path

import pytest

from .daemon import sign, verify
from .host import GROUP
from .traffic import numbered, of_sizes

pytestmark = pytest.mark.slow

PAYLOADS = numbered(100) + of_sizes([1, 1316, 1472, 1752, 8000])
MRT_INIT, MRT_ADD_VIF, MRT_ADD_MFC, VIFF_USE_IFINDEX = 200, 202, 204, 8


def assert_only_the_sender_is_heard(sender, stranger, sink, verifier):
    stranger.source().send(numbered(10, label="junk"))
    sender.source().send(PAYLOADS, rate=500)
    assert sink.take(len(PAYLOADS)) == PAYLOADS
    assert verifier.verdicts(len(PAYLOADS) + 10) == {"verified": len(PAYLOADS), "unsigned": 10}


@pytest.mark.parametrize("offload", [True, False], ids=["offloaded tag", "inline tag"])
@pytest.mark.parametrize("interface", ["eth0", "vlan7"])
def test_a_vlan_device(lab, require, carry, interface, offload):
    require(Path("/proc/net/vlan").exists(), "a kernel with 802.1Q loaded")
    hosts = sender, receiver, stranger = lab.lan("sender", "receiver", "stranger")
    for host in hosts:
        host.offload(txvlan=offload, rxvlan=offload)
        host.ip("address flush dev eth0", "link add vlan7 up link eth0 type vlan id 7")
        host.configure("vlan7")
    key = lab.key()
    lab.daemon(sender, sign(key, interface=interface, carry=carry))
    verifier = lab.daemon(receiver, verify(key, interface=interface))
    assert_only_the_sender_is_heard(sender, stranger, receiver.sink(interface="vlan7"), verifier)


def route_multicast(router, sources):
    """Forwards the group from west to east, as a routing daemon would set it up."""
    control = router.open(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_IGMP)
    control.setsockopt(socket.IPPROTO_IP, MRT_INIT, 1)
    for number, name in enumerate(["west", "east"]):
        interface = struct.pack("HBBIi4x", number, VIFF_USE_IFINDEX, 1, 0, router.index(name))
        control.setsockopt(socket.IPPROTO_IP, MRT_ADD_VIF, interface)
    for source in sources:
        addresses = socket.inet_aton(source.address) + socket.inet_aton(GROUP)
        route = struct.pack("8sH32s4I", addresses, 0, b"\0\1", 0, 0, 0, 0)
        control.setsockopt(socket.IPPROTO_IP, MRT_ADD_MFC, route)


@pytest.mark.parametrize("verifier_at", ["router", "receiver"])
def test_a_multicast_router(lab, require, carry, verifier_at):
    require(Path("/proc/net/ip_mr_vif").exists(), "a kernel with multicast routing")
    sender, stranger = lab.lan("sender", "stranger")
    router, receiver, key = lab.host("router"), lab.host("receiver"), lab.key()
    lab.cable(router, "west", lab.switch, "router")
    lab.switch.ip("link set router master br0")
    lab.cable(router, "east", receiver, "eth0")
    router.configure("west")
    router.ip("address add 198.51.100.1/24 dev east")
    receiver.configure()
    route_multicast(router, [sender, stranger])

    lab.daemon(sender, sign(key, carry=carry))
    host, interface = (router, "west") if verifier_at == "router" else (receiver, "eth0")
    verifier = lab.daemon(host, verify(key, interface=interface))
    assert_only_the_sender_is_heard(sender, stranger, receiver.sink(), verifier)
