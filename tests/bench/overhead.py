"""Measures what recording costs, natively and under each profiler in turn, on the same work.

Times are medians of whole commands, so they include collecting, naming and compressing. "share" is
the time that panoheap adds, over the time that heaptrack adds. Results are Markdown tables.
"""
import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PANOHEAP_BUILD", ROOT / "build")).resolve()
PANOHEAP = BUILD / "panoheap"
TRACE = "game.pht"

Command = Sequence[str | Path]
Row = dict[str, str]

# Each writes to the current folder.
PROFILERS: dict[str, Command] = {
    "native": [],
    "floor": ["env", f"LD_PRELOAD={BUILD}/tests/bench/floor.so"],
    "panoheap": [PANOHEAP, "record", "-o", TRACE, "--"],
    "again": ["env", "XDG_CACHE_HOME={here}", PANOHEAP, "record", "-o", TRACE, "--"],
    "time-all": ["env", "XDG_CACHE_HOME={here}", PANOHEAP, "record", "--time-all", "-o", "all.pht",
                 "--"],
    "no-gpu": [PANOHEAP, "record", "--heaps", "lua", "-o", TRACE, "--"],
    "guard": [PANOHEAP, "record", "--guard", "-o", TRACE, "--"],
    "guard-malloc": [PANOHEAP, "record", "--guard", "--malloc", "-o", TRACE, "--"],
    "guard-64KiB": [PANOHEAP, "record", "--guard-quarantine", "64KiB", "-o", TRACE, "--"],
    "pages": [PANOHEAP, "record", "--guard=pages", "-o", TRACE, "--"],
    "heaptrack": ["heaptrack", "-o", "heaptrack"],
    "gperftools": ["env", "LD_PRELOAD=libtcmalloc.so.4", "HEAPPROFILE=./gperftools"],
    "massif": ["valgrind", "--tool=massif", "--massif-out-file=massif.out"],
}


@dataclass(frozen=True)
class Work:
    """A workload of tests/games, or else a program with its arguments."""
    game: str = ""
    program: Command = ()
    env: dict[str, str] = field(default_factory=dict)
    status: int = 0

    def under(self, profiler: str) -> Command:
        launcher: Command = [ROOT / "tests/games/workload", self.game] if self.game else []
        prefix = [str(word).replace("{here}", os.getcwd()) for word in PROFILERS[profiler]]
        return [*launcher, *prefix, *self.program]


WORK = {
    "openttd": Work("openttd"),
    "wesnoth": Work("wesnoth"),
    "godot": Work("godot"),
    "godot4": Work("godot", env={"WORKLOAD_THREADS": "4"}),
    "churn1": Work(program=[BUILD / "tests/bench/churn", "4000000", "1"]),
    "churn2": Work(program=[BUILD / "tests/bench/churn", "4000000", "2"]),
    "love": Work("love"),
    "doom": Work("doom", status=255),
    "vkcube": Work("vkcube"),
    "godot-gl": Work("godot-gl", env={"WORKLOAD_FRAMES": "100"}),
    "gl-buffer": Work(program=["./gpu_calls", "buffer", "200000"]),
    "gl-texture": Work(program=["./gpu_calls", "texture", "200000"]),
    "godot-short": Work("godot", env={"WORKLOAD_FRAMES": "10"}),
}
GUARDS = ["guard", "guard-malloc", "guard-64KiB"]
GAMES = ["openttd", "wesnoth", "godot"]
GPU_WORK = ["vkcube", "godot-gl", "gl-buffer", "gl-texture"]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


