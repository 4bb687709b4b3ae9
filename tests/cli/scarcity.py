"""Little memory and much input, for trying limits."""

import resource
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

MIB = 1 << 20


def cap(mebibytes: int, kind: int = resource.RLIMIT_AS) -> Callable[[], None]:
    """A preexec_fn."""
    return lambda: resource.setrlimit(kind, (mebibytes * MIB, mebibytes * MIB))


capped = cap(256)


@contextmanager
def zeros(size: int) -> Iterator[IO[bytes] | None]:
    with subprocess.Popen(["head", "-c", str(size), "/dev/zero"], stdout=subprocess.PIPE) as source:
        yield source.stdout
