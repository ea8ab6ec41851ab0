"""What a trace of `record --pid` holds, and what the analyses make of it."""
import shutil
import signal

import pytest

from attaching import COMMAND, Running, wait_until
from harness import BUILD, PANOHEAP, PRELOAD, build, panoheap

SCENE, EXIT, CRASH, EXEC, CHECK_UNHOOKED = range(1, 6)
LEAKS = {"leaks": 1001, "leaks_through_copy": 2001, "leaks_through_libc": 5,
         "leaks_through_new": 4001, "plugin_leaks": 3001, "frees_everything": 0}


def build_game(folder, *flags):
    build("attach/window.c", folder, "-shared", "-fPIC", name="libwindow.so")
    build("attach/window.c", folder, "-shared", "-fPIC", "-DPLUGIN", name="plugin.so")
    return build("attach/game.cpp", folder, "-O1", *flags, "-L.", "-lwindow", "-Wl,-rpath,$ORIGIN")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_game(tmp_path_factory.mktemp("game"))


def start(folder, program, mode="plain", **options):
    if folder != program.parent:
        shutil.copy(program.parent / "plugin.so", folder)
    return Running(folder, program, mode, **options)


def record_scene(game, *flags, **options):
    with game.recording(*flags, **options) as trace:
        game.command(SCENE)
    return trace


def kinds(answer):
    return [caveat["kind"] for caveat in answer["caveats"]]


def assert_knows_the_scene(trace):
    assert {site: trace.total("live-bytes", site) for site in LEAKS} == \
        {site: 20 * size for site, size in LEAKS.items()}
    summary = trace.json("summary")
    assert (summary["frames"], kinds(summary)) == (20, ["attached"])
    assert summary["complete"] and summary["unknown_frees"] >= 20


@pytest.fixture(scope="module")
def scene(tmp_path_factory, program):
    with start(tmp_path_factory.mktemp("scene"), program) as game:
        return record_scene(game)


def test_each_attach_may_sample_or_not(tmp_path, program):
    with start(tmp_path, program) as game:
        rough = record_scene(game, "--sample=2KiB", "--sample-seed", "1")
        assert set(kinds(rough.json("leaks"))) == {"attached", "sampled"}
        assert rough.total("live-bytes", "leaks_through_new") == 20 * 4001
        assert rough.total("live-bytes", "frees_everything") == 0
        for flags in ([], ["--sample=1"]):
            trace = record_scene(game, *flags)
            assert {site: trace.total("live-bytes", site) for site in LEAKS} == \
                {site: 20 * size for site, size in LEAKS.items()}


def test_every_way_to_the_allocator_and_the_window_is_seen(scene):
    assert_knows_the_scene(scene)
    assert scene.total("live-bytes", "maps", "--heap", "mapped") == 20 << 20
    assert scene.json("summary", "--heap", "level")["live_bytes"] == 100
    assert scene.json("leaks", "--from", "scene")["sites"]
    assert not scene.json("faults")["faults"]


@pytest.mark.parametrize("flags", [["-fno-plt", "-Wl,-z,now,-z,relro"], ["-no-pie", "-fno-pic"]],
                         ids=["relro", "no-pie"])
def test_other_ways_to_link(tmp_path, flags):
    with start(tmp_path, build_game(tmp_path, *flags)) as game:
        assert_knows_the_scene(record_scene(game))
        game.command(CHECK_UNHOOKED)


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                       "libmimalloc.so", "libpanoheap-malloc.so"])
def test_other_allocators(tmp_path, program, allocator):
    env = {"LD_PRELOAD": allocator, "LD_LIBRARY_PATH": str(BUILD)}
    with start(tmp_path, program, env=env) as game:
        game.attach()
        assert_knows_the_scene(record_scene(game))
        game.command(CHECK_UNHOOKED)


