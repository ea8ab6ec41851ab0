"""Games that forbid themselves most system calls, and a processor that lacks an instruction."""
import re
import shutil
from pathlib import Path

import pytest

from harness import PANOHEAP, PRELOAD, ROOT, Trace, build, record, run
from puppet import Puppet

NUMBERS = dict(re.findall(r"#define __NR_(\w+) (\d+)",
                          run("gcc", "-E", "-dM", "-include", "asm/unistd.h", "-xc", "-").stdout))

# What glibc calls only now and then, so that one run under strace may not show it.
SOMETIMES = {"futex", "brk", "munmap", "mprotect", "rt_sigreturn", "restart_syscall"}


def documented(row):
    """The system calls in a row of the table in the docs."""
    line, = [line for line in (ROOT / "docs/limits.md").read_text().splitlines()
             if line.startswith(f"| {row} |")]
    calls = set(re.findall(r"`(\w+)`", line.split("|")[2]))
    assert calls and calls <= NUMBERS.keys()
    return calls


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandboxed")
    build("cases/new_namespace.plugin.cpp", folder, "-shared", "-fPIC", name="plugin.so")
    return build("record/sandboxed.c", folder)


@pytest.fixture(scope="module")
def native(game):
    """The calls that the game makes by itself, after its filter."""
    log = run("strace", "-f", game, "none", 12, cwd=game.parent).stderr
    after = log.split("PR_SET_NO_NEW_PRIVS")[1]
    return set(re.findall(r"^(?:\[pid +\d+\] )?(\w+)\(", after, re.M)) | SOMETIMES


def play(game, folder, how, threads, allowed, flags=(), before=()):
    command = (*before, game, how, threads, *(NUMBERS[name] for name in allowed))
    run(*command, cwd=game.parent)
    trace = record(folder, *command, flags=flags, cwd=game.parent)
    assert trace.recording.stdout == "played\n"
    return trace


def check_whole(trace, threads):
    launched = ("--process", "launched")
    summary = trace.json("summary", *launched)
    assert summary["complete"] and not summary["notices"] and summary["unknown_frees"] == 0
    assert (summary["frames"], summary["threads"]) == (21, 1 + threads)
    assert summary["process"]["exit_status"] == 0 and len(summary["processes"]) == 2
    assert {thread["name"] for thread in summary["by_thread"]} == {"sandboxed"}
    assert trace.total("live-blocks", "keep_one", *launched) == 20 + threads
    assert trace.total("live-blocks", "keep_in_namespace", *launched) == 1
    assert abs(trace.json("frames", *launched)["frames"][20]["minor_faults"] - 2000) <= 32


@pytest.mark.parametrize("how, threads", [("prctl", 300), ("syscall", 40), ("assembly", 3)])
@pytest.mark.parametrize("flags", [[], ["--guard"], ["--guard=pages"], ["--scan"]], ids=str)
def test_a_threaded_game_need_allow_only_its_own_calls(game, native, tmp_path, how, threads, flags):
    assert not native & {"getrusage", "shmat", "getpid", "gettid", "prctl", "sigaltstack"}
    check_whole(play(game, tmp_path, how, threads, native, flags), threads)


@pytest.mark.parametrize("flags, rows", [([], ["always"]), (["--guard"], ["always", "`--guard`"]),
                                         (["--guard=pages"], ["always", "`--guard`"])], ids=str)
def test_the_documented_calls_are_enough(game, tmp_path, flags, rows):
    allowed = {"write", "exit_group"}.union(*map(documented, rows))
    trace = play(game, tmp_path, "prctl", 0, allowed, flags)
    summary = trace.json("summary")
    assert summary["complete"] and summary["frames"] == 20
    assert trace.total("live-blocks", "keep_one") == 20


def test_a_filter_that_allows_the_optional_calls_changes_nothing(game, native, tmp_path):
    allowed = [NUMBERS[name] for name in native | documented("if the filter allows them")]
    run("strace", "-f", "-o", tmp_path / "calls", "-e", "getrusage,shmat", PANOHEAP, "record", "-o",
        tmp_path / "game.pht", "--", game, "prctl", 3, *allowed, cwd=game.parent)
    check_whole(Trace(tmp_path / "game.pht"), 3)
    calls = (tmp_path / "calls").read_text()
    assert calls.count("getrusage(") == 21 and calls.count("shmat(") < 11


@pytest.mark.parametrize("how, allowed", [("prctl", ["futex"]), ("syscall", ["rt_sigprocmask"]),
                                          ("strict", [])])
def test_a_filter_that_forbids_what_recording_needs_ends_only_that(game, tmp_path, how, allowed):
    trace = play(game, tmp_path, how, 0, ["write", "exit_group", *allowed])
    assert "forbids futex or rt_sigprocmask" in trace.recording.stderr
    summary = trace.json("summary")
    assert not summary["complete"] and summary["allocations"] == 1


@pytest.mark.parametrize("how, before", [("assembly", []),
                                         ("prctl", ["prlimit", "--as=4000000000"])])
def test_more_threads_than_rings_end_only_the_recording(game, native, tmp_path, how, before):
    before = ["env", "MALLOC_ARENA_MAX=1", *before]
    trace = play(game, tmp_path, how, 300, native, before=before)
    assert "could not get a ring" in trace.recording.stderr
    assert not trace.json("summary")["complete"]


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_a_processor_without_rdtscp(game, tmp_path):
    """The emulator does not follow an exec, so it runs the collector and the game in turn."""
    old = ("qemu-x86_64", "-cpu", "core2duo")
    run(*old, PANOHEAP, "record", "-o", "game.pht", "--", game, "none", 0, cwd=tmp_path)
    assert Trace(tmp_path / "game.pht").total("live-blocks", "keep_one") == 20

    # Started from outside the recording, or the emulator itself would be recorded too.
    with Puppet(build("record/puppet.c", tmp_path), tmp_path) as host:
        session, = [entry for entry in Path(f"/proc/{host.pid}/environ").read_text().split("\0")
                    if entry.startswith("PANOHEAP_SESSION=")]
        run(*old, "-E", session, "-E", f"LD_PRELOAD={PRELOAD}", game, "none", 0)
        host.finish()
    assert host.trace.total("live-blocks", "keep_one", "--process", "sandboxed") == 20


def test_filters_are_read_as_the_kernel_runs_them(tmp_path):
    game = build("record/random_filters.c", tmp_path, f"-I{ROOT}/src",
                 ROOT / "src/recorder/process/seccomp_filter.c")
    allowed, refused = map(int, run(game).stdout.split())
    assert allowed > 50 and refused > 50
