"""`record --pid` never changes or hangs the game. Each program checks itself."""
import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import LAPS, Attachable, Running, wait_until
from harness import BUILD, ROOT, build

IS_FULL = bool(os.environ.get("PANOHEAP_TEST_GAMES"))

full_length = pytest.mark.skipif(not IS_FULL, reason="run with scripts/test --games")


@pytest.mark.parametrize("place", [
    "in_malloc", "in_handler", "in_loader", "with_lock", "in_sigsuspend", "with_state", "in_fiber",
    "in_memset", "in_epoll", "without_main"])
def test_a_thread_goes_on_unchanged(tmp_path, places, place):
    with Running(tmp_path, places, place) as game:
        for _ in range(20 if IS_FULL else 2):
            game.attach(duration="2ms")
            game.wait_for_a_lap()


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                       "libmimalloc.so", BUILD / "libpanoheap-malloc.so"],
                         ids=lambda name: Path(name).name)
def test_inside_another_allocator(tmp_path, places, allocator):
    with Running(tmp_path, places, "in_malloc", env={"LD_PRELOAD": str(allocator)}) as game:
        for _ in range(20 if IS_FULL else 2):
            with game.recording() as trace:
                laps = game.get(LAPS)
                wait_until(lambda: game.get(LAPS) > laps + 100)
        summary = trace.json("summary")
    assert summary["allocations"] >= 100 and summary["live_blocks"] in (63, 64)
    assert [caveat["kind"] for caveat in summary["caveats"]] == ["attached"]


@pytest.mark.parametrize("place", ["in_nanosleep", "in_poll", "in_pselect", "in_semaphore"])
def test_a_sleep_neither_ends_early_nor_starts_over(tmp_path, places, place):
    """If each round began the sleep anew, it would never end."""
    with Running(tmp_path, places, place, 500) as game:
        for rounds in itertools.count():
            game.attach(duration="1ms")
            if game.get(LAPS) > 1:
                break
            assert rounds < 200


@pytest.mark.parametrize("need", ["signal", "worker"])
def test_a_collector_that_has_stopped_the_world_gets_the_borrowed_thread_back(tmp_path, need):
    with Running(tmp_path, build("attach/stops_world.c", tmp_path, "-O2"), need) as game:
        assert game.attach(duration="1ms").json("summary")["complete"]
        game.wait_for_a_lap()


def test_panoheap_may_be_killed_once_loading_has_gone_on(tmp_path):
    with Running(tmp_path, build("attach/stops_world.c", tmp_path, "-O2"), "worker") as game:
        game.attach(prefix=[build("attach/die_at.c", tmp_path), 0], status=128 + signal.SIGKILL)
        game.wait_for_a_lap()


@pytest.mark.parametrize("place", ["in_fiber", "in_nanosleep", "in_malloc", "with_state",
                                   "with_roots"])
def test_panoheap_may_be_killed_at_any_step(tmp_path, places, place):
    killer = build("attach/die_at.c", tmp_path)
    stride = 1 if IS_FULL else 13
    for step in range(1 + len(place) % stride, 200, stride):
        with Running(tmp_path, places, place, 20) as game:
            ended = game.attach(duration="1ms", prefix=[killer, step], status=None).recording
            assert ended.returncode in (0, 128 + signal.SIGKILL), ended.stderr
            game.wait_for_a_lap()
            if IS_FULL or step % 3 == 0:
                game.attach(duration="1ms")
        if ended.returncode == 0:
            break
    assert step > 50


def test_many_rounds_on_a_busy_program_leave_nothing_behind(tmp_path):
    rounds = 200 if IS_FULL else 12
    with Running(tmp_path, build("attach/busy.c", tmp_path)) as game:
        sizes = []
        for number in range(rounds):
            end = (signal.SIGINT, signal.SIGKILL, signal.SIGTERM)[number % 3]
            flags = ["--sample=4KiB"] if number % 5 == 4 else []
            with game.recording(*flags, end=end, status=-end * (end == signal.SIGKILL)) as trace:
                for _ in range(8):
                    game.wait_for_a_lap()
            if end != signal.SIGKILL and not flags:
                summary = trace.json("summary")
                assert [caveat["kind"] for caveat in summary["caveats"]] == ["attached"]
                assert summary["frames"] >= 7 and summary["live_blocks"] < 400
                assert game.shared_segments() == 0
                sizes.append(int(game.status("VmSize")))
        game.attach()

        # A collector that lags can double the rings, whose space later rounds reuse. That is one
        # step, where a pile would grow in every round.
        later = range(len(sizes) // 2, len(sizes))
        steps = sorted(max(sizes[i] - max(sizes[:i]), 0) for i in later)
        assert sum(steps[:-1]) < 4 << 10 and steps[-1] < 128 << 10


def test_a_game_that_is_starting_or_ending(tmp_path, places):
    for number in range(100 if IS_FULL else 6):
        script = f"sleep 0.0{number % 5}; exec {places} flags in_poll 1"
        (tmp_path / "flags").write_bytes(bytes([number % 2]) + bytes(23))
        with subprocess.Popen(["sh", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as game:
            ended = Attachable(tmp_path, game.pid).attach(duration="60ms", status=None).recording
            assert ended.returncode == 0 or "it has ended" in ended.stderr \
                or "it is ending" in ended.stderr, ended.stderr
            with (tmp_path / "flags").open("r+b") as flags:
                flags.write(b"\1")
            assert game.communicate()[0] == b"ready\nok\n" and game.returncode == 0


@pytest.mark.parametrize("name, program, frames", [
    ("love", "love", 30000 if IS_FULL else 10 ** 6),
    pytest.param("vkcube", "vkcube", 6000, marks=full_length),
    pytest.param("godot", "godot3-server", 4000, marks=full_length)])
def test_rounds_on_a_real_game(tmp_path, name, program, frames):
    env = {**os.environ, "WORKLOAD_FRAMES": str(frames), "WORKLOAD_THREADS": "2"}
    command = [ROOT / "tests/games/workload", name, "sh", "-c", 'echo $$; exec "$@"', "sh"]
    with subprocess.Popen(command, env=env, text=True, stdout=subprocess.PIPE) as workload:
        game, seen = Attachable(tmp_path, int(workload.stdout.readline())), []
        wait_until(lambda: game.status("Name") == program)
        if name == "vkcube":
            game.skip_without_breakpoints()
        try:
            while len(seen) < (20 if IS_FULL else 2):
                summary = game.attach(duration="150ms").json("summary")
                assert summary["complete"]
                if name == "godot" or summary["frame_source"] == "present":
                    seen.append([caveat["kind"] for caveat in summary["caveats"]])
        finally:
            if not IS_FULL:
                os.kill(game.pid, signal.SIGTERM)
        output = workload.communicate()[0]
    assert workload.returncode == (0 if IS_FULL else 128 + signal.SIGTERM)
    assert not IS_FULL or name == "vkcube" or f"frames: {frames}" in output
    assert seen[-1] == ["attached"]
