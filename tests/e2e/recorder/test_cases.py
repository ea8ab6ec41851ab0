"""Ordinary but awkward programs, each with its answers in its header:

  // build: FLAGS               for the compiler
  // exit: STATUS               as a shell sees it
  // live: FUNCTION N BYTES     blocks live at the end whose stack contains FUNCTION
  // own: FUNCTION N BYTES      the same, of those that FUNCTION allocated itself
  // calls: FUNCTION N          allocation calls whose stack contains FUNCTION
  // unguarded: REASON          it is no correct program

NAME.plugin*.c become shared objects beside the program. PANOHEAP_TEST_RUNS repeats each case.
"""
import os
import re

import pytest

from harness import IS_ARM, PROGRAMS, build, record

CASES = sorted(source for source in (PROGRAMS / "cases").glob("*.c*")
               if source.suffix in (".c", ".cpp") and ".plugin" not in source.name)
RUNS = int(os.environ.get("PANOHEAP_TEST_RUNS", "1"))


def header(source, key):
    return [line.split() for line in re.findall(rf"^// {key}: (.*)$", source.read_text(), re.M)]


def build_case(source, folder, *more):
    for plugin in source.parent.glob(f"{source.stem}.plugin*.c*"):
        build(plugin, folder, "-D_GNU_SOURCE", "-shared", "-fPIC", *more, name=f"{plugin.stem}.so")
    flags = [flag for line in header(source, "build") for flag in line]
    return build(source, folder, "-D_GNU_SOURCE", *flags, *more)


def stacks(trace, metric):
    rows = trace.text("export", "--format", "folded", "--metric", metric, "--process", "launched")
    return [([re.split(r"[(.\[ ]", name)[0] for name in stack.split(";")], int(value))
            for stack, value in (row.rsplit(" ", 1) for row in rows.splitlines())]


def check_case(source, program, *flags):
    """The working directory is away from the plugins, so that nothing finds them by luck."""
    folder = program.parent / "traces"
    folder.mkdir(exist_ok=True)
    trace = record(folder, program, flags=flags, status=int(header(source, "exit")[0][0]))
    blocks, sizes, calls = (stacks(trace, name) for name in ("live-blocks", "live-bytes", "calls"))
    for key, part in (("live", slice(None)), ("own", slice(-1, None))):
        for name, *expected in header(source, key):
            found = [sum(value for names, value in rows if name in names[part])
                     for rows in (blocks, sizes)]
            assert found == [int(number) for number in expected], name
    for name, expected in header(source, "calls"):
        assert sum(value for names, value in calls if name in names) == int(expected), name

    summary = trace.json("summary", "--process", "launched")
    assert summary["complete"] and summary["stacks_differing"] == 0
    if "check" in flags:
        # A library's constructor may allocate before libunwind is loaded.
        from_main = sum(value for names, value in calls if "main" in names)
        assert summary["stacks_compared"] >= max(from_main, 1)
    assert summary["unknown_frees"] == len(header(source, "unguarded"))
    return trace


@pytest.mark.parametrize("source", CASES, ids=lambda source: source.stem)
def test_case(source, tmp_path):
    program = build_case(source, tmp_path)
    for _ in range(RUNS):
        check_case(source, program)
    if not header(source, "unguarded"):
        assert check_case(source, program, "--guard").json("faults")["faults"] == []

    # Comparing every stack of these takes long, and shows nothing that the others do not.
    if source.stem not in ("end_by_stack_overflow", "signal_inside_hook", "jump_out_of_hook",
                           "fork_inside_hook", "pending_cancel", "address_reuse"):
        check_case(source, program, "--unwinder", "check", "--clock", "monotonic", "--free-stacks")


@pytest.mark.parametrize("name", ["fibers", "hot_reload", "jit_code", "small_stacks",
                                  "cancel_reader", "signal_stack"])
def test_case_with_libunwind_alone(name, tmp_path):
    source = PROGRAMS / "cases" / f"{name}.c"
    check_case(source, build_case(source, tmp_path), "--unwinder", "libunwind")


@pytest.mark.skipif(not IS_ARM, reason="only aarch64 signs return addresses")
@pytest.mark.parametrize("flags", [
    "-mbranch-protection=standard -fstack-clash-protection -fstack-protector-all",
    "-mbranch-protection=pac-ret+leaf+b-key -fomit-frame-pointer"])
@pytest.mark.parametrize("name", ["odd_frames.cpp", "signal_stack.c", "fibers.c", "hot_reload.c"])
def test_case_with_signed_return_addresses(name, flags, tmp_path):
    source = PROGRAMS / "cases" / name
    check_case(source, build_case(source, tmp_path, *flags.split()))


def test_a_stack_that_is_too_deep_is_marked_as_cut(tmp_path):
    trace = record(tmp_path, build("cases/deep_recursion.c", tmp_path))
    deep, shallow = (next(site for site in trace.json("leaks")["sites"] if site["bytes"] == size)
                     for size in (5000, 100))
    assert len(deep["stack"]) == 256 + 1 and "cut" in deep["stack"][-1]["function"]
    assert shallow["stack"][-1]["function"] == "_start"


@pytest.mark.parametrize("name", [
    "entry_points.c", "new_delete.cpp", "with_jemalloc.cpp", "with_mimalloc.cpp",
    "jemalloc_arenas.c", "jemalloc_resizing.c", "destroyed_heap.c", "wrapper_allocator.c",
    "hot_reload.c", "errno_kept.c", "signal_inside_hook.c"])
def test_case_with_every_block_a_sample(name, tmp_path):
    source = PROGRAMS / "cases" / name
    check_case(source, build_case(source, tmp_path), "--sample=1", "--sample-seed", "1")
