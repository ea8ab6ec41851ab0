"""usage: scripts/bench attach [GAME...]

For how long `record --pid` holds a game up, and how fast the game is afterwards.
"""
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PANOHEAP_BUILD", ROOT / "build"))
ROUNDS = 9
UNITS_MS = {"µs": 1e-3, "us": 1e-3, "ms": 1, "s": 1e3}


def attach(pid: int, folder: str) -> float:
    """Returns the milliseconds of the longest step."""
    said = subprocess.run([BUILD / "panoheap", "record", "--pid", str(pid), "--duration", "20ms",
                           "-o", f"{folder}/late.pht"], check=True, capture_output=True,
                          text=True).stderr
    found = re.search(r"for at most ([\d.]+) (\S+)", said)
    assert found, said
    return float(found[1]) * UNITS_MS[found[2]]


def row(name: str, borrowed_ms: list[float], rest: str) -> None:
    print(f"| {name} | {borrowed_ms[0]:.1f} ms | {statistics.median(borrowed_ms[1:]):.1f} ms "
          f"| {rest} |")


def measure_loop(folder: str) -> None:
    with subprocess.Popen([BUILD / "tests/bench/pairs"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as game:
        def ask() -> float:
            assert game.stdin and game.stdout
            time.sleep(0.05)
            game.stdin.write(b"\n")
            return float(game.stdout.readline())

        before_ns = ask()
        borrowed_ms = [attach(game.pid, folder) for _ in range(ROUNDS)]
        ask()
        row("a loop of malloc and free", borrowed_ms, f"{before_ns:.1f} ns, {ask():.1f} ns")


def measure_game(name: str, folder: str) -> None:
    with subprocess.Popen([ROOT / "tests/games/workload", name, "sh", "-c", 'echo $$; exec "$@"',
                           "sh"], env={**os.environ, "WORKLOAD_FRAMES": "1000000"},
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as workload:
        assert workload.stdout
        pid = int(workload.stdout.readline())
        try:
            time.sleep(3)
            row(name, [attach(pid, folder) for _ in range(ROUNDS)], "")
        finally:
            os.kill(pid, signal.SIGKILL)


def main() -> None:
    print("| game | first round | later rounds | malloc and free: before, after |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        measure_loop(folder)
        for name in sys.argv[1:] or ["openttd", "godot", "love"]:
            measure_game(name, folder)


if __name__ == "__main__":
    main()
