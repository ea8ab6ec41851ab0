"""`panoheap account`, on a program whose resident memory is known by construction."""
import ctypes.util
import json
import os
from collections import Counter

import pytest
from harness import PANOHEAP, ROOT, Trace, build, panoheap, record, run
from panoramas import MIB, draw
from puppet import Puppet

KNOWN = {"heap": 40, "allocator": 24, "mapping": 26, "stack": 10, "static": 12, "shared": 9,
         "unknown": 7}
UNPRIVILEGED = ("setpriv", "--inh-caps=-all", "--bounding-set=-all") if os.geteuid() == 0 else ()


def near(mib):
    return pytest.approx(mib * MIB, abs=MIB)


def kinds(answer):
    sums = Counter()
    for part in answer["parts"]:
        sums[part["kind"]] += part["resident_bytes"]
    assert sum(sums.values()) == answer["rss_bytes"]
    return sums


def named(answer, kind, name):
    return sum(part["resident_bytes"] for part in answer["parts"]
               if part["kind"] == kind and part["name"].endswith(name))


def caveats(answer):
    return {caveat["kind"]: caveat["message"] for caveat in answer["caveats"]}


def assert_known(answer, *but):
    found = kinds(answer)
    wanted = {kind: near(mib) for kind, mib in KNOWN.items() if kind not in but}
    assert {kind: found[kind] for kind in wanted} == wanted


def assert_is_the_kernels(answer, trace):
    assert answer["rss_bytes"] + answer["profiler_bytes"] == \
        pytest.approx(int(trace.recording.stdout), abs=MIB / 2)


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    return build("account/parts.c", tmp_path_factory.mktemp("account"))


@pytest.fixture(scope="module")
def whole(game):
    return record(game.parent, game)


@pytest.fixture(scope="module")
def levels(game):
    return record(game.parent, game, "levels", 25, name="levels.pht")


@pytest.mark.parametrize("moment", ["peak", "end"])
def test_each_part_is_found(whole, moment):
    answer = whole.json("account", "--at", moment, "--top", "1")
    assert_known(answer)
    assert_is_the_kernels(answer, whole)
    assert answer["caveats"] == []
    for kind, name, mib in [("mapping", "map_script_heap", 20), ("file", "/assets.pak", 14),
                            ("mapping", "commit_in_reservation", 6), ("static", "/parts", 12),
                            ("stack", "pathfinder", 10), ("shared", "swapchain (deleted)", 9)]:
        assert named(answer, kind, name) == near(mib), name
    assert not [part for part in answer["parts"]
                if "libpanoheap" in part["name"] or "System V" in part["name"]]


def test_untouched_memory_is_told_by_site(whole):
    answer = whole.json("account", "--at", "end")
    assert (answer["untouched_bytes"], answer["untouched_mapped_bytes"]) == (near(64), near(28))
    site = answer["untouched_sites"][0]
    assert (site["stack"][0]["function"], site["blocks"]) == ("reserve_for_later", 1)


def test_large_parts_name_the_next_step(whole):
    text = whole.text("account")
    for words in ("panoheap replay", "map_script_heap", "parts.c:", "assets.pak", "never touched"):
        assert words in text
    steps = [kind["next"] for kind in whole.json("account")["kinds"] if "next" in kind]
    commands = [step.split("`")[1].split()[1:] for step in steps if "`panoheap" in step]
    assert {command[0] for command in commands} == {"peak", "replay", "leaks"}
    for command in commands:
        if command[0] != "replay":
            panoheap(*command)


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc", "tcmalloc_minimal", "drop-in"])
def test_other_allocators_own_their_memory(game, tmp_path, allocator):
    library = ctypes.util.find_library(allocator)
    assert library or allocator == "drop-in"
    trace = record(tmp_path, game, flags=[] if library else ["--malloc"],
                   env={"LD_PRELOAD": library or "", "PANOHEAP_MALLOC_BACKGROUND": 0})
    answer = trace.json("account", "--at", "end")
    assert_known(answer, "allocator", "static")
    assert_is_the_kernels(answer, trace)
    assert kinds(answer)["allocator"] > 8 * MIB


def test_a_kernel_without_pagemap_scan_gives_the_same(game, tmp_path):
    run(build("scan/old_kernel.c", tmp_path), PANOHEAP, "record", "-o", "old.pht", game,
        cwd=tmp_path)
    answer = Trace(tmp_path / "old.pht").json("account", "--at", "end")
    assert_known(answer)
    assert answer["untouched_bytes"] == near(64)


def test_a_forked_child_has_its_parents_blocks_and_mappings(game, tmp_path):
    trace = record(tmp_path, game, "fork")
    answer = trace.json("account", "--at", "end", "--process", "#2")
    assert_known(answer, "shared")
    assert_is_the_kernels(answer, trace)
    assert named(answer, "mapping", "map_script_heap") == near(20)


def test_the_guards_tables_are_left_out(game, tmp_path):
    answer = record(tmp_path, game, flags=["--guard"]).json("account", "--at", "end")
    assert kinds(answer)["unknown"] == near(KNOWN["unknown"])
    assert answer["profiler_bytes"] > 4 * MIB
    assert "--guard" in caveats(answer)["inexact"]


def test_huge_pages_are_resident_whole(game, tmp_path):
    trace = record(tmp_path, game, "huge")
    answer = trace.json("account", "--at", "end")
    assert_is_the_kernels(answer, trace)
    assert kinds(answer)["heap"] + answer["untouched_bytes"] == near(64)


def test_a_game_whose_main_thread_has_ended_is_read(game, tmp_path):
    answer = record(tmp_path, game, "headless").json("account", "--at", "end")
    assert kinds(answer)["heap"] == near(40) and answer["caveats"] == []


