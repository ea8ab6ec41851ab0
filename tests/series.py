"""Made-up histories of one system, and what trend's detector finds in them."""
import os
import random
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ.get("PANOHEAP_BUILD", Path(__file__).resolve().parents[1] / "build"))
DUCKDB = BUILD / "panoheap-duckdb/lib/libduckdb.so"
LEVEL = 10_000_000

# What is added to a run, as a share of the level.
NOISES: dict[str, Callable[[random.Random], float]] = {
    "constant": lambda dice: 0,
    "steady": lambda dice: dice.gauss(0, 0.003),
    "noisy": lambda dice: dice.gauss(0, 0.03),
    "bimodal": lambda dice: dice.gauss(0, 0.003) + 0.2 * (dice.random() < 0.4),
    "rare mode": lambda dice: 0.3 * (dice.random() < 0.05),
    "heavy tail": lambda dice: 0.01 * dice.paretovariate(1.5),
}


class Shift(NamedTuple):
    kind: str
    first: int
    last: int
    earliest: int
    latest: int
    delta: int


def make(noise: str, runs: int, seed: object,
         planted: Callable[[int], float] = lambda run: 0) -> list[int]:
    dice = random.Random(f"{noise} {runs} {seed}")
    return [int(LEVEL * (1 + NOISES[noise](dice) + planted(run))) for run in range(runs)]


def find_shifts(series: Sequence[Sequence[int]], peers: int = 1) -> list[list[Shift]]:
    lines = "".join(f"{peers} {' '.join(map(str, values))}\n" for values in series)
    answer = subprocess.run([BUILD / "tests/unit/history/find_shifts"], input=lines, text=True,
                            capture_output=True, check=True).stdout
    return [[Shift(kind, *map(int, numbers))
             for kind, *numbers in (word.split(",") for word in line.split())]
            for line in answer.splitlines()]


def library_variables() -> dict[str, str]:
    """For the test programs, which do not lie beside the build's DuckDB."""
    return {**({"PANOHEAP_DUCKDB": str(DUCKDB)} if DUCKDB.exists() else {}), **os.environ}


def add_runs(history: Path, trace: Path, systems: Mapping[str, Sequence[int]],
             first: int = 0, jobs: int = 1) -> None:
    """Exports the trace once for each run of the series, with the labels commit=0 and so on."""
    lines = [f"{run} {' '.join(f'{name}={peak}' for name, peak in zip(systems, peaks))}\n"
             for run, peaks in enumerate(zip(*systems.values()), first)]

    def add(job: int) -> None:
        subprocess.run([BUILD / "tests/unit/history/add_runs", history, trace], check=True,
                       input="".join(lines[job::jobs]), text=True, env=library_variables())

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(add, range(jobs)))
