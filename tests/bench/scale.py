"""Time and memory of recording and analysis as a trace grows.

Arguments are rows, each EVENTS,LIVE_BLOCKS,STACK_BITS,FRAMES as scale.c takes them.
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead import BUILD, PANOHEAP, Command

ROWS = ["1e8,1e3,1,1e3", "1e8,1e7,1,1e3", "1e8,1e7,20,1e6", "1e9,1e7,20,1e6"]


def measure(command: Command) -> str:
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"failed: {command}")
    return f"{time.monotonic() - start:.1f} s, {usage.ru_maxrss >> 10:,} MiB"


def print_row(row: str, trace: Path) -> None:
    events, live, stack_bits, frames = numbers = [int(float(part)) for part in row.split(",")]
    start = time.monotonic()
    collector_kib = int(subprocess.check_output([str(word) for word in (
        PANOHEAP, "record", "-q", "-o", trace, "--", BUILD / "tests/bench/scale", *numbers)]))
    cells = [f"{events:,}", f"{live:,}", f"{min(live, 1 << stack_bits):,}", f"{frames:,}",
             f"{time.monotonic() - start:.1f} s, {collector_kib >> 10:,} MiB",
             measure([PANOHEAP, "leaks", trace]),
             measure([PANOHEAP, "peak", trace, "--from", str(frames - frames // 100)])]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    print("| events | live blocks | stacks | frames | record | leaks | peak of the last 1% |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for row in sys.argv[1:] or ROWS:
            print_row(row, Path(scratch, "scale.pht"))


if __name__ == "__main__":
    main()
