"""A [heap NAME] section makes the game's own allocator a heap like any other."""
import re

import pytest

from harness import IS_ARM, PANOHEAP, Trace, build, panoheap, record, run

POOL = """[heap pool]
alloc = pool_alloc(size, _, _)
alloc = pool_calloc(count, size)
realloc = pool_realloc(ptr, size)
free = pool_free(ptr, _)
reset = pool_clear()
"""
HEAP = ("--heap", "pool")


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    return build("heaps/pool.c", tmp_path_factory.mktemp("pool"))


def hook(folder, config, *game, flags=(), **options):
    (folder / "hooks.ini").write_text(config)
    return record(folder, *game, flags=["--config", folder / "hooks.ini", *flags], **options)


def check(trace, config, status):
    path = trace.path.with_name("limits.ini")
    path.write_text(config)
    return trace.json("check", "--config", path, status=status)


def heaps_of(trace, *arguments):
    return {heap["name"]: heap for heap in trace.json("summary", *arguments)["heaps"]}


def caveats_of(trace, *arguments):
    return {caveat["kind"]: caveat["message"]
            for caveat in trace.json("summary", *arguments)["caveats"]}


def owner(site):
    return next(call["function"] for call in site["stack"] if not call.get("wrapper"))


@pytest.fixture(scope="module")
def trace(game, tmp_path_factory):
    return hook(tmp_path_factory.mktemp("trace"), POOL, game)


def test_the_summary_has_the_heap_beside_malloc(trace):
    heaps = heaps_of(trace)
    assert heaps["pool"] == {"name": "pool", "kind": "hooked", "peak_bytes": (2 << 20) + 7000,
                             "peak_frame": 7, "live_bytes": 20000, "allocations": 221}
    assert heaps["malloc"]["peak_bytes"] >= 16 << 20
    assert trace.recording.stdout == "played\n" and not caveats_of(trace)
    assert "likely_allocator" not in trace.json("summary")


@pytest.mark.parametrize("runs, limit", [(1, "2.61 MiB"), (3, "2.13 MiB")])
def test_init_keeps_the_hooks_and_limits_their_heap(game, trace, tmp_path, runs, limit):
    old = tmp_path / "old.ini"
    old.write_text(POOL.replace("\nfree =", "\nrequires = main\nfree ="))
    more = [hook(tmp_path, POOL, game, name=f"{n}.pht").path for n in range(1, runs)]
    config = trace.json("init", *more, "--config", old)["config"]
    assert old.read_text() + f"max_bytes = {limit} " in config
    again = hook(tmp_path, config, game)
    checks = again.json("check", "--config", tmp_path / "hooks.ini", status=None)["checks"]
    assert [one["outcome"] for one in checks if one["subject"] == "heap pool"] == ["passed"]


def test_init_sets_no_limit_that_cannot_be_judged(game, tmp_path):
    trace = hook(tmp_path, POOL + "alloc = never_called(size)\noptional = yes\n", game)
    assert "\n[heap pool]\nmax_bytes" in trace.text("init")
    trace = hook(tmp_path, POOL.replace("pool_free(ptr, _)", "pool_free(_, ptr)"), game)
    assert "wrong_signature" in caveats_of(trace)
    assert "\n; [heap pool]\n; max_bytes" in trace.text("init")


def test_blocks_are_blamed_on_the_callers(trace):
    assert owner(trace.json("peak", *HEAP)["sites"][0]) == "load_level"
    leak = trace.json("leaks", *HEAP)["sites"][0]
    assert (owner(leak), leak["bytes"]) == ("load_enemy", 20000)
    assert owner(trace.json("sites", *HEAP)["sites"][0]) == "make_sparks"
    assert trace.total("calls", "make_sparks", *HEAP) == 200
    assert "make_sparks" in trace.text("advise", *HEAP)


@pytest.mark.parametrize("form", ["csv", "folded", "heaptrack", "massif", "perfetto", "pprof"])
def test_it_is_exported(trace, tmp_path, form):
    trace.text("export", *HEAP, "--format", form, "-o", tmp_path / "out")
    trace.text("export", "--format", form, "-o", tmp_path / "malloc")
    assert (tmp_path / "out").read_bytes() not in (b"", (tmp_path / "malloc").read_bytes())


def test_the_page_of_malloc_leads_to_the_heap_s_own(trace, tmp_path):
    trace.text("report", "-o", tmp_path / "malloc.html")
    assert f"panoheap report {trace.path} --heap pool" in (tmp_path / "malloc.html").read_text()
    trace.text("report", *HEAP, "-o", tmp_path / "pool.html")
    page = (tmp_path / "pool.html").read_text()
    assert "<b>heap pool</b>" in page and "load_level" in page and "Other heaps" not in page


