"""`panoheap replay`, and `record --malloc`, on a game whose calls are known."""
import json
import re
import shutil

import pytest

from harness import build, panoheap, record

FLAGS = ("-D_GNU_SOURCE", "-fno-builtin")
MIB = 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replay")


@pytest.fixture(scope="module")
def game(folder):
    return build("malloc/replayed.c", folder, *FLAGS)


@pytest.fixture(scope="module")
def trace(folder, game):
    return record(folder, game)


@pytest.fixture(scope="module")
def spy(folder):
    return build("malloc/spy.c", folder, *FLAGS, "-shared", "-fPIC", name="spy.so")


def replay(trace, *arguments, **options):
    return panoheap("replay", trace.path, "--runs", "1", *arguments, **options)


def rows(done):
    return {row["name"]: row for row in json.loads(done.stdout)["allocators"]}


def test_every_call_is_made_on_its_own_thread(trace, spy):
    done = replay(trace, "--allocator", spy, "--json")
    assert set(done.stderr.splitlines()) == {
        "spy: mallocs=20000 callocs=20000 aligned=20000 reallocs=60000 foreign=60000 frees=60000 "
        "threads=21"}
    result, summary = json.loads(done.stdout), trace.json("summary")
    assert result["threads"] == 21
    assert result["calls"] == summary["allocations"] + summary["frees"] - 60000


def test_a_forked_childs_inherited_blocks_are_made_but_not_measured(game, spy, tmp_path):
    done = replay(record(tmp_path, game, "fork"), "--allocator", spy, "--json")
    assert "mallocs=1000 callocs=1000 aligned=1000 reallocs=3000 " in done.stderr
    assert json.loads(done.stdout)["calls"] == 12000


def test_a_planted_stall_is_found_in_its_frame_and_only_there(trace, spy):
    slow = rows(replay(trace, "-a", spy, "--json", "--from", "8", env={"SPY": "slow"}))[str(spy)]
    assert slow["worst_call"] == {"call": "malloc", "size": 1009, "frame": 12}
    assert slow["worst_frame"] == 12
    assert min(slow["worst_call_ns"], slow["worst_frame_ns"], slow["total_ns"]) > 145e6
    assert slow["p50_ns"] <= slow["p999_ns"] < slow["worst_call_ns"]

    later = replay(trace, "-a", spy, "--json", "--from", "13", "--to", "14", env={"SPY": "slow"})
    assert rows(later)[str(spy)]["worst_call"]["frame"] in (13, 14)
    assert 2 * 9000 <= json.loads(later.stdout)["calls"] < 2 * 9000 + 20


def test_only_a_stall_in_every_run_is_the_repeated_worst(trace, spy, tmp_path):
    def worst(**env):
        done = panoheap("replay", trace.path, "--runs", "3", "-a", spy, "--json", "--from", "12",
                        "--to", "12", env={"SPY": "slow", **env})
        return rows(done)[str(spy)]

    assert worst()["repeated_worst_call_ns"] > 145e6
    but_once = worst(SPY_COUNT=tmp_path / "count")
    assert but_once["worst_call_ns"] > 145e6 > but_once["repeated_worst_call_ns"]


def test_the_answer_says_what_was_replayed_like_any_other(trace):
    answer = trace.json("replay", "--runs", "1", "--allocator", "glibc", "--from", "2")
    summary = trace.json("summary", "--from", "2")
    for key in ("trace", "complete", "empty", "process", "frame_source", "from", "to"):
        assert answer[key] == summary[key]


def test_installed_allocators_are_found_by_name(trace):
    names = ["mimalloc", "jemalloc", "tcmalloc"]
    assert list(rows(replay(trace, "--json", "--to", "2", "--allocator", *names))) == names


def test_the_suggested_reserve_is_enough(trace):
    done = replay(trace, "--json", env={"PANOHEAP_MALLOC_RESERVE": "512M"})
    result, by_name = json.loads(done.stdout), rows(done)
    assert list(by_name) == ["glibc", "panoheap", "panoheap-reserve"]
    assert 24 * MIB < result["needed_reserve_bytes"] < result["suggested_reserve_bytes"] <= 48 * MIB
    reserved = by_name["panoheap-reserve"]
    assert reserved["reserve_bytes"] == result["suggested_reserve_bytes"]
    assert reserved["growths"] == reserved["page_faults"] == 0
    for name in ("glibc", "panoheap"):
        assert by_name[name]["page_faults"] > 10
        assert 22 * MIB < by_name[name]["peak_rss_bytes"] < 40 * MIB
    assert result["noise_floor"]["page_faults"] < 5
    assert result["noise_floor"]["peak_rss_bytes"] < MIB < result["taken_out"]["rss_bytes"]


