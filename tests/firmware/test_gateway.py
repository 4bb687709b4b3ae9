import json
import random
import signal
import socket
import time

import pytest

from firmware.sensor_wire import altered, frame, unframe
from network.daemon import section
from network.host import wait_for


@pytest.fixture
def packets(rig):
    """Twelve readings of sensor-0."""
    return unframe(rig.crowd(1, 12))


def outcomes(lines):
    return [line.get("sequence", line["verdict"]) for line in lines]


def test_what_must_be_refused(rig, packets):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "1s")
    line.send(packets[:1])
    gateway.lines(1)
    renamed = packets[2].replace(b"sensor-0", b"sensor-1")
    stranger = packets[3][:18] + bytes(16) + packets[3][34:]
    line.send([packets[0], altered(packets[1]), renamed, stranger, packets[4][:15], packets[1]])
    lines = gateway.lines(7)
    assert [each["sequence"] for each in lines if "reading" in each] == [0, 1]
    refused = [(each["verdict"], each.get("claimed")) for each in lines if "device" not in each]
    assert sorted(refused) == [
        ("forged", "sensor-0"),
        ("forged", "sensor-1"),
        ("replayed", "sensor-0"),
        ("unknown_key", "sensor-0"),
        ("unsigned", None),
    ]
    assert [row["device"] for row in gateway.stop(status=1)["devices"]] == ["sensor-0"]


def test_noise_costs_only_the_frames_it_touches(rig, packets):
    line, frames = rig.line(), [frame(packet) for packet in packets]
    gateway = rig.gateway("--sensors", line.path)
    noise = random.Random(1).randbytes(5000)
    line.write(frames[0][100:] + frames[1] + noise + frames[2] + frames[3][:200] + frames[4])
    line.write(frames[5][:50] + b"x" + frames[5][50:] + bytes(100_000) + frames[6])
    for byte in frames[7]:
        line.write(bytes([byte]))
    assert outcomes(gateway.lines(5)) == [1, 2, 4, 6, 7]
    report = gateway.stop()
    assert report["devices"][0]["gaps"] == 2
    assert report["inputs"][0]["noise"] >= 5


def test_a_port_that_comes_and_goes(rig, packets):
    line = rig.line(plugged=False)
    gateway = rig.gateway("--sensors", f"{line.path}@9600")
    for turn in 1, 2:
        line.plug()
        gateway.wait_for_log(": open", turn)
        line.write(frame(packets[turn]) + frame(packets[9])[:100])
        gateway.lines(turn)
        line.unplug()
        gateway.wait_for_log("the port has gone", turn)
    assert outcomes(gateway.lines(2)) == [1, 2]
    assert not gateway.stop()["inputs"][0]["open"]


def test_identity_is_the_key_and_not_the_port(rig, packets):
    one, other = rig.line(), rig.line()
    gateway = rig.gateway("--sensors", one.path, "--sensors", other.path)
    for count, (line, index) in enumerate([(one, 0), (other, 3), (one, 2), (one, 3)], 1):
        line.send([packets[index]])
        lines = gateway.lines(count)
    assert outcomes(lines) == [0, 3, 2, "replayed"]
    assert lines[1]["input"] == str(other.path)
    (row,) = gateway.stop(status=1)["devices"]
    assert (row["verified"], row["gaps"], row["epochs_left"]) == (3, 1, 2**30 - 4)


def test_device_patterns_and_revocation(rig):
    rig.enroll("sensor-1")
    rig.run("fleet", "revoke", "--master", rig.master, "sensor-1")
    line = rig.line()
    options = "--device", "sensor-[01]", "--device", "*-2", "--trust", rig.folder
    gateway = rig.gateway("--sensors", line.path, *options, "--hold", "1s")
    line.write(rig.crowd(4, 1))
    verdicts = {
        each.get("device", each.get("claimed")): each["verdict"] for each in gateway.lines(4)
    }
    assert [verdicts[f"sensor-{n}"] for n in range(4)] == ["verified", "unknown_key"] * 2
    assert gateway.stop(status=1)["totals"]["unknown_key"] == 2


def test_the_highest_revoked_generation_counts_wherever_it_stands(rig):
    fleet = rig.public.read_text().split("id: ")[1].split()[0]
    entries = [(2, 0), (0, 1), (1, 0), (0, 0), (1, 1), (2, 0)]
    text = "".join(f"device: {fleet} sensor-{n} {generation}\n" for n, generation in entries)
    rig.public.with_suffix(".revoked").write_text("castsign revocation 1\n" + text)
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "1s")
    line.write(rig.crowd(3, 1))
    assert [each["device"] for each in gateway.lines(3) if "device" in each] == ["sensor-2"]