def test_its_limits_are_judged(trace):
    check(trace, POOL + "max_bytes = 3 MiB\n", 0)
    check(trace, POOL + "max_bytes = 2 MiB\n", 1)
    check(trace, POOL + "max_growth = 1 KiB\n", 1)


def test_a_broken_limit_is_reported_while_the_game_runs(game, tmp_path):
    stderr = hook(tmp_path, POOL + "max_bytes = 1 MiB\n", game).recording.stderr
    assert re.search(r"pool.*max_bytes", stderr), stderr


def test_a_realloc_is_one_call_and_a_failed_one_keeps_its_block(game, trace, tmp_path):
    grown = hook(tmp_path, POOL, game, "grow")
    summary = grown.json("summary", *HEAP)
    assert (summary["live_bytes"], summary["allocations"]) == (20500, 226)
    assert (summary["calls"]["realloc"], summary["failed_calls"]) == (4, 1)
    assert summary["unknown_frees"] == 0 and not summary["caveats"]
    assert "grow_list" in panoheap("diff", trace.path, grown.path, *HEAP).stdout
    check(grown, POOL + "max_failed_allocations = 0\n", 1)


def test_a_reset_frees_every_block(game, tmp_path):
    cleared = hook(tmp_path, POOL, game, "clear")
    assert heaps_of(cleared)["pool"]["live_bytes"] == 10000 and not caveats_of(cleared)


def test_a_reset_that_is_not_listed_is_noticed(game, tmp_path):
    cleared = hook(tmp_path, POOL.replace("reset", "; reset"), game, "clear")
    assert "released by no hooked function" in caveats_of(cleared)["inexact"]


def test_threads_hand_blocks_to_each_other(game, tmp_path):
    summary = hook(tmp_path, POOL, game, "threads").json("summary", *HEAP)
    assert (summary["allocations"], summary["live_bytes"]) == (221 + 2 * 8 * 5000, 20064)
    assert summary["unknown_frees"] == 0 and not summary["caveats"]


def test_a_forked_child_inherits_the_blocks_and_the_hooks(game, tmp_path):
    forked = hook(tmp_path, POOL + "max_bytes = 3 MiB\n", game, "fork")
    assert heaps_of(forked)["pool"]["live_bytes"] == 20555
    child = forked.json("summary", "--process", "#2", *HEAP)
    assert (child["live_bytes"], child["allocations"], child["frees"]) == (27777, 1, 1)
    assert child["unknown_frees"] == 0 and not child["caveats"]
    assert "load_enemy" in forked.text("peak", "--process", "#2", *HEAP)


def test_frees_of_blocks_from_a_pause_are_no_sign_of_a_wrong_signature(tmp_path):
    source = tmp_path / "game.c"
    source.write_text("""#include <stdlib.h>
        __attribute__((noipa)) void *take(size_t size) { return malloc(size); }
        __attribute__((noipa)) void give(void *block) { free(block); }
        int main(void) { for (int i = 0; i < 50; i++) give(take(24)); }""")
    trace = hook(tmp_path, "[heap pool]\nalloc = take(size)\nfree = give(ptr)\n",
                 build(source, tmp_path), flags=["--paused"])
    assert "paused" in caveats_of(trace) and "wrong_signature" not in caveats_of(trace)
    assert heaps_of(trace)["pool"]["allocations"] == 0


def test_a_stripped_game_is_hooked_by_offset(game, tmp_path):
    offsets = {name: int(offset, 16)
               for offset, name in re.findall(r"(\w+) T (pool_\w+)", run("nm", game).stdout)}
    run("strip", game, "-o", tmp_path / "bare")
    config = re.sub(r"pool_\w+", lambda name: f"bare+{offsets[name[0]]:#x}", POOL)
    assert heaps_of(hook(tmp_path, config, tmp_path / "bare"))["pool"]["allocations"] == 221


def test_heaps_chooses_among_the_sections(game, tmp_path):
    assert "pool" not in heaps_of(hook(tmp_path, POOL, game, flags=["--heaps", "malloc"]))
    assert "pool" in heaps_of(hook(tmp_path, POOL, game, flags=["--heaps", "lua, Pool"]))
    typo = hook(tmp_path, POOL, game, flags=["--heaps", "poll"], status=125)
    assert "--heaps cannot be 'poll'" in typo.recording.stderr


