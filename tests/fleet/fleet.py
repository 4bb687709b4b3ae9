"""A fleet in a folder, its oracles, and small captures for it to sign."""

import json
import signal
import struct
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from network.daemon import VERDICTS
from network.host import PATIENCE, Host, wait_for

SCHEMES = ("pq-hases", "la-hases", "hy-hases")
PACKETS = 12
HELLO = b"\xc5SGO\x01" + bytes(32)


def write_capture(path: Path, count: int = PACKETS, start: int = 1_700_000_000) -> Path:
    """Raw IPv4, with three packets in each period of 10 ms."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)]
    for index in range(count):
        payload = b"reading %d" % index
        size = 28 + len(payload)
        seconds, microseconds = divmod(index // 3 * 20_000 + index % 3 * 1000, 1_000_000)
        parts.append(struct.pack("<IIII", start + seconds, microseconds, size, size))
        parts.append(struct.pack(">BBHIBBH", 0x45, 0, size, 0, 8, 17, 0))
        parts.append(bytes([192, 0, 2, 1, 239, 1, 1, 1]))
        parts.append(struct.pack(">HHHH", 4000, 5000, size - 20, 0) + payload)
    path.write_bytes(b"".join(parts))
    return path


def verdicts(report: Any) -> dict[str, int]:
    return {name: report["totals"][name] for name in VERDICTS if report["totals"][name]}


class Oracle:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self.process = process
        self.log = log

        def listening() -> str:
            text = log.read_text()
            assert process.poll() is None, text
            return text.partition("listening on ")[2].partition(" for fleet")[0]

        self.address = wait_for(listening, "the oracle to listen")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        assert self.process.wait(PATIENCE) == (-how if how == signal.SIGKILL else 0)


class Fleet(ExitStack):
    def __init__(self, castsign: Any, stem: Path) -> None:
        super().__init__()
        self.castsign: Callable[..., Any] = castsign
        self.program: Path = castsign.path
        self.folder = stem.parent
        self.stem = stem
        self.master = stem.with_suffix(".master")
        self.public = stem.with_suffix(".pub")
        self.roster = stem.with_suffix(".roster")
        self.oracles = 0
        if not self.master.exists():
            castsign("fleet", "init", stem)

    def run(self, group: str, command: str, *words: object, **options: Any) -> Any:
        return self.castsign(
            group, command, "--master", self.master, *words, cwd=self.folder, **options
        )

    def enroll(self, device: str, scheme: str = "pq-hases", *options: object) -> Path:
        self.run("fleet", "enroll", "--scheme", scheme, *options, device)
        return self.folder / f"{device}.key"

    def members(self) -> Any:
        return json.loads(self.run("fleet", "list", "--json").stdout)["devices"]

    def sign(self, key: Path, *options: object, count: int = PACKETS) -> Path:
        plain = write_capture(self.folder / "plain.pcap", count)
        self.castsign("sign", "--key", key, *options, plain, "-o", key.with_suffix(".pcap"))
        return key.with_suffix(".pcap")

    def verify(self, capture: Path, *options: object, status: int = 0) -> Any:
        """The report, with what went to stderr under "messages"."""
        words = "verify", "--json", "--trust", self.public, *options, capture
        result = self.castsign(*words, status=status)
        return json.loads(result.stdout) | {"messages": result.stderr}

    def oracle(
        self,
        *options: object,
        listen: object = None,
        host: Host | None = None,
        limits: Sequence[str] = (),
    ) -> Oracle:
        """`limits` are prlimit's options."""
        self.oracles += 1
        name = f"{self.stem}-{self.oracles}"
        command = ["prlimit", *limits, self.program, "oracle", "serve", "-m", self.master]
        options = "-l", listen or name, *options
        with open(f"{name}.log", "wb") as log:
            if host:
                process = host.spawn(*command, *options, stderr=log)
            else:
                process = subprocess.Popen([str(word) for word in (*command, *options)], stderr=log)
                self.enter_context(process)
                self.callback(process.kill)
        return Oracle(process, Path(f"{name}.log"))