def test_a_free_that_is_not_seen_gets_a_caveat(tmp_path, program):
    with start(tmp_path, program, "hidden_free") as game:
        trace = record_scene(game)
    assert check(trace, tmp_path, "total", "max_bytes = 1 KiB")["outcome"] == "unjudged"
    caveats = trace.json("leaks")["caveats"]
    assert any(caveat["kind"] == "inexact" and "pointer to free" in caveat["message"]
               for caveat in caveats)


@pytest.mark.parametrize("mode", ["hidden_present", "plain"])
def test_a_breakpoint_counts_the_presents_that_pass_no_hook(tmp_path, program, mode):
    with start(tmp_path, program, mode) as game:
        game.skip_without_breakpoints()
        with game.recording() as trace:
            wait_until(lambda: game.has_breakpoints(trace.recording))
            for _ in range(30):
                game.wait_for_a_lap()
            game.command(SCENE)
    assert_knows_the_scene(trace)


def test_frames_from_a_function(tmp_path, program):
    with start(tmp_path, program) as game:
        game.skip_without_breakpoints()
        summary = record_scene(game, "--frames", "function:tick").json("summary")
    assert (summary["frame_source"], summary["frames"]) == ("function", 20)


def test_sampling_starts_anew_each_time(tmp_path, program):
    with start(tmp_path, program) as game:
        record_scene(game, "--sample=1MiB")
        trace = record_scene(game, "--sample=1KiB")
        assert trace.total("live-bytes", "leaks_through_new") == 20 * 4001
        assert set(kinds(trace.json("summary"))) == {"attached", "sampled"}
        assert trace.json("summary")["unknown_frees"] == 0


@pytest.mark.parametrize("limit, status", [
    ("max_allocations_per_frame = 1000000", 0), ("max_allocations_per_frame = 1", 1),
    ("max_growth = 1 MiB", 0), ("max_growth = 1 KiB", 2),
    ("max_bytes = 1 GiB", 2), ("max_bytes = 1 KiB", 1),
    ("max_rss = 1 GiB", 2), ("max_mapped_bytes = 1 GiB", 2), ("max_mapped_growth = 1 GiB", 2),
    ("max_mapped_growth = 1 KiB", 2), ("max_mapped_bytes = 1 KiB", 1),
    ("max_increase = 50%", 2), ("max_lost = 0", 2)])
def test_check_passes_only_what_the_trace_can_vouch_for(tmp_path, scene, limit, status):
    (tmp_path / "panoheap.ini").write_text(f"[panoheap]\nwarmup = 2\n[total]\n{limit}\n")
    scene.text("check", "--baseline", scene.path, cwd=tmp_path, status=status)


def check(trace, folder, section, limit, warmup=1):
    (folder / "panoheap.ini").write_text(f"[panoheap]\nwarmup = {warmup}\n[{section}]\n{limit}\n")
    [verdict] = trace.json("check", cwd=folder, status=None)["checks"]
    return verdict


def test_blocks_that_replace_earlier_ones_are_not_called_growth(tmp_path, program):
    """Each of 20 frames leaks 10 kB, and the first five replace 100 kB each."""
    config = tmp_path / "live.ini"
    config.write_text("[total]\nmax_growth = 300 KiB\nmax_allocations_per_frame = 1\n")
    with start(tmp_path, program, "replaces") as game:
        trace = record_scene(game, "--config", config)
    assert "max_allocations_per_frame" in game.messages and "max_growth" not in game.messages
    for warmup in 1, 4:
        verdict = check(trace, tmp_path, "total", "max_growth = 200 KiB", warmup)
        assert verdict["outcome"] == "unjudged" and "up to frame 5;" in verdict["message"]
    assert check(trace, tmp_path, "total", "max_growth = 200 KiB", 5)["outcome"] == "passed"
    assert check(trace, tmp_path, "total", "max_growth = 100 KiB", 5)["outcome"] == "failed"
    assert check(trace, tmp_path, "heap malloc", "max_growth = 100 KiB", 5)["outcome"] == "failed"


def test_samples_cannot_tell_growth_from_replacement(tmp_path, program):
    with start(tmp_path, program, "replaces") as game:
        trace = record_scene(game, "--sample=1")
    assert check(trace, tmp_path, "total", "max_growth = 300 KiB")["outcome"] == "unjudged"