def test_the_table_shows_a_reserve_that_is_too_small(trace):
    text = replay(trace, "--allocator", "glibc", "glibc-tuned", "--reserve", "4M").stdout
    assert re.search(r"total +p50 +p99.9 +worst call +worst frame +faults +peak RSS", text)
    assert re.findall(r"^ *(\S+|noise floor)  +\d.* \S*B$", text, re.M) == [
        "glibc", "glibc-tuned", "panoheap-reserve", "noise floor"]
    assert re.search(r"PANOHEAP_MALLOC_RESERVE=\d+M ", text)
    assert re.search(r"had 4.00 MiB, and grew past it [1-9]", text)


def test_no_touch_leaves_a_large_block_unwritten(trace):
    glibc = rows(replay(trace, "-a", "glibc", "--no-touch", "--json"))["glibc"]
    assert glibc["peak_rss_bytes"] < 16 * MIB


def test_a_library_may_have_any_name(trace, spy, tmp_path):
    shutil.copy(spy, tmp_path / "my spy:1.so")
    assert "spy: " in replay(trace, "--allocator", "my spy:1.so", cwd=tmp_path).stderr


@pytest.mark.parametrize("arguments, env, message", [
    (["-a", "glbc"], {}, "did you mean 'glibc'"),
    (["-a", "./missing.so"], {}, "cannot open the allocator ./missing.so"),
    (["-a", "libmissing.so.7"], {}, "cannot be loaded (libmissing.so.7: cannot open"),
    (["-a", "game.pht"], {}, "game.pht: invalid ELF header); install it"),
    (["-a", "libm.so.6"], {}, "does not define malloc"),
    (["-a", "spy.so"], {"SPY": "crash"}, "on spy.so ended with signal 6"),
    (["-a", "spy.so"], {"SPY": "refuse"}, "no memory for 1009 bytes in frame 12"),
    (["--runs", "0"], {}, "--runs takes a number"),
    (["--reserve", "lots"], {}, "--reserve: 'lots' is not a size"),
    ([], {"TMPDIR": "/no/such/folder"}, "set TMPDIR"),
])
def test_what_cannot_be_replayed_is_explained(trace, spy, arguments, env, message):
    done = panoheap("replay", trace.path, *arguments, env=env, cwd=spy.parent, status=2)
    assert message in done.stderr and done.stdout == ""


@pytest.mark.parametrize("flags", [["--malloc"], ["--malloc", "--guard"]], ids=" ".join)
def test_record_malloc_sees_the_same_calls_on_the_drop_in(trace, game, tmp_path, flags):
    ours = record(tmp_path, game, flags=flags, env={"PANOHEAP_MALLOC_STATS": 1})
    reach, = re.findall(r"reach_bytes=(\d+)", ours.recording.stderr)
    assert int(reach) > 24 * MIB
    before, after = trace.json("summary"), ours.json("summary")
    assert all(before[key] == after[key] for key in ("allocations", "frees", "frames"))
    assert after["complete"]
    total = json.loads(panoheap("diff", trace.path, ours.path, "--json").stdout)["total"]
    assert total["delta_allocations"] == 0 and abs(total["delta_peak_bytes"]) <= 16
    assert total["old_allocator_ns"] > 0 and total["new_allocator_ns"] > 0


@pytest.mark.parametrize("own_new", [None, ["-c"], ["-shared", "-fPIC"]],
                         ids=["runtime", "program", "library"])
def test_record_malloc_counts_each_operator_new_once(tmp_path, own_new):
    own = ["-DREPLACED", build("malloc/replacement.cpp", tmp_path, *own_new)] if own_new else []
    program = build("malloc/operators.cpp", tmp_path, *FLAGS, *own)
    before, after = (record(tmp_path, program, flags=flags).json("summary")
                     for flags in ([], ["--malloc"]))
    assert after["allocations"] == before["allocations"] >= 1200
    assert after["frees"] == before["frees"]
