"""Measures what `record --sample` costs: in time on the headless games, and over an hour of love.

Times are of whole commands, natively and sampled in turn: a first run, which infers names, and
another with the names cached. The hour is worked out from the frames after the 600th, when love
has loaded all that it keeps.
"""
import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from overhead import PANOHEAP, ROOT, TRACE, WORK, Bench, Row, analyse

SAMPLED = [str(PANOHEAP), "record", "--sample", "-o", TRACE, "--"]
WORKLOAD = str(ROOT / "tests/games/workload")
GAMES = ["openttd", "wesnoth", "godot"]
RATES = {"love": "60", "love-uncapped": ""}
LOADING_FRAMES = 600


def slowdown(name: str, runs: int) -> Row:
    bench = Bench(runs, heaptrack=False)
    commands = {"native": [WORKLOAD, name], "first": [WORKLOAD, name, *SAMPLED],
                "again": [WORKLOAD, name, "env", f"XDG_CACHE_HOME={Path.cwd()}", *SAMPLED]}
    costs = bench.in_turn(name, dict(commands), WORK[name])
    native = costs.pop("native")
    summary = analyse("summary")
    return {"work": name, "native": f"{native.wall_s:.2f} s",
            **{f"{key}: wall, CPU": f"{cost.wall_s / native.wall_s:.2f}×, "
                                    f"{cost.cpu_s / native.cpu_s:.2f}×"
               for key, cost in costs.items()},
            "trace": f"{Path(TRACE).stat().st_size / 1e3:,.0f} kB",
            "peak": f"{summary['peak_bytes'] / 2**20:.1f} ± "
                    f"{summary['error_bytes'] / 2**20:.1f} MiB"}


def collector_of(pid: int) -> int | None:
    """The process named panoheap among the descendants."""
    if Path(f"/proc/{pid}/comm").read_text() == "panoheap\n":
        return pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next(filter(None, (collector_of(int(child)) for child in children)), None)


def usage_of(pid: int) -> tuple[float, int]:
    """Seconds of CPU time, and resident bytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return ((int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
            int(fields[21]) * os.sysconf("SC_PAGESIZE"))


def frames_so_far() -> int:
    try:
        answer = analyse("summary")
    except subprocess.CalledProcessError:
        return 0
    return int(answer["frames"]) if answer["frame_source"] == "present" else 0


def hour(name: str, seconds: int) -> Row:
    """Looks at the growing trace and at the collector twice, then ends the game."""
    env = {**os.environ, "WORKLOAD_FPS": RATES[name], "WORKLOAD_FRAMES": "1000000000",
           "WORKLOAD_TIMEOUT": str(seconds + 300)}
    looks = []
    with subprocess.Popen([WORKLOAD, "love", *SAMPLED], env=env, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as game:
        try:
            while frames_so_far() < LOADING_FRAMES and game.poll() is None:
                time.sleep(1)
            collector = collector_of(game.pid)
            assert collector, "love did not run"
            for pause in (seconds, 0):
                size = Path(TRACE).stat().st_size
                while Path(TRACE).stat().st_size == size:  # the trace is written in steps
                    time.sleep(0.02)
                looks.append((time.monotonic(), Path(TRACE).stat().st_size, *usage_of(collector),
                              frames_so_far()))
                time.sleep(pause)
        finally:
            game.terminate()
    wall_s, size, cpu_s, rss, frames = (after - before for before, after in zip(*looks))
    return {"work": name, "frames a second": f"{frames / wall_s:.0f}",
            "trace a frame": f"{size / frames:.1f} B",
            "trace an hour": f"{size / wall_s * 3600 / 1e6:.1f} MB",
            "collector's CPU": f"{cpu_s / wall_s:.1%}",
            "its RSS, and growth": f"{looks[1][3] / 2**20:.1f} MiB, {rss / 2**10:+.0f} KiB"}


def print_table(rows: list[Row]) -> None:
    if rows:
        print("\n|", " | ".join(rows[0]), "|\n" + "|---" * len(rows[0]) + "|")
    for row in rows:
        print("|", " | ".join(row.values()), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench sample", description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join([*GAMES, *RATES])}")
    parser.add_argument("--runs", type=int, default=5, help="of each game (default: 5)")
    parser.add_argument("--seconds", type=int, default=30, help="of love (default: 30)")
    arguments = parser.parse_args()
    names = arguments.work or [*GAMES, *RATES]
    for name in set(names) - {*GAMES, *RATES}:
        parser.error(f"there is no work '{name}'")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print_table([slowdown(name, arguments.runs) for name in names if name in GAMES])
        for name in (name for name in names if name in RATES):
            Path(TRACE).unlink(missing_ok=True)
            print_table([hour(name, arguments.seconds)])


if __name__ == "__main__":
    main()
