#!/usr/bin/env python3
"""uf2.py BOOT CODE OUT: joins the second boot stage and the code into a UF2 file."""

import struct
import sys
from pathlib import Path

FLASH = 0x10000000
PAGE = 256
RP2040_FAMILY = 0xE48BFF56
HAS_FAMILY = 0x2000


def checksum(data: bytes) -> int:
    """CRC-32/MPEG-2, which the boot ROM demands of the second stage."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return crc


def main() -> None:
    boot_path, code_path, out_path = map(Path, sys.argv[1:])
    boot = boot_path.read_bytes().ljust(PAGE - 4, b"\0")
    image = boot + struct.pack("<I", checksum(boot)) + code_path.read_bytes()
    pages = [image[at : at + PAGE].ljust(PAGE, b"\xff") for at in range(0, len(image), PAGE)]
    with out_path.open("wb") as out:
        for index, page in enumerate(pages):
            head = (HAS_FAMILY, FLASH + index * PAGE, PAGE, index, len(pages), RP2040_FAMILY)
            out.write(struct.pack("<8I476sI", 0x0A324655, 0x9E5D5157, *head, page, 0x0AB16F30))


if __name__ == "__main__":
    main()
