import shutil
import subprocess

import pytest

from firmware.due import run_due
from firmware.emulators import run_qemu, stellaris_flash
from firmware.rig import built
from firmware.sensor_wire import epoch, read_image


def boot(rig, board, memory, sleeps, **options):
    machine = {"lm3s6965": "lm3s6965evb"}.get(board, board)
    return run_qemu(machine, built(rig.build, board).with_suffix(".elf"), memory, sleeps, **options)


def test_microbit(rig):
    image = read_image(rig.provision("microbit", rig.enroll("desk", "hy-hases"), "--lease", 2))
    first = boot(rig, "microbit", image, 3)
    second = boot(rig, "microbit", first.memory, 1)
    lines = rig.verify(first.packets + second.packets)
    assert [line["epoch"] for line in lines] == [0, 1, 2, 4]
    assert {line["reading"] for line in lines} == {None}, "QEMU's nRF51 has no ADC"


@pytest.mark.parametrize("depth", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_a_cut_at_every_flash_operation_repeats_no_epoch(rig, depth):
    """Covers two updates: the one that leaves the provisioned slot, and one within the ring."""
    image = read_image(rig.provision("microbit", rig.enroll("desk", depth=depth), "--lease", 1))
    whole = boot(rig, "microbit", image, 1, record_cuts=True)
    assert len(whole.cuts) > 2 * 8 * depth
    outcomes = set()
    for memory, sent in whole.cuts:
        (packet,) = boot(rig, "microbit", memory, 1).packets
        assert epoch(packet) >= sent
        outcomes.add(packet)
    assert len(rig.verify(sorted(outcomes, key=epoch))) == 3


def test_lm3s6965_on_its_serial_line(rig):
    image = read_image(rig.provision("lm3s6965", rig.enroll("pump", "la-hases"), "--lease", 2))
    first = boot(rig, "lm3s6965", image, 3, on_flash=stellaris_flash)
    second = boot(rig, "lm3s6965", first.memory, 1, on_flash=stellaris_flash)
    lines = rig.verify(first.packets + second.packets)
    assert [line["epoch"] for line in lines] == [0, 1, 2, 4]
    assert all(512 <= line["reading"] < 520 for line in lines), "what QEMU's ADC gives"


def test_lm3s6965_refuses_when_its_flash_ignores_writes(rig):
    image = read_image(rig.provision("lm3s6965", rig.enroll("pump", depth=2)))
    assert boot(rig, "lm3s6965", image, 1).packets == [b"\xc5F\x03"]


@pytest.mark.parametrize("group", ["239.200.1.1", "255.255.255.255"])
def test_lm3s6965_on_ethernet(rig, lab, group):
    host = lab.host("gateway")
    host.ip("tuntap add eth0 mode tap", "link set eth0 up")
    host.configure()
    network = "--destination", f"{group}:5000", "--source", "192.0.2.77"
    image = read_image(rig.provision("lm3s6965", rig.enroll("pump", depth=8), *network))
    tap = "-nic", "tap,ifname=eth0,script=no,downscript=no"
    with host.entered():
        gateway = rig.gateway("--sensors", f"udp:{group}:5000@eth0")
        run = boot(rig, "lm3s6965", image, 5, on_flash=stellaris_flash, options=tap)
    assert [(line["device"], line["sequence"]) for line in gateway.lines(5)] == [
        ("pump", index) for index in range(5)
    ]
    assert run.packets == []
    gateway.stop()


def test_pico(rig, require):
    try:
        from firmware.pico import run_pico
    except ImportError:
        require(False, "rp2040py: run `tests/run setup`")
    image = read_image(rig.provision("pico", rig.enroll("attic"), "--lease", 2))
    first = run_pico(image, 3, temperature_count=876)
    second = run_pico(first.memory, 1, temperature_count=819)
    lines = rig.verify(first.packets + second.packets)
    assert [line["epoch"] for line in lines] == [0, 1, 2, 4]
    for line, count in zip(lines, [876, 876, 876, 819], strict=True):
        celsius = 27 - (count * 3.3 / 4096 - 0.706) / 0.001721
        assert line["reading"] == pytest.approx(1000 * celsius, abs=10)
        assert line["unit"] == "millicelsius"
    assert set(first.memory[0x8000:0xA000]) == {0xFF}


def test_the_due_builds(rig):
    assert len(read_image(rig.provision("due", rig.enroll("lathe")))) > 0x40000


@pytest.mark.slow
def test_due(rig, lab, require):
    require(shutil.which("renode"), "renode, from conda-forge's renode-cli")
    image = read_image(rig.provision("due", rig.enroll("lathe"), "--lease", 2))
    elf = built(rig.build, "due").with_suffix(".elf")
    with lab.host("renode").entered():
        first = run_due(rig.folder, elf, image, 3, volts=1.65)
        second = run_due(rig.folder, elf, first.memory, 1, volts=0.825)
    lines = rig.verify(first.packets + second.packets)
    assert [line["epoch"] for line in lines] == [0, 1, 2, 4]
    assert [line["reading"] for line in lines] == pytest.approx([2048] * 3 + [1024], abs=2)


def test_esp32c3_needs_only_a_board_and_string_functions(rig):
    listing = subprocess.check_output(["nm", "-P", built(rig.build, "esp32c3")], text=True)
    kinds = [line.split()[:2] for line in listing.splitlines() if " " in line]
    missing = {name for name, kind in kinds if kind == "U"}
    missing -= {name for name, kind in kinds if kind != "U"}
    assert "board_send" in missing
    assert all(name.startswith(("board_", "mem", "strlen", "__")) for name in missing), missing