def test_the_config_may_be_a_pipe(game, tmp_path):
    done = run("bash", "-c", '"$0" record -o game.pht --config <(echo "$1") -- "$2"', PANOHEAP,
               POOL + "max_bytes = 1 MiB", game, cwd=tmp_path)
    assert "max_bytes" in done.stderr and "pool" in heaps_of(Trace(tmp_path / "game.pht"))


@pytest.mark.parametrize("right, wrong, clue", [
    ("pool_alloc(size, _, _)", "pool_alloc(_, _, size)", "for a size of 0x"),
    ("pool_free(ptr, _)", "pool_free(_, ptr)", "frees were of unknown addresses"),
    ("alloc = pool_alloc(size, _, _)", "", "frees were of unknown addresses"),
])
def test_a_wrong_signature_is_reported_and_never_passes(tmp_path, game, right, wrong, clue):
    run("strip", "-g", game, "-o", tmp_path / "game")
    trace = hook(tmp_path, POOL.replace(right, wrong), tmp_path / "game")
    assert clue in caveats_of(trace)["wrong_signature"] and clue in trace.recording.stderr
    assert trace.recording.stdout == "played\n"
    assert heaps_of(trace)["pool"]["peak_bytes"] < 16 << 20
    check(trace, "[heap pool]\nmax_bytes = 1 GiB\n", 2)
    check(trace, "[total]\nmax_bytes = 1 GiB\n", 2)


def test_a_function_that_allocates_and_is_not_listed_is_noticed(tmp_path):
    source = tmp_path / "game.c"
    source.write_text("""#include <stdlib.h>
        #define CALLED __attribute__((noipa))
        CALLED void *take(size_t size) { return malloc(size); }
        CALLED void *take_other(size_t size) { return malloc(size); }
        CALLED void give(void **block) { if (*block != (void *)"") free(*block); *block = NULL; }
        int main(int count, char **words) {
            for (int i = 0; i < 100 && words; i++) {
                void *own = take(24), *other = i % 4 || count == 1 ? "" : take_other(500);
                give(&own), give(&other);
            }
        }""")
    game, config = build(source, tmp_path), "[heap pool]\nalloc = take(size)\nfree = give(*ptr)\n"
    twin = hook(tmp_path, config, game)
    assert heaps_of(twin)["pool"]["live_bytes"] == 0 and not caveats_of(twin)
    trace = hook(tmp_path, config, game, "other")
    assert "blocks that no hooked function gave" in caveats_of(trace)["hooks_partial"]
    check(trace, config + "max_bytes = 100\n", 2)


def test_debug_information_shows_a_size_that_is_merely_too_small(tmp_path, game):
    trace = hook(tmp_path, POOL.replace("(size, _, _)", "(_, size, _)"), game)
    assert "its size is the parameter `tag`" in caveats_of(trace)["wrong_signature"]
    check(trace, "[heap pool]\nmax_bytes = 1 MiB\n", 2)


def test_an_inlined_allocator_is_a_caveat_that_spoils_only_its_own_limits(tmp_path):
    game = build("heaps/pool.c", tmp_path,
                 "-DALLOCATOR=extern inline __attribute__((always_inline))")
    trace = hook(tmp_path, POOL.replace("free =", "; free ="), game)
    assert re.search(r"also inlined into (make_sparks|load_level|work|main|in_child)",
                     caveats_of(trace)["hooks_partial"])
    check(trace, "[heap pool]\nmax_bytes = 1 GiB\n", 2)
    check(trace, "[total]\nmax_bytes = 1 GiB\n", 0)


def test_a_heap_without_a_call_does_not_pass(game, tmp_path):
    config = "[heap pool]\nrealloc = pool_realloc(ptr, size)\nmax_bytes = 1 MiB\n"
    trace = hook(tmp_path, config, game)
    assert "never allocated" in caveats_of(trace)["hooks_partial"]
    check(trace, config, 2)


def test_a_function_that_a_launcher_hides_is_missed_at_the_end(game, tmp_path):
    config = POOL + "alloc = pool_gone(size)\n"
    trace = hook(tmp_path, config, "sh", "-c", f"exec {game}")
    assert "has a function pool_gone" in caveats_of(trace)["not_hooked"]
    check(trace, "[total]\nmax_bytes = 1 GiB\n", 2)
    check(hook(tmp_path, config + "optional = yes\n", "sh", "-c", f"exec {game}"), POOL
          + "max_bytes = 3 MiB\n", 0)


