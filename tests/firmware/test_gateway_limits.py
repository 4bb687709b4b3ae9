"""The gateway's stated limits, at their value and just past it, under a memory cap."""

import socket
from collections import Counter

import pytest

import castsign as cs
from firmware.sensor_wire import unframe
from network.daemon import section


@pytest.fixture
def sign(rig):
    """Signs payloads as a board would, with the key own.key."""
    rig.run("keygen", "own")
    key = cs.load_key(rig.folder / "own.key")

    def packet(payload, number):
        datagrams = [cs.Datagram(cs.Flow(), payload)]
        options = {"time": None, "carrier": cs.Carrier.INLINE, "block": number, "sequence": number}
        return cs.sign_block(key, datagrams, **options).inline(0).payload

    return packet


@pytest.mark.parametrize("udp", [False, True])
def test_a_packet_has_at_most_2048_bytes(rig, lab, sign, udp):
    room = 2048 - len(sign(b"", 0))
    packets = sign(b"a" * (room + 1), 0), sign(b"b" * room, 1)
    host, line = lab.host("gateway"), rig.line()
    with host.entered():
        source = "udp:127.0.0.1:5000" if udp else line.path
        gateway = rig.gateway("--sensors", source, "--trust", rig.folder / "own.pub")
    gateway.cap_memory()
    if udp:
        for packet in packets:
            host.open(socket.AF_INET, socket.SOCK_DGRAM).sendto(packet, ("127.0.0.1", 5000))
    else:
        line.send(packets)
    assert [each["payload_hex"] for each in gateway.lines(1)] == ["62" * room]
    assert gateway.stop()["inputs"][0]["noise"] == 1


def test_a_batch_has_at_most_32_readings(rig, sign):
    line, head = rig.line(), b"\xc5R\x01" + bytes(8)
    gateway = rig.gateway("--sensors", line.path, "--trust", rig.folder / "own.pub")
    gateway.cap_memory()
    line.send([sign(head + bytes(4 * count), count) for count in (32, 33)])
    *readings, other = gateway.lines(33)
    assert [each["reading"] for each in readings] == [0] * 32
    assert other["payload_hex"] == (head + bytes(4 * 33)).hex()


def test_a_gateway_has_at_most_256_inputs(rig, castsignd):
    lines = [rig.line() for _ in range(256)]
    gateway = rig.gateway(*(f"--sensors={line.path}" for line in lines))
    gateway.cap_memory()
    for line, packet in zip(lines, unframe(rig.crowd(256, 1)), strict=True):
        line.send([packet])
    heard = {each["device"]: each["input"] for each in gateway.lines(256)}
    assert heard == {f"sensor-{index}": str(line.path) for index, line in enumerate(lines)}

    config = rig.folder / "config"
    rule = section("sensors yard", trust=rig.public, oracle=rig.socket)
    config.write_text(rule + "".join(f"input = {line.path}\n" for line in lines))
    castsignd("--check", "-c", config)
    config.write_text(config.read_text() + "input = ./another\n")
    assert "256" in castsignd("--check", "-c", config, status=2).stderr


@pytest.mark.slow
def test_devices_past_65536_are_overrun(rig):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "30s", "--state", rig.folder / "state")
    gateway.cap_memory(512)
    line.write(rig.crowd(65537, 2))
    verdicts = Counter(each["verdict"] for each in gateway.lines(2 * 65537))
    assert verdicts == {"verified": 2 * 65536, "overrun": 2}
    print(f"peak memory: {gateway.peak_memory()}")
    assert len(gateway.stop(status=1)["devices"]) == 65536
