#!/usr/bin/python3
"""What signatures cost at each depth of checking, and what a CPU budget then delivers."""

import argparse
import json
import os
import subprocess
from pathlib import Path

Table = dict[str, dict[str, int]]

BUILD = Path(os.environ.get("CASTSIGN_BUILD", Path(__file__).resolve().parents[2] / "build"))
SIGNER_COUNTS = (8, 16, 24, 32)

# The plot: each curve's name in the results, label, bits when finished, and colour.
CURVES = (
    ("uov", "UOV", 256, "#0072b2"),
    ("effs-2048x4", "eFFS, 2048 bits, 4 levels", 128, "#d55e00"),
    ("effs-3072x2", "eFFS, 3072 bits, 2 levels", 128, "#009e73"),
    ("effs-3072", "eFFS, 3072 bits, 1 level", 128, "#777777"),
)
LEFT, TOP, WIDTH, HEIGHT = 60, 20, 560, 256


def run(driver: str, *arguments: str) -> Table:
    target = f"tests/bench/{driver}"
    subprocess.run(["ninja", "-C", BUILD, "--quiet", target], check=True, stdout=subprocess.DEVNULL)
    table: Table = json.loads(subprocess.check_output([str(BUILD / target), *arguments]))
    return table


def ratios(times: Table) -> dict[str, float]:
    uov, ed25519 = times["uov"], times["ed25519"]["full"]
    return {
        "uov full / 32 rows": uov["full"] / uov["128"],
        "uov full / 16 rows": uov["full"] / uov["64"],
        "ed25519 / uov full": ed25519 / uov["full"],
        "ed25519 / effs-3072": ed25519 / times["effs-3072"]["full"],
    }


def text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def axes(microseconds: int) -> list[str]:
    bottom = TOP + HEIGHT
    parts = [text(LEFT + WIDTH / 2, bottom + 38, "CPU time in microseconds")]
    parts.append(f'<g transform="rotate(-90)">{text(-TOP - HEIGHT / 2, 18, "bits")}</g>')
    for bits in range(0, 257, 32):
        y = bottom - HEIGHT * bits // 256
        parts.append(f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#e5e5e5"/>')
        parts.append(text(LEFT - 8, y + 4, bits, "end"))
    parts += [
        text(LEFT + WIDTH * t / microseconds, bottom + 18, t) for t in range(microseconds + 1)
    ]
    return parts


def plot(times: Table) -> str:
    """Confidence against time, as SVG."""
    microseconds = max(times[name]["full"] for name, *_ in CURVES) // 1000 + 1
    parts = axes(microseconds)
    for row, (name, label, final_bits, colour) in enumerate(CURVES):
        steps = [(int(bits), time) for bits, time in times[name].items() if bits.isdigit()]
        path = f"M{LEFT} {TOP + HEIGHT}"
        for bits, time in [*steps, (final_bits, times[name]["full"])]:
            x, y = LEFT + WIDTH * time // (1000 * microseconds), TOP + HEIGHT - HEIGHT * bits // 256
            path += f"H{x}V{y}"
        legend = TOP + 12 + 18 * row
        path += f"M{LEFT + 10} {legend}h20"
        parts.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>')
        parts.append(text(LEFT + 36, legend + 4, label, "start"))
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 325" width="640"',
            ' font-family="sans-serif" font-size="13">',
            '<rect width="640" height="325" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def show(times: Table, budgets: dict[int, Table]) -> None:
    print("microseconds; a number is a check to that many bits")
    for name, cases in times.items():
        print(f"  {name:18}", "  ".join(f"{case}: {ns / 1000:.1f}" for case, ns in cases.items()))
    for name, ratio in ratios(times).items():
        print(f"{name:20} {ratio:5.2f}x")
    for signers, receivers in budgets.items():
        print(f"{signers} signers, verify_budget = 20%")
        for name, counts in receivers.items():
            print(
                f"  {name:24} {counts['on_time'] / counts['received']:6.1%} on time,",
                f"{counts['delivered_provisional'] / counts['received']:6.1%} provisional,",
                f"{counts['cpu_percent']}% of a core",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="confidence against time")
    options = parser.parse_args()

    times = run("bench_schemes")
    budgets = {signers: run("bench_budget", str(signers)) for signers in SIGNER_COUNTS}
    if options.plot:
        options.plot.write_text(plot(times))
    if options.json:
        print(json.dumps({"ns": times, "ratios": ratios(times), "budget": budgets}))
    else:
        show(times, budgets)


if __name__ == "__main__":
    main()