def test_where_code_may_not_be_changed_the_game_runs_and_check_fails(game, tmp_path):
    forbid = build("heaps/forbid_code.c", tmp_path)
    trace = hook(tmp_path, POOL, "env", forbid, game)
    assert trace.recording.stdout == "played\n"
    assert "forbids changing code" in caveats_of(trace)["not_hooked"]
    check(trace, "[total]\nmax_bytes = 1 GiB\n", 2)


@pytest.mark.parametrize("line, cause", [
    ("alloc = pool_alloc", "takes a function and its arguments"),
    ("alloc = pool_alloc(_, _)", "which argument is the size"),
    ("alloc = pool_alloc(size, tag)", "cannot be 'tag'"),
    ("free = pool_free(ptr, ptr)", "two arguments are the ptr"),
    ("free = pool_free(ptr)", "needs an alloc"),
    ("aloc = pool_alloc(size)", "did you mean 'alloc'"),
    ("alloc = pool_allot(size)", "pool_allot was not found"),
    ("alloc = gmae+0x1230(size)", "loads no module gmae"),
    ("alloc = malloc(size)", "the recorder itself uses"),
    ("alloc = pool_alloc(size)\nreset = pool_clear(pool)", "which argument is the pool"),
])
def test_a_bad_section_is_refused_before_the_game_runs(game, tmp_path, line, cause):
    done = hook(tmp_path, f"[heap pool]\n{line}\n", game, status=125).recording
    assert "hooks.ini:2" in done.stderr and cause in done.stderr and not done.stdout


TAKE = """[heap pool]
alloc = take(size)
alloc = take_zeroed(size)
realloc = resize(ptr, size)
free = give(ptr)
"""


@pytest.fixture(scope="module")
def nesting(tmp_path_factory):
    return build("heaps/nesting.c", tmp_path_factory.mktemp("nesting"))


def test_a_block_is_freed_after_its_realloc_has_jumped_out(nesting, tmp_path):
    summary = hook(tmp_path, TAKE, nesting).json("summary", *HEAP)
    assert (summary["live_bytes"], summary["calls"]["realloc"], summary["frees"]) == (0, 1, 2)


def test_a_handler_s_block_is_no_part_of_the_call_that_it_interrupts(nesting, tmp_path):
    trace = hook(tmp_path, TAKE, nesting, "signal")
    assert heaps_of(trace)["pool"]["live_bytes"] == 5010 and not caveats_of(trace)
    assert trace.total("calls", "on_signal", *HEAP) == 1


def test_a_game_that_never_calls_malloc_is_picked_before_its_launcher(nesting, tmp_path):
    trace = hook(tmp_path, TAKE, "sh", "-c", f"{nesting} signal; true")
    assert "nesting (pid" in trace.recording.stderr
    check(trace, TAKE + "max_bytes = 6000\n", 1)
    check(trace, TAKE + "max_bytes = 7000\n", 0)


def test_a_pool_may_start_where_its_block_of_another_does(nesting, tmp_path):
    trace = hook(tmp_path, "[heap pool]\nalloc = arena_take(pool, size)\n"
                           "reset = arena_clear(pool)\n", nesting)
    heap = heaps_of(trace)["pool"]
    assert (heap["peak_bytes"], heap["live_bytes"]) == ((2 << 20) + 350, (2 << 20) + 50)
    assert heap["allocations"] == 12 and not caveats_of(trace)


@pytest.mark.parametrize("function", ["take_span(_, size)", "try_take(size, _)"])
def test_a_result_that_is_no_block_never_passes(nesting, tmp_path, function):
    run("strip", "-g", nesting, "-o", tmp_path / "game")
    config = f"[heap pool]\nalloc = {function}\nmax_bytes = 5000\n"
    trace = hook(tmp_path, config, tmp_path / "game")
    is_in_x8 = IS_ARM and "span" in function  # the result's address, which is then no argument
    words = "which argument is `size`" if is_in_x8 else "returned the same as the one before"
    assert words in caveats_of(trace)["wrong_signature"]
    check(trace, config, 2)


def test_debug_information_shows_a_result_that_is_no_block(nesting, tmp_path):
    done = hook(tmp_path, "[heap pool]\nalloc = take_span(size)\n", nesting, status=125).recording
    assert "returns a large structure" in done.stderr


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    return build("heaps/plugin.c", folder), build("heaps/plugin.c", folder, "-DPLUGIN", "-shared",
                                                  "-fPIC", name="libplugin.so")