def test_each_moment_has_its_own_snapshot(levels):
    for at, mib, first, last in [("peak", 90, 29, 54), ("loaded", 40, 1, 26), ("end", 0, 85, 85),
                                 ("loaded#2", 90, 29, 54), ("40", 90, 29, 54)]:
        answer = levels.json("account", "--at", at)
        assert kinds(answer)["heap"] == near(mib), at
        assert first <= answer["frame"] <= last and answer["caveats"] == [], at
    assert kinds(levels.json("account", "--from", "57"))["heap"] == near(40)


def test_the_peak_is_not_the_empty_heap_that_shutdown_leaves(game, tmp_path):
    trace = record(tmp_path, game, "unload", flags=["--account", "wait"])
    peak, end = trace.json("account"), trace.json("account", "--at", "end")
    assert (kinds(peak)["heap"], kinds(end)["allocator"]) == (near(32), near(32))
    assert end["rss_bytes"] > peak["rss_bytes"] and peak["caveats"] == []
    assert "malloc_trim" in trace.text("account", "--at", "end")


def test_party_narrows_the_stacks_but_not_the_parts(whole):
    answer = whole.json("account", "--party", "driver")
    assert_known(answer)
    assert answer["untouched_sites"] == []


def test_waiting_catches_a_mark_that_is_over_at_once(game, tmp_path):
    trace = record(tmp_path, game, "levels", 0, flags=["--account", "wait"])
    for at, mib in [("loaded#1", 40), ("loaded#2", 90), ("loaded#3", 40), ("peak", 90)]:
        answer = trace.json("account", "--at", at)
        assert kinds(answer)["heap"] == near(mib) and answer["caveats"] == [], at


def test_a_moment_that_was_missed_is_a_caveat(game, tmp_path):
    trace = record(tmp_path, game, "unwatched")
    for at in ("peak", "loaded"):
        answer = trace.json("account", "--at", at)
        assert kinds(answer)["heap"] == near(0)
        assert "--account wait" in caveats(answer)["snapshot_inexact"]
        assert answer["peak_rss_bytes"] > 90 * MIB


def test_the_end_of_a_killed_game_is_its_last_snapshot(game, tmp_path):
    answer = record(tmp_path, game, "killed", status=None).json("account", "--at", "end")
    assert kinds(answer)["heap"] == near(40)
    assert "last snapshot" in caveats(answer)["snapshot_inexact"]


def test_a_game_that_may_not_be_read_is_a_caveat_that_check_ignores(game, tmp_path):
    run(*UNPRIVILEGED, PANOHEAP, "record", "-o", "closed.pht", game, "closed", cwd=tmp_path)
    trace = Trace(tmp_path / "closed.pht")
    answer = trace.json("account", "--from", "2")
    assert "dumpable" in caveats(answer)["resident_unread"]
    assert kinds(answer)["unknown"] == answer["rss_bytes"] > 80 * MIB
    assert "resident_unread" in caveats(trace.json("account"))
    (tmp_path / "panoheap.ini").write_text("[total]\nmax_bytes = 1 GiB\n")
    assert trace.json("check", cwd=tmp_path)["caveats"] == []


@pytest.mark.skipif(run("unshare", "-rpf", "true", status=None).returncode != 0,
                    reason="needs PID namespaces")
def test_a_missing_proc_is_a_caveat(game, tmp_path):
    run("unshare", "-rpf", PANOHEAP, "record", "-o", "blind.pht", game, "huge", cwd=tmp_path)
    trace = Trace(tmp_path / "blind.pht")
    answer = trace.json("account")
    assert "/proc is mounted" in caveats(answer)["resident_unread"] and answer["parts"] == []
    assert "could not be read" in trace.text("account")


def test_a_pause_before_the_range_is_a_caveat(tmp_path):
    with Puppet(build("record/puppet.c", tmp_path), tmp_path) as puppet:
        puppet.do("kf")
        panoheap("pause", puppet.trace.path)
        puppet.do("kf")
        panoheap("resume", puppet.trace.path)
        puppet.finish("kfkfkf")
    assert "pause" in caveats(puppet.trace.json("account", "--from", "5"))["inexact"]


def test_a_trace_without_snapshots_is_refused(game, tmp_path):
    off = record(tmp_path, game, "huge", flags=["--account", "off"])
    for path in (off.path, ROOT / "tests/fixtures/format-2.pht"):
        result = panoheap("account", path, status=2)
        assert "no snapshot" in result.stderr and "record it again" in result.stderr
    assert "resident" not in off.json("report")
    assert "Most is resident in" in draw(off).read_text()


@pytest.mark.parametrize("arguments, words", [
    (["--at", "laoded"], "did you mean 'loaded'"), (["--at", "9999"], "out of range"),
    (["--at", "3", "--from", "30"], "outside the range"), (["--heap", "mapped"], "no --heap")])
def test_bad_options_are_refused(levels, arguments, words):
    assert words in panoheap("account", levels.path, *arguments, status=2).stderr


def test_the_page_agrees_and_has_no_remainder(whole):
    answer, page = whole.json("account"), json.loads(whole.text("report", "--json"))["resident"]
    assert (page["frame"], page["rss_bytes"]) == (answer["frame"], answer["rss_bytes"])
    assert {kind["kind"]: kind["resident_bytes"] for kind in page["kinds"]} == kinds(answer)
    assert max(map(sum, zip(*(kind["bytes"] for kind in page["kinds"])))) == answer["rss_bytes"]
    html = draw(whole).read_text()
    assert "Where resident memory is" in html and "assets.pak" in html
    assert "The other <b>" not in html
