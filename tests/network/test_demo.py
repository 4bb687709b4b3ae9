"""tools/demo, as the README has it run."""

import os
import subprocess
from pathlib import Path

DEMO = Path(__file__).resolve().parents[2] / "tools/demo"


def demo(*arguments, status=0):
    command = [DEMO, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_stream_is_damaged_without_castsign_and_identical_with_it(require):
    require(os.geteuid() == 0, "root, to make network namespaces")
    output = demo()
    without, with_castsign = output.split("== With castsign")
    assert "The stream is damaged." in without
    assert "The stream is byte-identical." in with_castsign
    assert with_castsign.count(" 0 decoding errors") == 2
    assert "239.1.1.1:5000" in with_castsign


def test_the_capture_file():
    assert "the 999 authentic quotes" in demo("capture")


def test_an_unknown_name_lists_the_demonstrations():
    assert "stream" in demo("nothing", status=2)