def test_a_library_is_hooked_each_time_that_it_is_loaded(loader, tmp_path):
    trace = hook(tmp_path, "[heap pool]\nalloc = plugin_alloc(size)\n", *loader)
    assert heaps_of(trace, "--process", "#1")["pool"]["live_bytes"] == 222
    assert heaps_of(trace, "--process", "#2")["pool"]["live_bytes"] == 322
    assert not caveats_of(trace, "--process", "#2")


def test_a_library_is_found_through_the_game_s_own_search_path(loader, tmp_path):
    source = tmp_path / "game.c"
    source.write_text("void run_plugin(void); int main(void) { run_plugin(); }")
    game = build(source, tmp_path, f"-L{loader[1].parent}", "-lplugin")
    env = {"LD_LIBRARY_PATH": loader[1].parent}
    trace = hook(tmp_path, "[heap pool]\nalloc = plugin_alloc(size)\n", game, env=env)
    assert heaps_of(trace)["pool"]["live_bytes"] == 111
    hook(tmp_path, "[heap pool]\nalloc = plugin_allot(size)\n", game, env=env, status=125)


def test_a_library_that_is_out_of_sight_is_named(loader, tmp_path):
    game = build("heaps/plugin.c", tmp_path)
    refused = hook(tmp_path, "[heap pool]\nalloc = plugin_alloc(size)\n", game, "x", status=125)
    assert "MODULE:NAME" in refused.recording.stderr
    trace = hook(tmp_path, "[heap pool]\nalloc = libplugin.so:plugin_alloc(size)\n", game, "x",
                 env={"PLUGIN": loader[1]})
    assert heaps_of(trace, "--process", "#1")["pool"]["live_bytes"] == 222


@pytest.mark.parametrize("flags, heap", [([], "malloc"), (["-DMAPPED"], "mapped")])
def test_the_summary_points_at_a_block_that_looks_like_an_allocator_s(tmp_path, flags, heap):
    trace = record(tmp_path, build("heaps/pool.c", tmp_path, *flags))
    likely = trace.json("summary")["likely_allocator"]
    assert (likely["heap"], likely["bytes"], owner(likely)) == (heap, 16 << 20, "pool_init")
    text = trace.text("summary")
    assert "from pool_init" in text and "--heaps all" in text and "  [heap pool]\n" in text
    section = likely["section"].replace("Pool_Alloc", "pool_alloc").replace("Pool_C", "pool_c")
    assert heaps_of(hook(tmp_path, section.replace("Pool_F", "pool_f"), tmp_path / "pool"))["pool"]


def test_a_large_block_that_passes_is_not_taken_for_an_allocator_s(tmp_path):
    source = tmp_path / "level.c"
    source.write_text("#include <panoheap/marks.h>\n#include <stdlib.h>\nvoid *volatile block;"
                      "int main(void) { for (int i = 0; i < 50; i++) { ph_mark_frame();"
                      "if (i == 1) block = malloc(32 << 20); if (i == 20) free(block); } }")
    assert "likely_allocator" not in record(tmp_path, build(source, tmp_path)).json("summary")


def marks_of(trace):
    return [(mark["name"], mark["frame"]) for mark in trace.json("summary")["marks"]]


def test_each_entry_to_a_function_sets_a_mark(game, tmp_path):
    trace = record(tmp_path, game, "clear", flags=["--mark", "function:load_level",
                                                   "--mark", "function:pool_clear"])
    assert marks_of(trace) == [("load_level", 7), ("pool_clear", 10)]
    assert trace.json("summary", "--from", "load_level")["frames"] == 14


def test_a_hooked_function_can_also_set_a_mark(game, tmp_path):
    trace = hook(tmp_path, POOL, game, "clear", flags=["--mark", "function:pool_clear"])
    assert marks_of(trace) == [("pool_clear", 10)]
    assert heaps_of(trace)["pool"]["live_bytes"] == 10000


@pytest.mark.parametrize("mark, cause", [("function:load_lever", "load_lever was not found"),
                                         ("load_level", "use function:NAME")])
def test_a_bad_mark_is_refused(game, tmp_path, mark, cause):
    assert cause in record(tmp_path, game, flags=["--mark", mark], status=125).recording.stderr


def test_one_function_may_end_frames_and_set_marks_without_breakpoints(game, tmp_path):
    forbid = build("record/forbid.c", tmp_path)
    run(forbid, PANOHEAP, "record", "-o", "game.pht", "--frames", "function:game_tick", "--mark",
        "function:game_tick", "--", game, "ticks", cwd=tmp_path)
    summary = Trace(tmp_path / "game.pht").json("summary")
    assert summary["frame_source"] == "function"
    assert summary["frames"] == summary["mark_count"] == 20
