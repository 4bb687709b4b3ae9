"""What the benchmarks share: the build, timing a command, and saving a plot."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import IO, Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CASTSIGN_BUILD", ROOT / "build")).resolve()
CASTSIGN = BUILD / "tools/castsign"


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_kib: int


def build(*programs: Path) -> None:
    targets = [program.relative_to(BUILD) for program in programs]
    subprocess.run(["ninja", "-C", BUILD, "--quiet", *targets], stdout=sys.stderr, check=True)


def cost_of(folder: Path, *command: object, status: int = 0, stdin: IO[str] | None = None) -> Cost:
    """GNU time gives the peak memory, as a child of Python would inherit ours."""
    words = [str(word) for word in command]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = subprocess.run(
        ["/usr/bin/time", "-f", "%e %M", *words], cwd=folder, stdin=stdin, capture_output=True
    )
    if result.returncode != status:
        sys.exit(f"{' '.join(words)}: {result.stderr.decode()}")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    wall, memory = result.stderr.split()[-2:]
    return Cost(float(wall), cpu, int(memory))


def save_plot(figure: Any, file: Path) -> None:
    """As SVG that changes only when the figures do."""
    import matplotlib  # only plots need it

    with matplotlib.rc_context({"svg.hashsalt": "castsign", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
