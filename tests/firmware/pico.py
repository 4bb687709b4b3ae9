"""The Pico in rp2040py, from its boot ROM on, with the checks that the emulator leaves out."""

from rp2040py.device.bootrom import BOOTROM_B1
from rp2040py.rp2040 import RP2040

from firmware.emulators import Run
from firmware.sensor_wire import END, unframe

RESETS = 0x4000C000
HELD_AT_BOOT = 1 << 0 | 1 << 5 | 1 << 8 | 1 << 13 | 1 << 22  # ADC, pins, PLL and UART0
PERIPHERAL_CLOCK = 0x40008048
GP0_FUNCTION = 0x40014004
FLASH_SIZE = 0x10000
CYCLE_NANOSECONDS = 1e9 / 125e6
STEPS_MAX = 50_000_000


def run_pico(memory: bytes, frames: int, temperature_count: int) -> Run:
    chip = RP2040()
    chip.load_bootrom(BOOTROM_B1)
    chip.flash[:FLASH_SIZE] = memory.ljust(FLASH_SIZE, b"\xff")
    chip.write_uint32(RESETS, HELD_AT_BOOT)
    chip.adc.channel_values[4] = temperature_count
    serial = bytearray()

    def on_byte(byte: int) -> None:
        assert chip.read_uint32(RESETS) & HELD_AT_BOOT == 0, "a block is still in reset"
        assert chip.read_uint32(PERIPHERAL_CLOCK) & 1 << 11, "the UART has no clock"
        assert chip.read_uint32(GP0_FUNCTION) & 0x1F == 2, "GP0 is not the UART's"
        serial.append(byte)

    chip.uart[0].on_byte = on_byte
    core, clock = chip.core, chip.clock
    for _ in range(STEPS_MAX // 100):
        if serial.count(END) >= 2 * frames:
            packets = unframe(END.join(serial.split(END)[: 2 * frames]))
            return Run(bytes(chip.flash[:FLASH_SIZE]), packets)
        for _ in range(100):
            core.execute_instruction()
        assert core.pc >> 28 != 1, "code runs from flash, which is not always readable"
        clock.tick(100 * CYCLE_NANOSECONDS)
        if core.waiting:
            clock.tick(clock.nanos_to_next_alarm)
            core.waiting = False
    raise AssertionError(f"the board is stuck near {core.pc:#x}")
