"""record --guard: each planted bug is found once and to the byte, and its clean twin is silent."""
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import PROGRAMS, build, panoheap, record, run

PAGES = ["--guard=pages"]
UNSWEPT = ["--guard-sweep", "0"]  # so that no step of the sweep gets there first
BUSY = {"BUSY": 1}  # small blocks are then in slabs


@pytest.fixture(scope="module")
def bugs(tmp_path_factory):
    return build("guard/bugs.c", tmp_path_factory.mktemp("guard"), "-w")


def faults_of(trace, *arguments):
    return trace.json("faults", *arguments)["faults"]


def names(stack):
    return [place["function"] for place in stack]


def plant(folder, *game, flags=("--guard",), **options):
    """Checks the twin, then that the faults are just those that the program says it planted."""
    clean = record(folder, *game, flags=flags, **options)
    assert faults_of(clean) == []
    assert "the guards found nothing" in clean.recording.stderr
    trace = record(folder, *game, "bug", flags=flags, **options)
    faults = faults_of(trace)
    planted = sorted(trace.recording.stdout.splitlines())
    assert planted
    assert sorted("{kind} {size} {offset}".format(**fault) for fault in faults) == planted
    return trace, faults


@pytest.mark.parametrize("flags, env", [
    (["--guard"], {}), (["--guard", "--malloc"], {}), (["--guard-width", "64"], {}),
    (["--guard"], BUSY), (["--guard-width", "32"], BUSY)], ids=" ".join)
@pytest.mark.parametrize("scenario", ["overrun", "underrun", "write_after_free", "double_free",
                                      "invalid_free"])
def test_every_size_and_entry_point(tmp_path, bugs, scenario, flags, env):
    _, faults = plant(tmp_path, bugs, scenario, flags=flags + UNSWEPT, env=env)
    for fault in faults:
        assert "make_by" in names(fault["allocated_stack"])
        assert fault["bytes"] == ("" if scenario in ("double_free", "invalid_free") else "41")
        if scenario in ("underrun", "write_after_free", "double_free"):
            assert names(fault["freed_stack"])[0] == "drop"
        if scenario == "invalid_free":
            assert names(fault["stack"])[0] == "drop_again"


@pytest.mark.parametrize("scenario, flags", [
    ("no_heap", ["--guard"]), ("threads", ["--guard"]), ("threads", ["--guard-quarantine", "64K"]),
    ("long_overrun", ["--guard"]), ("free_twice_late", ["--guard-quarantine", "64K"]),
    ("double_free", PAGES), ("invalid_free", PAGES), ("threads", PAGES)])
def test_awkward_faults_are_each_reported_once(tmp_path, bugs, scenario, flags):
    plant(tmp_path, bugs, scenario, flags=flags)


@pytest.mark.parametrize("scenario", ["threads", "long_overrun", "dated"])
def test_they_are_in_slabs_too(tmp_path, bugs, scenario):
    plant(tmp_path, bugs, scenario, env=BUSY)


def test_a_forked_child_goes_on_with_its_parent_s_slabs(tmp_path, bugs):
    trace = record(tmp_path, bugs, "forked", "bug", flags=UNSWEPT, env=BUSY)
    faults = faults_of(trace, "--process", "#2")
    assert [fault["kind"] for fault in faults] == ["overrun", "double-free"]


def test_slabs_keep_blocks_apart_and_close_and_go_back_to_malloc(tmp_path):
    trace = record(tmp_path, build("guard/slabs.c", tmp_path), flags=["--guard"], env=BUSY)
    assert faults_of(trace) == [] and trace.json("summary")["unknown_frees"] == 0


def test_the_sweep_dates_damage_and_names_the_neighbour(tmp_path, bugs):
    trace, [fault] = plant(tmp_path, bugs, "dated")
    assert 30 <= fault["intact_frame"] < 40 <= fault["frame"] <= 50
    assert (fault["found_by"], fault["system"], fault["bytes"]) == ("sweep", "audio", b"oops".hex())
    assert names(fault["neighbour"]["stack"])[0] == "make_neighbour"
    dates = f"intact in frame {fault['intact_frame']}, damaged by frame {fault['frame']}"
    for text in trace.recording.stderr, trace.text("faults"):
        assert text.count(dates) == 1
        assert re.search(r"\|oops\|.*system audio.*make .*bugs\.c.*make_neighbour", text, re.S)
    (tmp_path / "wide.ini").write_text("[total]\nmax_bytes = 1 GiB\n")
    assert "overrun" in trace.text("check", "--config", tmp_path / "wide.ini", status=1)


def test_without_the_sweep_damage_is_found_at_exit(tmp_path, bugs):
    _, [fault] = plant(tmp_path, bugs, "dated", flags=UNSWEPT)
    assert (fault["found_by"], fault["intact_frame"], fault["frame"]) == ("exit", 1, 81)