def test_a_silent_oracle_is_no_pass_and_no_forgery(rig, packets):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "1s")
    rig.oracle.process.terminate()
    rig.oracle.process.wait()
    line.send(packets[:1])
    assert outcomes(gateway.lines(1)) == ["unsigned"]
    assert gateway.stop(status=1)["totals"]["oracle_failures"] == 1


def test_a_restart_replays_nothing(rig, packets):
    line = rig.line()
    for sent, expected, status in ([0, 1], {0, 1}, 0), ([1, 2], {"replayed", 2}, 1):
        gateway = rig.gateway("--sensors", line.path, "--state", rig.folder / "state")
        line.send([packets[index] for index in sent])
        assert set(outcomes(gateway.lines(2))) == expected
        gateway.stop(status)


def test_a_crash_replays_nothing_that_was_delivered(rig, packets):
    line = rig.line()
    for expected in list(range(12)), ["replayed"] * 12:
        gateway = rig.gateway("--sensors", line.path, "--state", rig.folder / "state")
        line.send(packets)
        assert outcomes(gateway.lines(12)) == expected
        gateway.process.kill()
        gateway.process.wait()


def test_two_boards_with_one_image_raise_an_alarm(rig):
    program = rig.provision("mega2560", rig.enroll("porch"))
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "1s")
    for count, millivolts in enumerate([1000, 2000], 1):
        line.send(rig.mega(program, 1, millivolts=[millivolts]).packets)
        lines = gateway.lines(count)
    assert outcomes(lines) == [0, "replayed"]
    assert gateway.stop(status=1)["totals"]["equivocations"] == 1


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("before", "epochs"), [(1, [0, 4, 5, 6, 7, 1, 2, 3]), (7, [0, 1, 2, 3, 4, 5, 6])]
)
def test_no_epoch_verifies_twice_when_a_copy_has_rebooted(rig, before, epochs, restart):
    """One board signs epochs 0 to 6 in session 0, and its copy 4 to 7 in session 4."""
    program = rig.provision("mega2560", rig.enroll("porch"), "--lease", 4)
    original = rig.mega(program, 7).packets
    copy = rig.mega(program, 4, rig.mega(program, 1).memory).packets
    line, lines = rig.line(), []
    options = "--sensors", line.path, "--state", rig.folder / "state"
    gateway, count = rig.gateway(*options), 0
    for index, packet in enumerate(original[:before] + copy + original[before:]):
        if restart and index == (before + len(copy) if before == 1 else before):
            gateway.stop()
            gateway, count = rig.gateway(*options), 0
        line.send([packet])
        count += 1
        lines.append(gateway.lines(count)[-1])
    verified = [each["epoch"] for each in lines if each["verdict"] == "verified"]
    assert verified == epochs
    assert {each["verdict"] for each in lines} == {"verified", "replayed"}
    gateway.stop(status=1)


def test_a_reboot_after_a_whole_lease_is_no_copy(rig):
    program = rig.provision("mega2560", rig.enroll("porch"), "--lease", 4)
    packets = rig.mega(program, 4).packets
    packets += rig.mega(program, 1, rig.mega(program, 1).memory).packets
    assert [line["epoch"] for line in rig.verify(packets)] == [0, 1, 2, 3, 4]


def test_floors_that_cannot_be_stored_are_reported(rig, packets):
    line, state = rig.line(), rig.folder / "state"
    gateway = rig.gateway("--sensors", line.path, "--state", state)
    state.rename(rig.folder / "gone")
    line.send(packets[:2])
    assert outcomes(gateway.lines(2)) == [0, 1]
    gateway.wait_for_log("replay floors are not being stored")
    gateway.stop(status=2)
    assert "would accept these readings again" in gateway.log_file.read_text()


def test_a_notice_may_grow_to_35_bytes(rig, packets):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "1s")
    line.send([b"\xc5F\x04" + bytes(32), b"\xc5F\x03" + bytes(33)])
    gateway.wait_for_log("its key is exhausted")
    gateway.lines(1)
    assert gateway.stop(status=1)["inputs"][0]["notice"] == "its key is exhausted"


def test_a_notice_is_logged_once_and_is_no_reading(rig, packets):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path)
    line.send([b"\xc5F\x03"] * 5 + packets[:1])
    assert outcomes(gateway.lines(1)) == [0]
    assert gateway.log_file.read_text().count("its store does not work") == 1


