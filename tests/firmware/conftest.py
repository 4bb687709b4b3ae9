import shutil

import pytest

from firmware.rig import Rig


@pytest.fixture
def rig(build, castsign, require):
    for program in "avr-gcc", "arm-none-eabi-gcc", "qemu-system-arm", "riscv64-unknown-elf-gcc":
        require(shutil.which(program), f"{program}: run `tools/install-packages firmware`")
    with Rig(build) as made:
        yield made
