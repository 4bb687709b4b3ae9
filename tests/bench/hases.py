#!/usr/bin/python3
"""Measures HASES against Ed25519, and a real oracle process on a Unix socket.

All times are CPU time, the oracle's with its system calls. Cases take turns; medians are reported.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from common import BUILD, CASTSIGN, build

DRIVER = BUILD / "tests/bench/bench_hases"
ROUNDS = 10

# scheme, epoch, devices, queries a round
CASES = {
    "pq-hases, 10 devices": ("pq-hases", 0, 10, 100_000),
    "pq-hases, 1,000,000 devices": ("pq-hases", 0, 1_000_000, 100_000),
    "pq-hases, last epoch": ("pq-hases", 2**40 - 1, 10, 100_000),
    "la-hases": ("la-hases", 0, 10, 3000),
    "hy-hases": ("hy-hases", 0, 10, 3000),
}

Table = dict[str, dict[str, float]]


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure_schemes(folder: Path) -> Table:
    rounds = defaultdict(list)
    for line in run(DRIVER, "schemes", folder).splitlines():
        scheme, sign, verify = line.split()
        rounds[scheme].append((float(sign), float(verify)))
    return {
        scheme: {
            "sign_us": median(sign for sign, _ in times) / 1000,
            "verify_us": median(verify for _, verify in times) / 1000,
            "sign_vs_ed25519": median(
                theirs[0] / ours[0] for ours, theirs in zip(times, rounds["ed25519"], strict=True)
            ),
        }
        for scheme, times in rounds.items()
    }


def cpu_nanoseconds(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def private_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def measure_oracle(folder: Path) -> Table:
    """Each case has an oracle of its own, so that its memory is its own too."""
    run(CASTSIGN, "fleet", "init", folder / "fleet")
    oracles = {}
    times = defaultdict(list)
    try:
        for index, name in enumerate(CASES):
            socket = folder / f"socket{index}"
            options = ["--master", f"{folder}/fleet.master", "--listen", str(socket)]
            command = [str(CASTSIGN), "oracle", "serve", *options]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            oracles[name] = process, socket
            assert process.stderr and any("listening" in line for line in process.stderr)
        for turn in range(ROUNDS):
            for name, (scheme, epoch, devices, count) in CASES.items():
                process, socket = oracles[name]
                start = cpu_nanoseconds(process.pid)
                run(DRIVER, "load", socket, scheme, epoch, devices, turn * count, count)
                times[name].append((cpu_nanoseconds(process.pid) - start) / count)
        return {
            name: {
                "query_us": median(times[name]) / 1000,
                "queries_per_second": 1e9 / median(times[name]),
                "private_kib": private_kib(process.pid),
            }
            for name, (process, _) in oracles.items()
        }
    finally:
        for process, _ in oracles.values():
            process.terminate()
            process.communicate()


def show(title: str, table: Table) -> None:
    print(f"{title:28}" + "".join(f"{column:>20}" for column in next(iter(table.values()))))
    for name, row in table.items():
        print(f"{name:28}" + "".join(f"{value:20,.2f}" for value in row.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    build(CASTSIGN, DRIVER)
    with tempfile.TemporaryDirectory(prefix="castsign-") as folder:
        results = {"schemes": measure_schemes(Path(folder)), "oracle": measure_oracle(Path(folder))}
    if arguments.json:
        print(json.dumps(results, indent=2))
    else:
        for title, table in results.items():
            show(title, table)


if __name__ == "__main__":
    main()
