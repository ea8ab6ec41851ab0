"""Records real games and checks the known answers of tests/games/README.md.

Short versions of three run by default, and all at full length with `scripts/test --games`.
"""
import os
import re

import pytest

from harness import BUILD, IS_ARM, PANOHEAP, ROOT, Trace, run

MIB = 1 << 20
IMAGE_BYTES = 256 << 10

full_length = pytest.mark.skipif(not os.environ.get("PANOHEAP_TEST_GAMES"),
                                 reason="run with scripts/test --games")


def lengths(short, full):
    return pytest.mark.parametrize("frames", [short, pytest.param(full, marks=full_length)])


def play(folder, game, *flags, status=0, **settings):
    settings.setdefault("timeout", 300)
    path = folder / f"{game}.pht"
    env = {f"WORKLOAD_{key.upper()}": value for key, value in settings.items()}
    trace = Trace(path, run(ROOT / "tests/games/workload", game, PANOHEAP, "record", "-o", path,
                            *flags, "--", env=env, status=status, timeout=settings["timeout"] + 30))
    summary = trace.json("summary")
    assert summary["complete"] and summary["lost_events"] == 0
    assert [caveat["kind"] for caveat in summary["caveats"]] == (["exit_status"] if status else [])
    assert summary["allocations"] - summary["frees"] == summary["live_blocks"]
    return trace, summary


