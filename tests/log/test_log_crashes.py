"""Kills and failed writes leave a log that verifies and continues, and never seal a state twice."""

import collections
import os
import random
import re
import resource
import shutil
import subprocess
import time

import pytest

from log.keeper import Keeper, numbered
from log.model import Proofs, StolenKey

WRITES = (
    "write",
    "pwrite64",
    "fsync",
    "fdatasync",
    "ftruncate",
    "rename",
    "renameat2",
    "link",
    "unlink",
    "linkat",
    "unlinkat",
    "renameat",
)


class Witness:
    """Looks at a log after each mishap, and remembers every seal and sealed line."""

    def __init__(self, keeper):
        self.keeper, self.seals, self.sealed = keeper, {}, 0

    def look(self):
        key = StolenKey(self.keeper.key)
        found = [(key.epoch, key.seal)] if key.seal else []
        for path in self.keeper.folder.glob("log*.proof"):
            found += Proofs(path).seals().items()
        for epoch, seal in found:
            assert self.seals.setdefault(epoch, seal) == seal, f"epoch {epoch} was sealed twice"
        report = self.keeper.verify()
        assert report["sealed_lines"] >= self.sealed
        self.sealed = report["sealed_lines"]
        return report

    def see_it_continue(self):
        self.look()
        before = self.sealed
        self.keeper.append([b"afterwards\n"])
        report = self.look()
        assert report["closed"]
        assert self.sealed > before
        logs = [x for x in self.keeper.folder.glob("log*") if re.fullmatch(r"log[.\d]*", x.name)]
        lines = sum(len(path.read_bytes().splitlines()) for path in logs)
        assert report["sealed_lines"] + report["unsigned_lines"] == lines
        assert not list(self.keeper.folder.glob("k.key.*")), "an old state of the key was left"


@pytest.fixture
def crashed(keeper):
    """Three sealed lines and two that were never signed."""
    keeper.append(numbered(1, 3))
    with keeper.running("--period", "1h", "--seal", "1h") as process:
        keeper.feed(process, numbered(4, 5))
    return keeper


def test_unsigned_lines_are_never_sealed_silently(crashed):
    report = crashed.verify()
    assert (report["sealed_lines"], report["open_lines"], report["being_written"]) == (3, 2, False)
    assert b"recorded as unsigned" in crashed.append(numbered(6, 7)).stderr
    report = crashed.verify()
    assert (report["sealed_lines"], report["unsigned_lines"]) == (5, 2)
    assert (
        "lines 4 to 5: written but never signed"
        in crashed.run("verify", "--trust", "k.pub", "log").stdout
    )
    assert crashed.fault("--strict") == ("unsigned", 4)
    crashed.log.write_bytes(crashed.log.read_bytes().replace(b"line 5", b"line X"))
    assert crashed.fault() == ("changed", 5)


def test_seal_closes_a_crashed_log(crashed):
    assert b"was not closed" in crashed.append([], name="next", status=2).stderr
    crashed.run("seal", "--key", "k.key", "log")
    assert crashed.verify()["closed"]
    crashed.append(numbered(6, 6), name="next")
    assert crashed.verify("next")["files"] == 2


def test_force_goes_on_without_a_lost_file(crashed):
    crashed.append(numbered(6, 6), "--force", name="next")
    assert crashed.verify("--partial", name="next")["sealed_lines"] == 1
    assert crashed.fault("next") == ("broken_chain", 4)


