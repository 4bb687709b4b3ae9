"""The Due in Renode."""

import subprocess
from pathlib import Path

from firmware.emulators import Run
from firmware.rig import ROOT
from firmware.sensor_wire import unframe

FLASH = 0x80000
FLASH_SIZE = 0x50000

# The hook halts the processor, and the rest of the second passes idle.
SCRIPT = """
logLevel 3
mach create
machine LoadPlatformDescription @{root}/tests/firmware/due.repl
sysbus LoadBinary @{folder}/due.flash {flash}
sysbus LoadSymbolsFrom @{elf}
cpu VectorTableOffset {flash}
uart CreateFileBackend @{folder}/due.serial true
adc DefaultChannelVoltage 7 {volts}
cpu AddHook `sysbus GetSymbolAddress "board_sleep"` "{hook}"
emulation RunFor "1"
python "open('{folder}/due.flash', 'wb').write(bytes(bytearray({read})))"
quit
"""


def run_due(folder: Path, elf: Path, memory: bytes, sleeps: int, volts: float) -> Run:
    """Runs until the board is about to sleep for the `sleeps`-th time."""
    flash, serial, script = (folder / f"due.{name}" for name in ("flash", "serial", "resc"))
    flash.write_bytes(memory.ljust(FLASH_SIZE, b"\xff"))
    serial.unlink(missing_ok=True)
    hook = f"n = globals().get('n', 0) + 1; cpu.IsHalted = n >= {sleeps}"
    read = f"self.Machine.SystemBus.ReadBytes({FLASH}, {FLASH_SIZE})"
    script.write_text(
        SCRIPT.format(
            root=ROOT, folder=folder, elf=elf, flash=FLASH, volts=volts, hook=hook, read=read
        )
    )
    command = ["renode", "--disable-gui", "--console", "--plain", str(script)]
    subprocess.run(command, input=b"quit\n", check=True, timeout=300)
    return Run(flash.read_bytes(), unframe(serial.read_bytes()))
