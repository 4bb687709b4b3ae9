"""Captures from other projects and real programs. tshark says what is in them."""

import shutil
import subprocess

import pytest

# The match, and the datagrams that verify.
CAPTURES = {
    "iti-C37.118_1PMU_UDP.pcap": (None, 361),
    "iti-Sample_File_GOOSE.pcap": ("ether:0x88b8", 451),
    "made-mold.pcap": (None, 2816),
    "made-rtp_h264.pcap": (None, 273),
    "made-sensors.pcap": (None, 600),
    "made-sv.pcap": ("ether:0x88ba", 2746),
    "made-ts_cbr.pcap": (None, 289),
    "made-ts_default.pcap": (None, 260),
    "ndpi-hsrp2_ipv6.pcapng": (None, 36),
    "ndpi-mpegts.pcap": (None, 1),
    "pcpp-SomeIpSd.pcapng": (None, 3),
    "pcpp-frag_with_padding.pcap": (None, 1),
    "tcpdump-babel.pcap": (None, 24),
    "tcpdump-epgm_zmtp1.pcap": (None, 15),
    "tcpdump-ptp.pcap": (None, 5),
}
ONLY_TCP = ["pcpp-nanosecs_big_endian.pcap", "pcpp-sll2.pcap"]
TRUNCATED = "ptg-be-test006.pcapng"


def payloads(path):
    fields = ["-eframe.time_epoch", "-eudp.payload"]
    command = ["tshark", "-r", path, "-Tfields", *fields]
    return subprocess.run(command, capture_output=True, check=True).stdout


def test_every_capture_is_covered(shared):
    names = {path.name for path in (shared / "captures").glob("*.pcap*")}
    assert names == {*CAPTURES, *ONLY_TCP, TRUNCATED}


@pytest.mark.parametrize("carry", ["manifest", "inline"])
@pytest.mark.parametrize("name", CAPTURES)
def test_signs_verifies_and_comes_back(desk, shared, require, name, carry):
    path, (match, count) = shared / "captures" / name, CAPTURES[name]
    options = ["--match", match] if match else []
    original = path.read_bytes()
    assert desk.verify(original, *options, status=1) == {"unsigned": count}
    signed = desk.sign(original, "--carry", carry, *options)
    assert desk.verify(signed, *options) == {"verified": count}
    assert desk.report["totals"]["late"] == 0
    # The header's snap length may have grown, and a trailer replaces checksum and link padding.
    if carry == "manifest" or desk.clean[24:] == original[24:]:
        assert desk.clean[24:] == original[24:]
    else:
        require(shutil.which("tshark"), "tshark")
        assert payloads(desk / "clean") == payloads(path)


@pytest.mark.parametrize("name", ONLY_TCP)
def test_a_capture_without_udp_says_so(desk, shared, name):
    original = (shared / "captures" / name).read_bytes()
    assert desk.sign(original, status=1) == original
    assert "nothing was signed" in desk.errors


@pytest.mark.parametrize("carry", ["manifest", "inline"])
def test_truncated_packets_are_named(desk, shared, carry):
    signed = desk.sign((shared / "captures" / TRUNCATED).read_bytes(), "--carry", carry)
    assert "snap length cannot be signed: 4" in desk.errors
    assert desk.verify(signed, status=1) == {"verified": 1, "truncated": 4}
    assert "snap length cannot be verified: 4" in desk.errors