def test_a_name_that_may_have_been_given_earlier_does_not_pass(tmp_path, program, scene):
    with start(tmp_path, program, "names") as game:
        trace = record_scene(game)
    for subject, section, most, outcome in [
            (trace, "system audio", 1, "unjudged"), (trace, "system audio", 0, "failed"),
            (trace, "arena level", 1, "unjudged"), (scene, "arena level", 1, "passed")]:
        verdict = check(subject, tmp_path, section, f"max_allocations_per_frame = {most}")
        assert verdict["outcome"] == outcome


@pytest.mark.parametrize("flags, outcome, source", [([], "unjudged", "api"),
                                                    (["-DPH_MARKS_OFF"], "passed", "time")])
def test_marks_around_a_loop_that_was_running(tmp_path, flags, outcome, source):
    with Running(tmp_path, build("attach/tagged.c", tmp_path, "-O1", *flags)) as game:
        trace = game.record_laps(80)
    summary = trace.json("summary")
    assert summary["frame_source"] == source and (source == "time" or summary["frames"] >= 80)
    verdict = check(trace, tmp_path, "system audio", "function = mix\nmax_call_time = 60 s")
    assert verdict["outcome"] == outcome


def test_no_limits_are_taken_from_it(tmp_path, scene):
    assert "--pid" in panoheap("init", scene.path, cwd=tmp_path, status=2).stderr


def test_earlier_blocks_are_not_called_waste(scene):
    parts = scene.json("account")["parts"]
    assert not any(part["kind"] == "allocator" for part in parts)
    assert sum(part["resident_bytes"] for part in parts if part["kind"] == "unknown") > 9e6
    assert "attached" in kinds(scene.json("leaks"))


def test_the_page_claims_no_fragmentation_and_no_shutdown(tmp_path, scene):
    scene.text("report", "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "earlier blocks are unknown" in page and 'id="fragmentation"' not in page
    for text in page, scene.text("summary"):
        assert "in the last moment" in text and "in shutdown" not in text


@pytest.mark.parametrize("command, caveat", [(EXIT, "exit_status"), (CRASH, "crashed")])
def test_the_games_end_ends_the_recording(tmp_path, program, command, caveat):
    with start(tmp_path, program) as game:
        with game.recording(end=None) as trace:
            game.command(SCENE)
            game.set(COMMAND, command)
        assert game.process.wait() == (3 if command == EXIT else -signal.SIGSEGV)
    summary = trace.json("summary")
    assert summary["complete"] and set(kinds(summary)) == {"attached", caveat}
    assert summary["frames"] == 20 and trace.total("live-bytes", "leaks") == 20 * LEAKS["leaks"]


def test_the_next_program_of_the_process_is_recorded_too(tmp_path, program):
    with start(tmp_path, program) as game:
        with game.recording() as trace:
            game.command(EXEC)
            assert "Ctrl-C ends the recording" in trace.recording.stderr.readline()
            game.command(SCENE)
    assert_knows_the_scene(trace)
    assert len(trace.json("summary")["processes"]) == 2


def test_the_game_unhooks_itself_after_panoheap_was_killed(tmp_path, program):
    with start(tmp_path, program) as game:
        with game.recording(end=signal.SIGKILL, status=-signal.SIGKILL):
            assert game.shared_segments()
        wait_until(lambda: not game.shared_segments())
        game.wait_for_a_lap()
        game.command(CHECK_UNHOOKED)
        assert_knows_the_scene(record_scene(game))


def test_another_copy_of_panoheap_can_attach_next(tmp_path, program):
    (tmp_path / "copy").mkdir()
    for file in PANOHEAP, PRELOAD:
        shutil.copy(file, tmp_path / "copy")
    with start(tmp_path, program) as game:
        game.attach(program=tmp_path / "copy/panoheap")
        shutil.rmtree(tmp_path / "copy")
        assert_knows_the_scene(record_scene(game))