@pytest.mark.parametrize("mishap", ["signal=KILL", "error=ENOSPC"])
def test_a_mishap_at_every_write(crashed, require, mishap, tmp_path):
    """The run recovers from a crash, records unsigned lines, signs, rotates and closes."""
    require(shutil.which("strace"), "strace")
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}  # it cannot run under ptrace

    def traced(name, *flags):
        shutil.copytree(crashed.folder, tmp_path / name)
        keeper = Keeper(crashed.castsign, tmp_path / name)
        command = ["strace", "-o", "trace", *flags, *keeper.command("--rotate", "50")]
        result = subprocess.run(
            command,
            cwd=keeper.folder,
            input=b"".join(numbered(6, 9)),
            env=environment,
            capture_output=True,
            timeout=120,
            check=False,
        )
        return keeper, result.returncode

    keeper, status = traced("counted", "-e", "trace=" + ",".join("?" + x for x in WRITES))
    assert status == 0
    counts = collections.Counter(re.findall(r"(?m)^(\w+)\(", (keeper.folder / "trace").read_text()))
    assert counts.total() > 50
    failures = 0
    for call, count in counts.items():
        for nth in range(1, count + 1):
            keeper, status = traced(
                f"{call}{nth}", "-e", f"trace={call}", "-e", f"inject={call}:{mishap}:when={nth}"
            )
            assert status in ((-9,) if "KILL" in mishap else (0, 2))
            failures += status != 0
            Witness(keeper).see_it_continue()
    assert failures > 40  # a failed warning, or a failed wipe of the old key, is passed over


def test_500_kills_at_random(castsign, tmp_path):
    chance = random.Random(7)
    unsigned = 0
    for chain in range(25):
        keeper = Keeper(castsign, tmp_path / str(chain))
        keeper.append(numbered(1, 1))
        witness = Witness(keeper)
        for _ in range(20):
            command = keeper.command("--period", "1ms", "--seal", "4ms", "--rotate", "2K")
            with subprocess.Popen(
                command,
                cwd=keeper.folder,
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            ) as process:
                for _ in range(chance.randrange(1, 12)):
                    process.stdin.write(b"some line of text\n" * 3 + b"half" * chance.randrange(2))
                    time.sleep(chance.uniform(0, 0.005))
                process.kill()
            assert process.returncode == -9
            witness.look()
        witness.see_it_continue()
        unsigned += witness.look()["unsigned_lines"]
    assert unsigned > 0


def test_a_write_that_stops_in_a_line(kept):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    assert (
        b"log: File too large" in kept.append(numbered(41, 9000), preexec_fn=limit, status=2).stderr
    )
    assert kept.verify()["sealed_lines"] == 40
    Witness(kept).see_it_continue()
    assert kept.log.read_bytes().endswith(b"\nafterwards\n")


def test_a_disk_that_is_really_full(kept, require):
    require(os.geteuid() == 0, "root, to mount a small disk in a namespace")
    script = """
        mkdir ../disk && mount -t tmpfs -o size=256k none ../disk && cp -p * ../disk &&
        (cd ../disk && seq 100000 | "$@"); status=$?; cp -p ../disk/* . && exit $status
    """
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *kept.command()]
    result = subprocess.run(command, cwd=kept.folder, capture_output=True, timeout=60, check=False)
    assert (result.returncode, b"No space left" in result.stderr) == (2, True)
    assert kept.verify()["sealed_lines"] == 40
    Witness(kept).see_it_continue()


def test_a_draft_of_the_key_is_erased_and_not_only_unlinked(kept):
    draft, bystander = kept.folder / "k.key.0123abcd.tmp", kept.folder / "bystander"
    shutil.copy(kept.key, draft)
    bystander.write_bytes(b"untouched")
    (kept.folder / "k.key.00000001.tmp").symlink_to(bystander)
    os.link(bystander, kept.folder / "k.key.00000002.tmp")
    with draft.open("rb") as blocks:
        kept.append([b"x\n"])
        assert set(blocks.read()) == {0}
    assert not list(kept.folder.glob("k.key.*"))
    assert bystander.read_bytes() == b"untouched"


def test_a_restored_key_is_refused(kept):
    backup = kept.key.read_bytes()
    kept.append(numbered(41, 42))
    kept.key.write_bytes(backup)
    proofs = kept.proof.read_bytes()
    assert b"copy or a backup" in kept.append([b"x\n"], status=2).stderr
    assert kept.proof.read_bytes() == proofs


def test_a_cut_log_is_not_continued(crashed):
    crashed.log.write_bytes(b"line 1\n")
    assert b"21 were signed" in crashed.append([b"x\n"], status=2).stderr
    assert crashed.fault() == ("cut", 2)
    crashed.append([b"x\n"], name="next")
