#!/usr/bin/python3
"""What signatures cost at each depth of checking, and what a CPU budget then delivers."""

import argparse
import json
import subprocess
from pathlib import Path

from common import BUILD, build, save_plot

Table = dict[str, dict[str, int]]

SIGNER_COUNTS = (8, 16, 24, 32)

# The plot: each curve's name in the results, label, and bits when finished.
CURVES = (
    ("uov", "UOV", 256),
    ("effs-2048x4", "eFFS, 2048 bits, 4 levels", 128),
    ("effs-3072x2", "eFFS, 3072 bits, 2 levels", 128),
    ("effs-3072", "eFFS, 3072 bits, 1 level", 128),
)


def run(driver: str, *arguments: str) -> Table:
    program = BUILD / "tests/bench" / driver
    build(program)
    table: Table = json.loads(subprocess.check_output([str(program), *arguments]))
    return table


def ratios(times: Table) -> dict[str, float]:
    uov, ed25519 = times["uov"], times["ed25519"]["full"]
    return {
        "uov full / 32 rows": uov["full"] / uov["128"],
        "uov full / 16 rows": uov["full"] / uov["64"],
        "ed25519 / uov full": ed25519 / uov["full"],
        "ed25519 / effs-3072": ed25519 / times["effs-3072"]["full"],
    }


def plot(times: Table, file: Path) -> None:
    from matplotlib.figure import Figure  # only plots need it

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    panel = figure.subplots()
    for name, label, final_bits in CURVES:
        steps = [(time, int(bits)) for bits, time in times[name].items() if bits.isdigit()]
        points = [(0, 0), *steps, (times[name]["full"], final_bits)]
        microseconds, bits = [time / 1000 for time, _ in points], [bits for _, bits in points]
        panel.step(microseconds, bits, "o-", where="post", markevery=[-1], label=label)
    panel.set(xlabel="CPU time in microseconds", ylabel="bits", yticks=range(0, 257, 32))
    panel.legend(frameon=False, fontsize="small")
    save_plot(figure, file)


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
        plot(times, options.plot)
    if options.json:
        print(json.dumps({"ns": times, "ratios": ratios(times), "budget": budgets}))
    else:
        show(times, budgets)


if __name__ == "__main__":
    main()