def test_a_full_disk_is_reported(rig, packets):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "-o", "/dev/full")
    line.send(packets[:1])
    gateway.wait_for_log("readings are being lost")
    assert gateway.stop(status=2)["unwritten"] == 1


def test_a_rotated_file_is_followed(rig, packets):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path)
    line.send(packets[:1])
    gateway.lines(1)
    gateway.output.rename(rig.folder / "old")
    gateway.output.touch()
    time.sleep(1.1)
    line.send(packets[1:2])
    assert outcomes(gateway.lines(1)) == [1]


@pytest.mark.parametrize("address", ["127.0.0.1", "[::1]"])
def test_udp_in_and_out(rig, lab, packets, address):
    host = lab.host("gateway")
    sock = host.open(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind((address.strip("[]"), 6000))
    sock.settimeout(20)
    with host.entered():
        gateway = rig.gateway("--sensors", f"udp:{address}:5000", "-o", f"udp:{address}:6000")
    for datagram in b"", bytes(2049), packets[5]:
        sock.sendto(datagram, (address.strip("[]"), 5000))
    assert json.loads(sock.recv(4096))["sequence"] == 5
    assert gateway.stop()["inputs"][0]["noise"] == 2


def test_a_full_socket_counts_as_overrun(rig, lab, packets):
    host = lab.host("gateway")
    with host.entered():
        gateway = rig.gateway("--sensors", "udp:127.0.0.1:5000")
    sock = host.open(socket.AF_INET, socket.SOCK_DGRAM)
    gateway.process.send_signal(signal.SIGSTOP)
    for datagram in [bytes(2049)] * 4000:
        sock.sendto(datagram, ("127.0.0.1", 5000))
    gateway.process.send_signal(signal.SIGCONT)
    wait_for(lambda: host.run("ss", "-Huan", "sport", "5000").split()[1] == "0", "an empty socket")
    sock.sendto(packets[0], ("127.0.0.1", 5000))
    assert outcomes(gateway.lines(1)) == [0]
    report = gateway.stop(status=1)
    assert report["totals"]["overrun"] == 4000 - report["inputs"][0]["noise"] > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("COM3", "not a serial port's path"),
        ("./tty@1234", "baud rate"),
        ("./fleet.pub", "not a serial port"),
        ("udp:5000", "not an address and port"),
        ("udp:127.0.0.1", "not an address and port"),
        ("udp:127.0.0.1:5-6", "not an address and port"),
        ("udp:127.0.0.1:5@", "cannot name an interface"),
    ],
)
def test_bad_inputs_are_named(rig, lab, castsign, text, message):
    with lab.host("gateway").entered():
        result = castsign("recv", "-t", rig.public, "--sensors", text, cwd=rig.folder, status=2)
    assert message in result.stderr


def test_a_port_has_one_reader(rig, castsign):
    line = rig.line()
    rig.gateway("--sensors", line.path)
    result = castsign("recv", "-t", rig.public, "--sensors", line.path, status=2)
    assert "another program" in result.stderr


def test_ten_thousand_sensors_fit_in_64_mb(rig):
    line = rig.line()
    gateway = rig.gateway("--sensors", line.path, "--hold", "30s", "--state", rig.folder / "state")
    line.write(rig.crowd(10_000, 3))
    assert {each["verdict"] for each in gateway.lines(30_000)} == {"verified"}
    print(f"peak memory: {gateway.peak_memory()}")
    assert gateway.peak_memory() < 64_000_000
    rows = gateway.stop()["devices"]
    assert len(rows) == 10_000
    assert {(row["verified"], row["gaps"]) for row in rows} == {(3, 0)}


def test_the_daemon_reports_each_device(rig, lab):
    program = rig.provision("mega2560", rig.enroll("porch"), "--lease", 4)
    first = rig.mega(program, 3)
    second = rig.mega(program, 1, first.memory)
    line, output = rig.line(), rig.folder / "readings"
    rig.start_oracle()
    rule = section(
        "sensors yard",
        input=line.path,
        trust=rig.public,
        oracle=rig.socket,
        output=output,
        hold="20s",
    )
    daemon = lab.daemon(lab.host("gateway"), rule)
    line.send([first.packets[0], first.packets[2], *second.packets])
    wait_for(lambda: output.read_text().count("\n") == 3, "three readings")
    daemon.reload()
    (row,) = daemon.status()["sensors"][0]["devices"]
    assert (row["device"], row["gaps"], row["reboots"]) == ("porch", 1, 1)
    assert row["epochs_left"] == 2**30 - 5
    assert row["age_seconds"] < 60
    assert "porch" in daemon.table()
