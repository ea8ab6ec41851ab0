"""The speed of whole commands that read all of a trace: median, and lowest to highest.

WORK is a trace, a game of tests/games, or a row as scale.py takes it.
"""
import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from overhead import PANOHEAP, ROOT, Command
from ranges import record

WORKS = {"analysis": ["openttd", "wesnoth", "godot", "1e8,1e7,1,1e3"],
         "report": ["love", "openttd", "wesnoth", "godot"]}


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def measure(command: Command) -> Cost:
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime)


def in_turn(commands: dict[str, Command], runs: int) -> dict[str, list[Cost]]:
    """Takes turns, so that a machine that slows down meanwhile slows all alike."""
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(runs)]
    return {name: [costs[name] for costs in rounds] for name in commands}


def spread(figures: Iterable[float], digits: int) -> str:
    ranked = sorted(figures)
    return (f"{statistics.median(ranked):.{digits}f} "
            f"({ranked[0]:.{digits}f}–{ranked[-1]:.{digits}f})")


def count_events(trace: Path, heap: str) -> int:
    summary = json.loads(subprocess.check_output([PANOHEAP, "summary", trace, "--json", heap],
                                                 stderr=subprocess.DEVNULL))
    if not summary["complete"]:
        sys.exit(f"{trace} is incomplete, so its speed means nothing")
    return int(summary["allocations"] + summary["frees"])


def analysis(work: str, trace: Path, arguments: argparse.Namespace) -> dict[str, str]:
    """Millions of events a second."""
    heap = f"--heap={arguments.heap}"
    Path("wide.ini").write_text("[total]\nmax_bytes = 100 GiB\n")
    commands: dict[str, Command] = {command: [PANOHEAP, command, trace, heap]
                                    for command in ("summary", "leaks", "peak")}
    commands["check"] = [PANOHEAP, "check", trace, heap, "--config", "wide.ini"]
    if work.isalpha() and not arguments.no_heaptrack:
        subprocess.run([ROOT / "tests/games/workload", work, "heaptrack", "-o", "heaptrack"],
                       capture_output=True, check=True)
        commands["heaptrack_print"] = ["heaptrack_print", next(Path().glob("heaptrack.*"))]
    millions = count_events(trace, heap) / 1e6
    return {"events": f"{millions:.1f} M"} | {
        name: spread((millions / cost.wall_s for cost in costs), 0)
        for name, costs in in_turn(commands, arguments.runs).items()}


def report(_: str, trace: Path, arguments: argparse.Namespace) -> dict[str, str]:
    """Seconds. With --json nothing is drawn."""
    costs = in_turn({"page": [PANOHEAP, "report", trace],
                     "figures": [PANOHEAP, "report", trace, "--json"]}, arguments.runs)
    return {"events": f"{count_events(trace, '--heap=malloc') / 1e6:.1f} M",
            "wall": spread((cost.wall_s for cost in costs["page"]), 1),
            "CPU": spread((cost.cpu_s for cost in costs["page"]), 1),
            "wall with `--json`": spread((cost.wall_s for cost in costs["figures"]), 2),
            "page": f"{Path('panorama.html').stat().st_size / 1e6:.1f} MB"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("table", choices=WORKS)
    parser.add_argument("works", nargs="*", metavar="WORK")
    parser.add_argument("--runs", type=int, default=11, choices=range(1, 100), metavar="N")
    parser.add_argument("--heap", default="malloc", metavar="NAME")
    parser.add_argument("--no-heaptrack", action="store_true")
    arguments = parser.parse_intermixed_args()
    start = Path.cwd()
    for index, work in enumerate(arguments.works or WORKS[arguments.table]):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            trace = start / work if work.endswith(".pht") else Path(scratch, "game.pht")
            if not work.endswith(".pht"):
                record(work, trace)
            table = analysis if arguments.table == "analysis" else report
            row = {"work": work} | table(work, trace, arguments)
            if not index:
                print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
            print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