def largest_block(answer):
    return max(site["bytes"] // site["blocks"] for site in answer["sites"])


def leaked_images(trace, *span):
    """An image's block has a small header."""
    return sum(site["blocks"] for site in trace.json("leaks", *span)["sites"]
               if 0 <= site["bytes"] / site["blocks"] - IMAGE_BYTES <= 64)


@lengths(510, 2000)
def test_love(tmp_path, frames):
    trace, summary = play(tmp_path, "love", frames=frames)
    assert f"frames: {frames}" in trace.recording.stdout
    assert (summary["frames"], summary["peak_frame"]) == (frames, 250)
    peak = trace.json("peak")
    assert peak["frame_allocated"][0]["bytes"] == 48 * MIB
    assert 48 * MIB <= peak["sites"][0]["bytes"] <= 48 * MIB + 3 * IMAGE_BYTES
    assert leaked_images(trace, "--from", "2", "--to", frames, "--alive-at", frames) == \
        (frames - 1) // 100
    assert leaked_images(trace, "--from", "2") == 0
    strings = trace.json("peak", "--heap", "lua")["sites"][0]
    call = next(call for call in strings["stack"] if not call.get("wrapper"))
    assert (call["function"], call["file"], call["script"]) == ("update", "main.lua", True)
    script = (ROOT / "tests/games/love/main.lua").read_text().splitlines()
    is_compiled = any(call["function"] == "[compiled]" for call in strings["stack"])
    line = "function update" if IS_ARM and is_compiled else "string.rep"  # see limits.md
    assert line in script[call["line"] - 1] and strings["bytes"] > 19e6
    assert 501 in [one["frame"] for one in trace.json("spikes")["collections"] if one["requested"]]
    if frames == 2000:
        assert summary["allocations"] == pytest.approx(355_000, rel=0.05)


@full_length
def test_the_guides_show_what_their_commands_find(tmp_path):
    play(tmp_path, "love")
    guides = "".join((ROOT / f"docs/{name}.md").read_text()
                     for name in ("size", "leaks", "hitches"))
    examples = re.findall(r"^\$ panoheap (.*?)\n(.*?)^```", guides, re.S | re.M)
    assert len(examples) == 6
    for command, shown in examples:
        text = run(PANOHEAP, *command.split(), cwd=tmp_path).stdout
        for name in re.findall(r"love::[\w:]+\?|live blocks|page faults", shown):
            assert name in text, command


@pytest.mark.parametrize("game", ["love", *(pytest.param(game, marks=full_length)
                                            for game in ("godot", "openttd", "wesnoth"))])
def test_a_game_that_is_killed_on_its_way_does_not_pass(tmp_path, game):
    trace = Trace(tmp_path / "game.pht")
    run(ROOT / "tests/games/workload", game, PANOHEAP, "record", "-o", trace.path, "--", "timeout",
        "--foreground", "--signal=KILL", 2, env={"WORKLOAD_FRAMES": 10 ** 6}, status=137)
    (tmp_path / "panoheap.ini").write_text("[total]\nmax_bytes = 4 GiB\n")
    caveats = trace.json("check", cwd=tmp_path, status=2)["caveats"]
    assert [caveat["kind"] for caveat in caveats] == ["crashed"]


def test_doom(tmp_path):
    trace, summary = play(tmp_path, "doom", "--scan", status=255)
    ticks = int(re.search(r"timed (\d+) gametics", trace.recording.stderr)[1])
    # The screen melts once, for 40 tics of the wall clock; a stall skips some of those frames.
    assert ticks + 30 <= summary["frames"] <= ticks + 40
    if ticks == 1531:
        assert summary["allocations"] == pytest.approx(19_160, rel=0.05)
    else:  # a later Freedoom with a longer demo, beside an SDL that allocates at its own rate
        assert ticks > 1531 and summary["allocations"] > 19_160
    assert largest_block(trace.json("peak")) == summary["likely_allocator"]["bytes"] == 16 * MIB
    leaks = trace.json("leaks")
    zone = leaks["sites"][0]
    assert (zone["bytes"], zone["unreachable_bytes"]) == (16 * MIB, 0)
    assert leaks["unreachable_bytes"] < 64 << 10


def test_doom_s_zone_is_found_unaided(tmp_path):
    plain = run(ROOT / "tests/games/workload", "doom", status=255)
    trace, summary = play(tmp_path, "doom", "--heaps", "all", status=255)
    assert re.search(r"timed \d+ gametics", plain.stderr)[0] in trace.recording.stderr
    zone = trace.json("summary", "--heap", "zone")
    assert 4 * MIB < zone["peak_bytes"] < 16 * MIB and zone["allocations"] > 5000
    assert zone["unknown_frees"] == 0 and "likely_allocator" not in summary
    assert "w_wad" in trace.text("peak", "--heap", "zone", "--top", "1")


DARKPLACES = """[heap mem]
realloc = Mem_Alloc(pool, ptr, size)
free = Mem_Free(ptr)
reset = Mem_EmptyPool(pool)
reset = Mem_FreePool(*pool)
"""


@full_length
def test_the_recipe_for_darkplaces_agrees_with_the_engine_s_own_count(tmp_path):
    config = tmp_path / "mem.ini"
    config.write_text(DARKPLACES)
    assert DARKPLACES in (ROOT / "docs/hooks.md").read_text()
    first = run(ROOT / "tests/games/workload", "darkplaces", PANOHEAP, "record", "--config", config,
                "-o", tmp_path / "first.pht", "--")
    offset = re.search(r"Mem_Free is at (\+0x\w+)", first.stderr)[1]
    config.write_text(DARKPLACES.replace("Mem_Free(", f"darkplaces-server{offset}("))
    trace, _ = play(tmp_path, "darkplaces", "--config", config)
    counted = int(re.search(r"memory pools, totalling (\d+) bytes", trace.recording.stdout)[1])
    heap = trace.json("summary", "--heap", "mem")
    assert counted <= heap["peak_bytes"] <= 1.02 * counted and heap["unknown_frees"] == 0


@pytest.mark.parametrize("game, settings", [
    ("godot", {"frames": 30}), pytest.param("godot", {}, marks=full_length),
    pytest.param("openttd", {}, marks=full_length)], ids=["godot-short", "godot", "openttd"])
def test_advice_holds_against_the_trace(tmp_path, game, settings):
    flags = ("--frames", "function:StateGameLoop") if game == "openttd" else ()
    trace, _ = play(tmp_path, game, *flags, **settings)
    run(BUILD / "tests/unit/analysis/audit_advice", trace.path)


@lengths(260, 1000)
def test_godot_leaks_and_peak(tmp_path, frames):
    trace, _ = play(tmp_path, "godot", frames=frames, bullets=5)
    assert leaked_images(trace) == (frames + 99) // 100
    assert 0 <= largest_block(trace.json("peak")) - 48 * MIB <= 64


@full_length
@pytest.mark.parametrize("threads, allocations", [(0, 10_990_342), (4, 25_837_648)])
def test_godot_count(tmp_path, threads, allocations):
    _, summary = play(tmp_path, "godot", **({"threads": threads} if threads else {}))
    assert summary["allocations"] == pytest.approx(allocations, rel=1e-4)
    assert summary["threads"] > threads


@full_length
def test_godot_gl(tmp_path):
    _, summary = play(tmp_path, "godot-gl")
    assert (summary["frames"], summary["peak_frame"]) == (1001, 251)
    assert summary["allocations"] == pytest.approx(11_020_000, rel=0.005)


@full_length
def test_vkcube(tmp_path):
    _, summary = play(tmp_path, "vkcube")
    assert summary["frames"] == 1500
    assert summary["allocations"] == pytest.approx(75_800, rel=0.05)


@full_length
def test_minetest(tmp_path):
    _, summary = play(tmp_path, "minetest")
    assert summary["allocations"] == pytest.approx(458_000, rel=0.05)
    assert summary["threads"] > 1


@pytest.mark.parametrize("game, settings, allocations", [
    ("godot", {"frames": 5, "threads": 2}, None),
    pytest.param("godot", {}, 10_990_342, marks=full_length),
    pytest.param("openttd", {}, 6_100_000, marks=full_length),
    pytest.param("wesnoth", {}, 7_900_000, marks=full_length),
], ids=["godot-short", "godot", "openttd", "wesnoth"])
def test_no_stack_differs_from_libunwind_s(tmp_path, game, settings, allocations):
    # libunwind takes some 30 µs for each of millions of stacks.
    _, summary = play(tmp_path, game, "--unwinder", "check", timeout=1800, **settings)
    assert summary["stacks_compared"] >= summary["allocations"] > 100_000
    assert summary["stacks_differing"] == 0
    if allocations:
        assert summary["allocations"] == pytest.approx(allocations, rel=0.05)
