"""Stated limits, at their value and just past it, with little memory to spare."""

import resource
import struct

import pytest

from .pcaps import ETHERNET, Packet, Section, pcap, spaced, udp

MIB = 1 << 20


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))


def pad(path, size):
    """Fills a text file with comment lines, to exactly this size."""
    text = path.read_bytes()
    lines, rest = divmod(size - len(text), 64)
    path.write_bytes(text + (b"#" * 63 + b"\n") * lines + b"\n" * rest)


@pytest.fixture
def signed(desk):
    desk.sign(pcap(spaced([udp(b"one")])))
    return "signed"


def test_a_key_file_has_at_most_a_mebibyte(desk):
    pad(desk / "k.pub", MIB)
    desk("key", "show", "k.pub", preexec_fn=capped)
    pad(desk / "k.pub", MIB + 1)
    assert "k.pub: larger than" in desk.refusal("key", "show", "k.pub", preexec_fn=capped)


def test_a_revocation_file_has_at_most_16_mebibytes(desk, signed):
    desk("key", "revoke", "--trust", "k.revoked", "0" * 32)
    pad(desk / "k.revoked", 16 * MIB)
    desk("verify", "-t", "k.pub", signed, preexec_fn=capped)
    pad(desk / "k.revoked", 16 * MIB + 1)
    said = desk.refusal("verify", "-t", "k.pub", signed, preexec_fn=capped)
    assert "k.revoked: larger than" in said


@pytest.mark.slow
def test_a_trust_folder_has_at_most_65536_files(desk, signed):
    (desk / "trusted").mkdir()
    for index in range(65537):
        if index % 10_000 == 0:  # a file has a limited number of links
            original = desk / f"copy{index}"
            original.write_bytes((desk / "k.pub").read_bytes())
        (desk / f"trusted/{index}.pub").hardlink_to(original)
    assert "65536" in desk.refusal("verify", "-t", "trusted", signed, preexec_fn=capped)
    (desk / "trusted/0.pub").unlink()
    desk("verify", "-t", "trusted", signed, preexec_fn=capped)


def test_a_scope_has_at_most_223_characters(desk):
    scope = "source=192.0.2.1{}destination=239.1.1.1"
    room = 223 - len(scope.format(""))
    desk("keygen", "a", "--scope", scope.format(" " * room))
    assert "223" in desk.refusal("keygen", "b", "--scope", scope.format(" " * (room + 1)))


def test_a_record_of_16_mebibytes_is_copied(desk):
    capture = pcap([Packet(udp(b"one")), Packet(bytes(16 * MIB - 16))])
    (desk / "in").write_bytes(capture)
    desk("sign", "-k", "k.key", "in", "-o", "signed", preexec_fn=capped)
    desk("verify", "-t", "k.pub", "signed", "-o", "clean", preexec_fn=capped)
    assert (desk / "clean").read_bytes() == capture


def test_a_pcapng_block_past_16_mebibytes_is_refused_unread(desk):
    section = Section()
    section.interface(ETHERNET)
    (desk / "in").write_bytes(section.data + struct.pack("<3I", 6, 16 * MIB + 4, 0))
    assert "16777216" in desk.refusal("verify", "-t", "k.pub", "in", preexec_fn=capped)


def test_flows_past_16384_have_no_row_but_are_counted(desk):
    count = 16385
    capture = pcap(spaced((udp(b"x", port=1000 + index) for index in range(count)), step=10**5))
    assert desk.verify(desk.sign(capture)) == {"verified": count}
    assert len(desk.report["flows"]) == count - 1


@pytest.mark.parametrize(
    ("command", "size"),
    [
        ("log verify -t k.pub log --checkpoint", 64 * MIB),
        ("evidence check -t k.pub", 256 * MIB),
        ("verify signed -t", MIB),
    ],
)
def test_a_file_past_its_limit_is_refused_unread(desk, command, size):
    with (desk / "large").open("wb") as file:
        file.truncate(size + 1)
    assert "large: larger than" in desk.refusal(*command.split(), "large", preexec_fn=capped)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sign -k k.key --period 99us in -o out", "between 100us and 10s"),
        ("sign -k k.key --mtu 65536 in -o out", "65535"),
        ("verify -t k.pub --min-bits 257 in", "256"),
        ("verify -t k.pub in" + " --commitments=c" * 257, "at most 256"),
        ("recv" + " --source=192.0.2.1" * 65, "at most 64"),
        ("recv" + " --device=a" * 257, "at most 256"),
        ("recv" + " --sensors=a" * 257, "at most 256"),
        ("send --size 65508", "65507"),
        ("send --ttl 256", "255"),
    ],
    ids=lambda value: value[:32],
)
def test_an_option_past_its_limit_is_refused(desk, command, message):
    assert message in desk.refusal(*command.split(), preexec_fn=capped)
