"""How fast is `panoheap trend`, and how often is it wrong?

usage: scripts/bench trend [speed [RUNS] | alarms | games [RUNS]]

  speed    exports RUNS runs (default: 10,000) of 50 systems, each as its own files, and times trend
  alarms   false alarms in made-up histories without a change, and how often a planted one is found
  games    false alarms among RUNS runs (default: 25) of real games, with trend asked after each
"""
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))
from series import BUILD, LEVEL, NOISES, Shift, add_runs, find_shifts, make  # noqa: E402

PANOHEAP = BUILD / "panoheap"
SYSTEMS, SEEDS = 50, 1000
GAMES: dict[str, dict[str, str]] = {
    "openttd": {"WORKLOAD_FRAMES": "100"}, "godot": {"WORKLOAD_FRAMES": "20"}, "minetest": {}}


def quietly(*command: object, **options: Any) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          check=False, **options)
    if done.returncode:
        sys.exit(done.stderr)
    return str(done.stdout)


def ask(history: Path) -> tuple[Any, float]:
    started = time.monotonic()
    answer = quietly(PANOHEAP, "trend", history, "--by", "commit", "--json",
                     env={**os.environ, "XDG_CACHE_HOME": str(history.parent)})
    seconds = time.monotonic() - started
    return json.loads(answer), seconds


def export(trace: Path, history: Path, commit: object) -> None:
    quietly(PANOHEAP, "export", trace, "--format=parquet", "-o", history,
            f"--label=commit={commit}")


def speed(folder: Path, runs: int = 10_000) -> None:
    trace, history, at = folder / "battle.pht", folder / "history", runs * 7 // 10
    quietly(PANOHEAP, "record", "-o", trace, "--", BUILD / "examples/battle/battle",
            "--naive", "--frames", 10)
    noises = list(NOISES)
    systems = {f"system{i}": make(noises[i % len(noises)], runs, i) for i in range(SYSTEMS - 1)}
    systems["planted"] = make("steady", runs, 0, lambda run: 0.05 * (run >= at))
    add_runs(history, trace, systems, jobs=len(os.sched_getaffinity(0)))
    answer, cold = ask(history)
    print(f"{len(answer['runs']):,} runs; planted at {at}, found:",
          *(f"{step['system']} at {step['label']}" for step in answer["steps"]))
    print(f"first call   {cold:5.2f} s")
    print(f"later calls  {statistics.median(ask(history)[1] for _ in range(3)):5.2f} s")
    started = time.monotonic()
    export(trace, history, "new")
    print(f"one export   {time.monotonic() - started:5.2f} s")
    print(f"next call    {ask(history)[1]:5.2f} s")


def share_found(noise: str, planted: Callable[[int], float],
                is_right: Callable[[Shift], bool]) -> str:
    found = find_shifts([make(noise, 200, seed, planted) for seed in range(SEEDS // 5)], SYSTEMS)
    return f"{sum(list(map(is_right, shifts)) == [True] for shifts in found) / len(found):.0%}"


def alarms() -> None:
    lengths = (5, 20, 200)
    print(f"Of {SEEDS} series without a change, those with a step (confirmed ones); and in 200 "
          f"runs of {LEVEL:,} bytes, how often a change is found as the only one.\n")
    print("| noise |", *(f"{runs} runs |" for runs in lengths),
          "5% at its run | in the range given | 5% in the last run | drift of 0.1% a run |")
    for noise in NOISES:
        cells = []
        for runs in lengths:
            found = find_shifts([make(noise, runs, seed) for seed in range(SEEDS)], SYSTEMS)
            sure = sum(any(shift.kind != "unconfirmed" for shift in shifts) for shifts in found)
            cells.append(f"{sum(map(bool, found))} ({sure})")
        cells += [
            share_found(noise, lambda run: 0.05 * (run >= 120), lambda shift: shift.first == 120),
            share_found(noise, lambda run: 0.05 * (run >= 120),
                        lambda shift: shift.earliest <= 120 <= shift.latest),
            share_found(noise, lambda run: 0.05 * (run == 199), lambda shift: shift.first == 199),
            share_found(noise, lambda run: 0.001 * max(run - 100, 0),
                        lambda shift: shift.kind == "drift" and abs(shift.first - 100) <= 25)]
        print(f"| {noise} |", *(f"{cell} |" for cell in cells), flush=True)


def games(folder: Path, runs: int = 25) -> None:
    for name, settings in GAMES.items():
        trace, history, alarmed = folder / "game.pht", folder / name, 0
        for run in range(runs):
            quietly(TESTS / "games/workload", name, PANOHEAP, "record", "-o", trace, "--",
                    env={**os.environ, **settings})
            export(trace, history, run)
            steps = ask(history)[0]["steps"]
            alarmed += bool(steps)
            for step in steps:
                print(f"  after run {run}: {step['system']} {step['delta_bytes']:+,} bytes")
        print(f"{name}: a step after {alarmed} of {runs} runs", flush=True)


def main(part: str = "", *counts: str) -> None:
    if part not in ("", "speed", "alarms", "games"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        if part in ("", "speed"):
            speed(Path(folder), *map(int, counts))
        if part in ("", "alarms"):
            alarms()
        if part in ("", "games"):
            games(Path(folder), *map(int, counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
