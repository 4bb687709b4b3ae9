"""What libcastsign.so and its headers promise to programs outside the project."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEADERS = sorted((ROOT / "lib/include/castsign").glob("*.h"))


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_exported_symbols_are_the_listed_and_the_declared_ones(build):
    library = build / "lib/libcastsign.so"
    table = output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    soname, *lines = (ROOT / "debian/libcastsign0.symbols").read_text().splitlines()
    listed = [line.split("@")[0].strip() for line in lines if line.startswith(" ")]
    text = "".join(header.read_text() for header in HEADERS)
    declared = re.findall(r"^CS_API [^;(]*?(\w+)\(", text, re.MULTILINE)
    assert sorted(table.split()) == sorted(listed) == sorted(declared)
    assert f"soname: [{soname.split()[0]}]" in output("readelf", "--dynamic", library)


@pytest.mark.parametrize(("compiler", "language"), [("cc", "-std=c11"), ("c++", "-std=c++11")])
def test_each_header_stands_alone(compiler, language):
    flags = "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    output(compiler, language, *flags, "-x", compiler.replace("cc", "c"), *HEADERS)


def test_the_example_is_short():
    assert len((ROOT / "docs/examples/receive.c").read_text().splitlines()) < 60