@pytest.mark.parametrize("scenario, ending, found_by", [("crash", signal.SIGSEGV, "signal"),
                                                        ("frameless", signal.SIGKILL, "sweep")])
def test_a_fault_outlives_the_game(tmp_path, bugs, scenario, ending, found_by):
    trace, [fault] = plant(tmp_path, bugs, scenario, status=128 + ending,
                           flags=UNSWEPT if scenario == "crash" else ["--guard"])
    assert fault["found_by"] == found_by
    assert "overrun at offset" in trace.recording.stderr


def test_a_fault_is_told_while_the_game_runs(tmp_path, bugs):
    command = [harness.PANOHEAP, "record", "--guard", "-o", tmp_path / "live.pht", "--", "sh", "-c",
               f"{bugs} write_over bug; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True) as game:
        assert "overrun at offset 48 of a block of 48 bytes" in game.stderr.readline()
        assert game.poll() is None
        game.communicate("\n")


def test_abort_leaves_the_locals_of_a_leaf_function_for_the_debugger(tmp_path):
    game = build("guard/leaf.c", tmp_path, "-O0", "-w")
    show = ["-ex", "frame function paint", "-ex", "info locals"]
    done = run("gdb", "-nx", "-batch", "-ex", f"set exec-wrapper env LD_PRELOAD={harness.PRELOAD}",
               "-ex", "run", *show, "-ex", "continue", *show, game, cwd=tmp_path, status=None,
               env={"PANOHEAP_GUARD": "pages", "PANOHEAP_GUARD_ABORT": 1})
    assert "SIGABRT" in done.stdout
    assert done.stdout.count("width = 1111\nheight = 2222\ndepth = 3333") == 2


def test_abort_stops_at_the_first_fault(tmp_path, bugs):
    record(tmp_path, bugs, "overrun", flags=["--guard-abort"])
    trace = record(tmp_path, bugs, "overrun", "bug", flags=["--guard-abort"],
                   status=128 + signal.SIGABRT)
    assert len(faults_of(trace)) == 1


def test_a_forked_child_names_what_it_inherited(tmp_path, bugs):
    _, [overrun, twice] = plant(tmp_path, bugs, "forked", flags=UNSWEPT)
    assert names(overrun["allocated_stack"])[0] == names(twice["allocated_stack"])[0] == "make"
    assert names(overrun["freed_stack"])[0] == names(twice["freed_stack"])[0] == "drop"


def test_blocks_are_guarded_while_paused(tmp_path, bugs):
    trace = record(tmp_path, bugs, "write_freed", "bug", flags=["--guard", "--paused"])
    [fault] = faults_of(trace)
    assert (fault["offset"], fault["allocated_stack"]) == (35, [])
    assert names(fault["freed_stack"])[0] == "drop"


def test_a_bare_preload_takes_the_variable(tmp_path, bugs):
    trace = harness.Trace(tmp_path / "bare.pht")
    run(bugs, "write_over", "bug",
        env={"LD_PRELOAD": harness.PRELOAD, "PANOHEAP_OUTPUT": trace.path, "PANOHEAP_GUARD": 1})
    assert [fault["kind"] for fault in faults_of(trace)] == ["overrun"]


@pytest.mark.parametrize("env", [{}, BUSY], ids=" ".join)
def test_the_allocator_keeps_its_contract(tmp_path, bugs, env):
    assert faults_of(record(tmp_path, bugs, "contract", flags=["--guard"], env=env)) == []


def test_counts_are_those_without_guards(tmp_path, bugs):
    def counts(*flags):
        summary = record(tmp_path, bugs, "long_overrun", flags=flags).json("summary")
        return [summary[key] for key in ("allocations", "frees", "peak_bytes", "live_bytes")]
    assert counts() == counts("--guard") == counts(*PAGES)


def test_a_call_that_reaches_the_real_allocator_is_timed(tmp_path, bugs):
    slow = build("guard/slow_malloc.c", tmp_path, "-shared", "-fPIC")
    trace = record(tmp_path, bugs, "come_and_go", flags=["--guard-quarantine", "64KiB"],
                   env={"LD_PRELOAD": slow})
    calls = trace.json("spikes", "--top", "all")["calls"]
    assert sorted(call["call"] for call in calls
                  if call["size"] == 77777 and call["duration_ns"] > 2.5e6) == ["free", "malloc"]


def test_where_a_slab_once_was_a_block_can_be_lost(tmp_path):
    program = build("guard/slabs.c", tmp_path)
    trace = record(tmp_path, program, "lose", flags=["--guard", "--scan"], env=BUSY)
    assert trace.json("leaks")["unreachable_bytes"] >= 190 * 65536


def test_a_block_beside_the_main_stack_is_not_on_it(tmp_path):
    trace = record(tmp_path, build("guard/beside_stack.c", tmp_path), flags=["--guard"])
    assert (faults_of(trace), trace.json("faults")["unguarded_frees"]) == ([], 2)


def test_the_real_free_is_never_given_a_guarded_block(tmp_path, bugs):
    trace, _ = plant(tmp_path, bugs, "bypass")
    assert trace.json("faults")["unguarded_frees"] == 3
    plugin = build("guard/plugin.c", tmp_path, "-shared", "-fPIC", "-nostartfiles", "-Wl,-z,lazy")
    host = build("guard/plugin.c", tmp_path, "-DHOST", name="host")
    for flags in ["--guard"], ["--guard", "--malloc"]:
        assert faults_of(record(tmp_path, host, plugin, flags=flags)) == []


@pytest.fixture(scope="module")
def allocators(tmp_path_factory):
    return build("guard/allocators.cpp", tmp_path_factory.mktemp("guard"), "-std=c++17", "-w")


@pytest.mark.parametrize("library, blocks", [("", 3), ("libjemalloc.so.2", 7),
                                             ("libmimalloc.so", 5), ("libtcmalloc.so.4", 4)])
@pytest.mark.parametrize("env", [{}, BUSY], ids=" ".join)
def test_other_allocators_and_their_own_functions(tmp_path, allocators, library, blocks, env):
    _, faults = plant(tmp_path, allocators, env={"LD_PRELOAD": library, **env})
    assert len(faults) == blocks


@pytest.mark.parametrize("scenario, flags, access", [
    ("write_over", PAGES, "write"), ("read_over", PAGES, "read"), ("write_freed", PAGES, "write"),
    ("read_freed", PAGES, "read"), ("write_under", ["--guard-side", "before"], "write"),
    ("write_odd", ["--guard-align", "1"], "write"),
    ("write_over", ["--guard-size", "40-50"], "write"),
    ("write_over", ["--guard-site", "make"], "write")])
def test_pages_name_the_instruction(tmp_path, bugs, scenario, flags, access):
    _, [fault] = plant(tmp_path, bugs, scenario, flags=flags)
    assert fault["found_by"] == access
    source = (PROGRAMS / "guard/bugs.c").read_text().splitlines()
    guilty = fault["stack"][0]
    assert guilty["function"] == ("poke" if access == "write" else "peek")
    assert "block[offset]" in source[guilty["line"] - 1]
    assert len(fault["stack"]) > 2 and names(fault["allocated_stack"])[0] == "make"
    assert ("freed_stack" in fault) == scenario.endswith("freed")


@pytest.mark.parametrize("flags, notice", [
    (["--guard-size", "1M-"], "no block got guard pages"),
    (["--guard-site", "no_such_function"], "has a function no_such_function"),
    (["--guard-site", "make_neighbour"], "no block got guard pages")])
def test_blocks_that_are_not_chosen_keep_their_words(tmp_path, bugs, flags, notice):
    trace = record(tmp_path, bugs, "write_odd", "bug", flags=flags)
    assert [fault["found_by"] for fault in faults_of(trace)] in (["exit"], ["sweep"])
    assert notice in trace.recording.stderr


@pytest.mark.parametrize("scenario", ["write_over", "write_odd", "write_under", "write_freed"])
def test_the_printed_command_finds_the_write(tmp_path, bugs, scenario):
    first = record(tmp_path, bugs, scenario, "bug", flags=["--guard"])
    [fault] = faults_of(first)
    assert fault["next"] in first.recording.stderr
    second = panoheap(*shlex.split(fault["next"])[1:], cwd=tmp_path)
    assert re.search(r"written by\n +poke ", second.stderr)
    assert "1 block had guard pages" in second.stderr


def test_pages_leave_other_faults_to_the_game(tmp_path, bugs):
    plant(tmp_path, bugs, "own_handler", flags=PAGES, status=42)
    record(tmp_path, bugs, "crash", flags=PAGES, status=128 + signal.SIGSEGV)


def test_pages_leave_the_game_half_of_its_mappings(tmp_path, bugs):
    done = record(tmp_path, bugs, "many_blocks", flags=["--guard-sample", "1"]).recording
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    assert 1000 < int(done.stdout) < limit // 2 + 200
    assert "guard pages ran out" in done.stderr


@pytest.mark.parametrize("flag, advice", [
    ("--guard=page", "words or pages"), ("--guard-width=24", "a power of two"),
    ("--guard-size=9-3", "smaller size first"), ("--guard-sample=0", "use 1 to"),
    ("--guard-side=left", "after or before"), ("--guard-quarantine=1", "64 KiB")])
def test_a_bad_option_is_refused(tmp_path, flag, advice):
    assert advice in panoheap("record", flag, "--", "true", cwd=tmp_path, status=125).stderr
    assert not os.listdir(tmp_path)
