"""A cap on a command's memory, as a `preexec_fn`."""

import resource

MIB = 1 << 20


def capped(mebibytes: int = 256) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB, mebibytes * MIB))
