"""Times naming random addresses of real files, beside llvm-symbolizer. CPU time, best of five."""
import random
import re
import resource
import subprocess
import sys
from pathlib import Path

from overhead import BUILD, Command

FILES = ["/usr/games/wesnoth-1.16", "/usr/bin/godot3-server", "/usr/games/openttd",
         "/lib/x86_64-linux-gnu/libc.so.6"]
ADDRESSES = 20000


def cpu_ms(command: Command, addresses: list[int]) -> str:
    times = []
    for _ in range(5):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, input="".join(f"{address:#x}\n" for address in addresses),
                       stdout=subprocess.DEVNULL, text=True, check=True)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return f"{min(times) * 1e3:.0f} ms"


def main() -> None:
    print(f"\n| file | 1 address | {ADDRESSES:,} addresses | llvm-symbolizer, {ADDRESSES:,} |")
    print("|---|---|---|---|")
    for file in sys.argv[1:] or FILES:
        sections = subprocess.run(["size", "-A", file], capture_output=True, text=True, check=True)
        size, start = map(int, re.findall(r"^\.text +(\d+) +(\d+)", sections.stdout, re.M)[0])
        addresses = random.Random(1).choices(range(start, start + size), k=ADDRESSES)
        ours: Command = [BUILD / "tests/unit/symbols/name_offsets", file, ""]
        print("|", Path(file).name, "|", cpu_ms(ours, addresses[:1]), "|", cpu_ms(ours, addresses),
              "|", cpu_ms(["llvm-symbolizer", f"--obj={file}"], addresses), "|", flush=True)


if __name__ == "__main__":
    main()
