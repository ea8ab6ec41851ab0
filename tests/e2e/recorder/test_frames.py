"""Where frames come from, and what is measured beside the calls."""
import re

import pytest

from harness import PANOHEAP, Trace, build, record, run

MIB = 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("frames")


@pytest.fixture(scope="module")
def graphics(folder):
    return build("record/graphics.c", folder, "-shared", "-fPIC", "-O0", name="libgraphics.so")


@pytest.fixture(scope="module")
def fetches(folder):
    return build("record/fetches.c", folder)


@pytest.fixture(scope="module")
def ticks(folder):
    return build("record/ticks.c", folder)


def frames_of(trace):
    summary = trace.json("summary")
    return summary["frame_source"], summary["frames"]


@pytest.mark.parametrize("how", ["renderer", "surface"])
def test_real_sdl2(tmp_path, how):
    trace = record(tmp_path, build("record/presents.c", tmp_path, "-lSDL2"), how,
                   env={"SDL_VIDEODRIVER": "dummy", "SDL_FRAMEBUFFER_ACCELERATION": "0"})
    assert frames_of(trace) == ("present", 12)
    assert trace.json("peak")["peak_frame"] == 7


@pytest.mark.parametrize("name, flags", [
    ("SDL_Flip", []),
    ("SDL_GL_SwapBuffers", ["-Wl,-z,now"]),
    ("SDL_GL_SwapWindow", ["-fno-plt"]),
    ("glXSwapBuffers", ["-no-pie", "-fno-pie"]),
    ("eglSwapBuffers", ["-Wl,--hash-style=sysv"]),
])
def test_a_linked_present_counts_once(graphics, tmp_path, name, flags):
    game = build("record/fetches.c", tmp_path, f"-DLINKED={name}", graphics, *flags)
    assert frames_of(record(tmp_path, game)) == ("present", 5)


@pytest.mark.parametrize("how, name", [
    ("dlsym", "SDL_GL_SwapWindow"),
    ("default", "eglSwapBuffers"),
    ("glXGetProcAddressARB", "glXSwapBuffers"),
    ("eglGetProcAddress", "eglSwapBuffersWithDamageKHR"),
    ("vulkan", "vkQueuePresentKHR"),
])
def test_a_present_fetched_by_name_counts_once(graphics, fetches, tmp_path, how, name):
    assert frames_of(record(tmp_path, fetches, graphics, how, name)) == ("present", 5)


@pytest.mark.parametrize("flags", [[], ["-nostartfiles"]], ids=["usual", "bare"])
def test_a_local_plugin_s_present_counts(graphics, fetches, tmp_path, flags):
    plugin = build("record/fetches.c", tmp_path, "-DLINKED=SDL_Flip", "-shared", "-fPIC", graphics,
                   *flags)
    assert frames_of(record(tmp_path, fetches, plugin, "plugin", "")) == ("present", 5)


def record_function(folder, game, function):
    return record(folder, game, flags=["--frames", f"function:{function}"])


def check_ticks(trace):
    """A frame ends when the function is entered, so tick N runs in frame N + 1."""
    assert frames_of(trace) == ("function", 400)
    sizes = [frame["allocated_bytes"] >> 10 for frame in trace.json("frames")["frames"]]
    assert sizes[:400] == list(range(400))


def test_each_call_of_a_function_ends_a_frame(ticks, tmp_path):
    check_ticks(record_function(tmp_path, ticks, "game_tick"))


def test_a_function_of_a_stripped_game_is_named_by_offset(ticks, tmp_path):
    offset = re.search(r"(\w+) t game_tick", run("nm", ticks).stdout).group(1)
    run("strip", ticks, "-o", tmp_path / "stripped")
    check_ticks(record_function(tmp_path, tmp_path / "stripped", f"stripped+{int(offset, 16):#x}"))


def test_a_function_that_does_not_exist_is_reported(ticks, tmp_path):
    trace = record_function(tmp_path, ticks, "game_tock")
    assert "has a function game_tock" in trace.recording.stderr
    assert frames_of(trace)[0] == "time"


def test_where_breakpoints_are_forbidden_the_function_is_patched(ticks, tmp_path):
    forbid = build("record/forbid.c", tmp_path, "-DCALL=SYS_perf_event_open")
    run(forbid, PANOHEAP, "record", "-o", "game.pht", "--frames", "function:game_tick", "--", ticks,
        cwd=tmp_path)
    check_ticks(Trace(tmp_path / "game.pht"))


def test_an_sdl_that_is_linked_in_gives_frames(tmp_path):
    if run("pkg-config", "--exists", "sdl2-compat", status=None).returncode == 0:
        pytest.skip("this SDL 2 is a layer over SDL 3, and has no static library")
    flags = run("pkg-config", "--cflags", "--static", "--libs", "sdl2").stdout.split()
    game = build("heaps/static_sdl.c", tmp_path,
                 *("-l:libSDL2.a" if flag == "-lSDL2" else flag for flag in flags))
    trace = record(tmp_path, game,
                   env={"SDL_VIDEODRIVER": "dummy", "SDL_FRAMEBUFFER_ACCELERATION": 0})
    assert frames_of(trace) == ("present", 30) and not trace.json("summary")["caveats"]


def test_processors_that_are_only_possible_get_no_breakpoint(ticks, tmp_path):
    if run("unshare", "-rm", "true", status=None).returncode != 0:
        pytest.skip("needs namespaces")
    record_function(tmp_path, ticks, "game_tick")
    (tmp_path / "possible").write_text("0-767\n")
    script = 'mount --bind possible /sys/devices/system/cpu/possible && "$@"'
    run("unshare", "-rm", "sh", "-c", script, "-", PANOHEAP, "record", "-o", "many.pht", "--frames",
        "function:game_tick", "--", ticks, cwd=tmp_path)
    check_ticks(Trace(tmp_path / "many.pht"))


def test_time_slices_have_the_length_that_was_asked_for(tmp_path):
    trace = record(tmp_path, "sleep", "0.1", flags=["--frames", "time:5ms"])
    lengths = [frame["duration_ns"] for frame in trace.json("frames")["frames"]]
    assert len(lengths) >= 20 and set(lengths[:-1]) == {5_000_000}


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_times_mappings_faults_and_names(tmp_path, clock):
    slow = build("record/slow.c", tmp_path, "-shared", "-fPIC", name="libslow.so")
    trace = record(tmp_path, build("record/measured.c", tmp_path, slow), flags=["--clock", clock])
    frames = trace.json("frames")["frames"]
    calls = {call["size"]: call for call in trace.json("spikes")["calls"]
             if call["duration_ns"] > 25_000_000}
    for size, name, function, frame, least_ns in [(7001, "malloc", "allocate_slowly", 2, 30e6),
                                                  (7002, "free", "free_slowly", 3, 60e6)]:
        call = calls[size]
        assert (call["call"], call["frame"]) == (name, frame)
        assert call["stack"][0]["function"] == function
        assert least_ns * 0.999 <= call["duration_ns"] <= frames[frame - 1]["duration_ns"] + 1000

    assert 4096 - 32 <= frames[3]["minor_faults"] <= 4096 + 32
    summary = trace.json("summary")
    assert 16 * MIB < summary["peak_rss_bytes"] < 24 * MIB
    assert summary["mapped_bytes"] == summary["peak_mapped_bytes"] == 20 * MIB
    assert "mixer" in [thread["name"] for thread in summary["by_thread"]]


def test_a_run_of_a_moment_still_has_its_resident_memory(tmp_path):
    assert record(tmp_path, "ls").json("summary")["peak_rss_bytes"] > MIB
