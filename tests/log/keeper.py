"""A key and its log in a folder, driven through the command."""

import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from log.model import Proofs


def numbered(first: int, last: int) -> list[bytes]:
    return [b"line %d\n" % i for i in range(first, last + 1)]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited a minute in vain"
        time.sleep(0.005)


class Keeper:
    def __init__(self, castsign: Any, folder: Path) -> None:
        self.castsign, self.folder = castsign, folder
        self.log, self.proof, self.key = folder / "log", folder / "log.proof", folder / "k.key"
        folder.mkdir(exist_ok=True)
        if not self.key.exists():
            castsign("keygen", "--scheme", "core", "k", cwd=folder)

    def run(self, *arguments: object, **options: Any) -> Any:
        return self.castsign("log", *arguments, cwd=self.folder, **options)

    def append(self, lines: list[bytes], *flags: str, name: str = "log", **options: Any) -> Any:
        return self.run("append", "--key", "k.key", *flags, name, input=b"".join(lines), **options)

    def verify(self, *flags: str, name: str = "log", status: int | None = 0) -> Any:
        result = self.run("verify", "--trust", "k.pub", "--json", *flags, name, status=None)
        assert status in (None, result.returncode), result.stdout + result.stderr
        return json.loads(result.stdout)

    def fault(self, *flags: str, name: str = "log") -> tuple[str, int]:
        """Expects exit 1, and gives the first bad line with its fault."""
        report = self.verify(*flags, name=name, status=1)
        line = report["first_bad_line"]
        return next(
            x["fault"] for x in report["findings"] if x["fails"] and x["line"] == line
        ), line

    def proofs(self) -> Proofs:
        return Proofs(self.proof)

    def command(self, *flags: str) -> list[str]:
        return [str(self.castsign.path), "log", "append", "--key", "k.key", *flags, "log"]

    @contextmanager
    def running(self, *flags: str) -> Iterator["subprocess.Popen[bytes]"]:
        """An `append` that has its log open, and that is killed at the end if it still runs."""
        with subprocess.Popen(
            self.command(*flags), cwd=self.folder, stdin=subprocess.PIPE, bufsize=0
        ) as process:
            try:
                wait_for(lambda: self.proof.exists() and self.verify(status=None)["being_written"])
                yield process
            finally:
                process.send_signal(signal.SIGKILL)

    def feed(self, process: "subprocess.Popen[bytes]", lines: list[bytes]) -> None:
        """Returns once the lines are in the log."""
        assert process.stdin
        process.stdin.write(b"".join(lines))
        wait_for(lambda: self.log.exists() and self.log.read_bytes().endswith(lines[-1]))