class Bench:
    def __init__(self, runs: int, heaptrack: bool) -> None:
        self.runs = runs
        self.profilers = ["native", "panoheap"] + (["heaptrack"] if heaptrack else [])
        self.samples: dict[str, list[Cost]] = {}

    def time(self, label: str, command: Command, work: Work = Work(), **env: str) -> Cost:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                              env={**os.environ, **work.env, **env}, text=True, errors="replace")
        wall_s, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode != work.status:
            sys.exit(f"{done.stderr[-1000:]}\n{label} ended with status {done.returncode}")
        cost = Cost(wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        self.samples.setdefault(label, []).append(cost)
        return cost

    def in_turn(self, name: str, commands: dict[str, Command],
                work: Work = Work()) -> dict[str, Cost]:
        """Takes turns, so that a machine that slows down meanwhile slows all alike."""
        costs: dict[str, list[Cost]] = {key: [] for key in commands}
        for _ in range(self.runs):
            for key, command in commands.items():
                costs[key].append(self.time(f"{name} {key}", command, work))
        return {key: Cost(statistics.median(run.wall_s for run in runs),
                          statistics.median(run.cpu_s for run in runs))
                for key, runs in costs.items()}

    def record(self, name: str, profilers: list[str]) -> dict[str, Cost]:
        work = WORK[name]
        return self.in_turn(name, {tool: work.under(tool) for tool in profilers}, work)

    def rounds(self, name: str, profiler: str) -> list[float]:
        return [cost.wall_s for cost in self.samples[f"{name} {profiler}"][-self.runs:]]

    def spread(self, name: str, profiler: str) -> str:
        """Of the wall time against that of the native run in the same round."""
        return middle_half([ours / native for native, ours in
                            zip(self.rounds(name, "native"), self.rounds(name, profiler))])


def middle_half(values: list[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[len(ordered) // 4]:.2f}–{ordered[-1 - len(ordered) // 4]:.2f}"


def analyse(*arguments: str, trace: str = TRACE) -> Any:
    return json.loads(subprocess.run([PANOHEAP, *arguments, trace, "--json"], check=True,
                                     capture_output=True).stdout)


def ask(command: str, *keys: str) -> int:
    """The sum of some figures of the last trace."""
    answer = analyse(command)
    if command == "summary" and (answer["lost_events"] or not answer["complete"]):
        sys.exit("the trace is incomplete, so its cost means nothing")
    return sum(int(answer[key]) for key in keys)


def slowdowns(costs: dict[str, Cost]) -> Row:
    native = costs["native"]
    return {"native": f"{native.wall_s:.2f} s"} | {
        f"{tool} wall, CPU": f"{cost.wall_s / native.wall_s:.2f}×, {cost.cpu_s / native.cpu_s:.2f}×"
        for tool, cost in costs.items() if tool != "native"}


def share(native: float, ours: float, theirs: float) -> float:
    return (ours - native) / (theirs - native) if theirs > native else float("nan")


def recording(bench: Bench, name: str) -> list[Row]:
    costs = bench.record(name, ["native", "floor", *bench.profilers[1:]])
    row = {"work": name} | slowdowns(costs) | {"its middle half": bench.spread(name, "panoheap")}
    if "heaptrack" in costs:
        row["share of wall, CPU"] = ", ".join(
            f"{share(*times):.3f}" for times in zip(*(costs[tool] for tool in bench.profilers)))
        rounds = zip(*(bench.rounds(name, tool) for tool in bench.profilers))
        row["middle half of wall"] = middle_half([share(*times) for times in rounds])
    events = ask("summary", "allocations", "frees")
    return [row | {"events": f"{events:,}",
                   "bytes per event": f"{Path(TRACE).stat().st_size / events:.2f}"}]


def cached(bench: Bench, name: str) -> list[Row]:
    """A later run, whose guesses are in the cache; and the same with every call timed."""
    bench.time(f"{name} first", WORK[name].under("again"), WORK[name])
    row = {"work": name} | slowdowns(bench.record(name, ["native", "again", "time-all"]))
    row["middle halves"] = f"{bench.spread(name, 'again')}, {bench.spread(name, 'time-all')}"
    both = [analyse("spikes", trace=trace)["latency"] for trace in (TRACE, "all.pht")]
    return [row | {key: ", ".join(f"{latency[key]:,}" for latency in both)
                   for key in ("total_ns", "p50_ns", "p99_ns", "p9999_ns")}]


def crowd(bench: Bench, _name: str) -> list[Row]:
    """The same 40 million calls on 4 threads and on 1,000, which are all busy at once."""
    pairs = 20_000_000
    runs: dict[tuple[int, str], list[list[int]]] = {}
    for _, threads, tool in product(range(bench.runs), (4, 1000), ("native", "panoheap")):
        command = [*PROFILERS[tool], BUILD / "tests/bench/crowd", str(pairs), str(threads)]
        figures = subprocess.run(command, check=True, capture_output=True).stdout.split()
        runs.setdefault((threads, tool), []).append([int(figure) for figure in figures])
    assert ask("summary", "allocations") >= pairs
    rows = []
    for (threads, tool), all_figures in runs.items():
        call_ns = [wall_ns / (2 * pairs) for wall_ns, _ in all_figures]
        rss_mib = statistics.median(kib for _, kib in all_figures) / 1024
        rows.append({"threads": f"{threads:,}", "under": tool,
                     "ns a call": f"{statistics.median(call_ns):.1f}",
                     "middle half": middle_half(call_ns), "peak RSS": f"{rss_mib:.0f} MiB"})
    return rows


def guards(bench: Bench, name: str, variants: Sequence[str] = GUARDS) -> list[Row]:
    costs = bench.record(name, ["native", *variants])
    spreads = ", ".join(bench.spread(name, variant) for variant in variants)
    return [{"work": name} | slowdowns(costs) |
            {"middle half": spreads, "faults": str(ask("faults", "fault_count"))}]


def guard_pages(bench: Bench, name: str) -> list[Row]:
    return guards(bench, name, ["pages"])


def hooks(bench: Bench, name: str) -> list[Row]:
    """The same churn on malloc and on a pool that is hooked."""
    Path("pool.ini").write_text("[heap pool]\nalloc = pool_alloc(size)\nfree = pool_free(ptr)\n")
    program = WORK[name].program
    pooled = [f"{program[0]}-pool", *program[1:]]
    costs = bench.in_turn(name, {
        "malloc": program, "recorded": WORK[name].under("panoheap"), "pool": pooled,
        "hooked": [PANOHEAP, "record", "--config", "pool.ini", "-o", TRACE, "--", *pooled]})
    calls = 2 * int(str(program[1])) * int(str(program[2]))
    row = {"work": name}
    for native, recorded in ("malloc", "recorded"), ("pool", "hooked"):
        row[f"added to a call of {native}: wall, CPU"] = ", ".join(
            f"{(after - before) / calls * 1e9:.0f} ns"
            for before, after in zip(costs[native], costs[recorded]))
    return [row]


def gpu(bench: Bench, name: str) -> list[Row]:
    """Recording with the heap gpu, over recording without it."""
    if name.startswith("gl-"):
        subprocess.run(["gcc", "-O2", f"-I{ROOT}/src/include", f"-I{ROOT}/tests/programs", "-o",
                        "gpu_calls", ROOT / "tests/bench/gpu_calls.c", "-lGL", "-lEGL"], check=True)
    work = WORK[name]
    costs = bench.in_turn(name, {tool: work.under(tool) for tool in ("no-gpu", "panoheap")}, work)
    heaps = analyse("summary")["heaps"]
    calls = sum(heap["allocations"] for heap in heaps if heap["name"] == "gpu")
    pairs = list(zip(costs["no-gpu"], costs["panoheap"]))
    added = ", ".join(f"{(after - before) / calls * 1e6:.2f} µs" if name.startswith("gl-") else
                      f"{after / before - 1:+.1%}" for before, after in pairs)
    return [{"work": name, "GPU allocations": f"{calls:,}",
             "recorded without": f"{costs['no-gpu'].wall_s:.2f} s", "added wall, CPU": added}]


def rivals(bench: Bench, name: str) -> list[Row]:
    costs = bench.record(name, [*bench.profilers, "gperftools", "massif"])
    return [{"work": name} | slowdowns(costs)]


def waits_ms() -> tuple[float, float]:
    """All that the last game waited for the collector, and the part after its first half second."""
    slices = analyse("frames", "--frames", "time:500ms", "--top", "all")["frames"]
    return ask("summary", "wait_ns") / 1e6, sum(row["wait_ns"] for row in slices[1:]) / 1e6


def hitches(bench: Bench, name: str) -> list[Row]:
    """The game times its own frames, so that every profiler is judged by the same clock."""
    figures: dict[str, list[tuple[float, ...]]] = {tool: [] for tool in bench.profilers}
    times = Path("times").resolve()
    for _ in range(bench.runs):
        for tool, runs in figures.items():
            bench.time(f"{name} {tool} timed", WORK[name].under(tool), WORK[name],
                       WORKLOAD_TIMES=str(times))
            frames = sorted(int(line) / 1e3 for line in times.read_text().split())
            times.unlink()
            runs.append((frames[len(frames) // 2], frames[len(frames) * 99 // 100], frames[-1],
                         *(waits_ms() if tool == "panoheap" else ())))
    rows = []
    for tool, runs in figures.items():
        cells = (f"{statistics.median(run):.2f} ms" for run in zip(*runs))
        titles = ["median frame", "p99", "worst", "waiting for the collector", "of it after 0.5 s"]
        rows.append({"work": name, "under": tool} | dict(zip_longest(titles, cells, fillvalue="")))
    return rows


TABLES: dict[str, tuple[Callable[[Bench, str], list[Row]], list[str]]] = {
    "record": (recording, [name for name in WORK if name not in ("godot-short", *GPU_WORK[1:])]),
    "gpu": (gpu, GPU_WORK),
    "cached": (cached, GAMES),
    "crowd": (crowd, ["churn1"]),
    "guard": (guards, GAMES),
    "pages": (guard_pages, GAMES),
    "hooks": (hooks, ["churn1", "churn2"]),
    "rivals": (rivals, ["godot-short"]),
    "hitches": (hitches, ["godot", "love"]),
}


def select(word: str) -> tuple[str, list[str]]:
    table, _, names = ("record", "", word) if word in WORK else word.partition(":")
    if table not in TABLES:
        raise argparse.ArgumentTypeError(f"'{table}' is none of {', '.join([*TABLES, *WORK])}")
    chosen = names.split(",") if names else TABLES[table][1]
    for name in chosen:
        if name not in WORK:
            raise argparse.ArgumentTypeError(f"'{name}' is none of {', '.join(WORK)}")
        if table == "hooks" and not name.startswith("churn"):
            raise argparse.ArgumentTypeError(f"{name} has no pool to hook; churn1 and churn2 do")
        if (table == "gpu" and name not in ("love", *GPU_WORK)) or \
                (table != "gpu" and name.startswith("gl-")):
            raise argparse.ArgumentTypeError(f"the table gpu takes {', '.join(GPU_WORK)} and love")
        if table == "hitches" and WORK[name].game not in ("godot", "love"):
            raise argparse.ArgumentTypeError(f"{name} does not time its frames; godot and love do")
    return table, chosen


def print_table(bench: Bench, table: str, names: list[str]) -> None:
    print(f"\n{table}, median of {bench.runs}\n", flush=True)
    headed = False
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for row in TABLES[table][0](bench, name):
                if not headed:
                    print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
                headed = True
                print("|", " | ".join(row.values()), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("tables", nargs="*", type=select, metavar="TABLE[:WORK,...]",
                        default=[select(table) for table in TABLES])
    parser.add_argument("--runs", type=int, default=11, choices=range(1, 100), metavar="N")
    parser.add_argument("--no-heaptrack", action="store_true")
    parser.add_argument("--raw", type=argparse.FileType("w"), metavar="FILE")
    arguments = parser.parse_args()
    bench = Bench(arguments.runs, not arguments.no_heaptrack)
    for table, names in arguments.tables:
        print_table(bench, table, names)
    if arguments.raw:
        json.dump({label: [cost._asdict() for cost in costs]
                   for label, costs in bench.samples.items()}, arguments.raw, indent=1)


if __name__ == "__main__":
    main()
