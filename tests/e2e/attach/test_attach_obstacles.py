"""What `record --pid` refuses, what it says then, and the sandboxes that it does enter."""
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from attaching import Attachable, Running, wait_until
from harness import PANOHEAP, PRELOAD, build, panoheap, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
with_namespaces = pytest.mark.skipif(
    run(*NOBODY, "unshare", "--user", "--ipc", "true", status=None).returncode != 0,
    reason="it needs root and user namespaces")


@pytest.fixture(scope="module")
def forbid(tmp_path_factory):
    return build("attach/forbid.c", tmp_path_factory.mktemp("forbid"))


@pytest.fixture
def public(places, forbid):
    """A folder that any user may use, with copies of the programs."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for file in PANOHEAP, PRELOAD, places, forbid:
            shutil.copy(file, folder)
        yield Path(folder)


@pytest.mark.parametrize("flags", [
    "--guard", "--guard-sample 5", "--scan", "--scan-at 5", "--malloc", "--mark function:main",
    "--heaps all", "--heaps lua", "--heaps gpu", "--unwinder libunwind"])
def test_options_that_cannot_work_late_are_refused(tmp_path, places, flags):
    with Running(tmp_path, places, "in_poll", 1) as game:
        assert "cannot be used with --pid" in game.refusal(*flags.split())


def test_a_hooked_heap_is_refused_unless_it_is_left_out(tmp_path, places):
    config = tmp_path / "hooks.ini"
    config.write_text("[heap zone]\nalloc = churn(size)\n")
    with Running(tmp_path, places, "in_poll", 1) as game:
        assert "the heap zone cannot be hooked" in game.refusal("--config", config)
        game.attach("--config", config, "--heaps", "malloc")


@pytest.mark.parametrize("arguments, words", [
    (["--pid", "12 34"], "give one number"), (["--pid", "0"], "give one number"),
    (["--pid", "-5"], "give one number"), (["--pid", ""], "give one number"),
    (["--pid", "2147483647"], "no such process"),
    (["--pid", "2147483647", "--duration", "soon"], "--duration"),
    (["--pid", "2147483647", "--duration", "0s"], "--duration"),
    (["--pid", "2147483647", "--", "true"], "not both"),
    (["--duration", "1s", "--", "true"], "needs --pid")])
def test_bad_arguments(tmp_path, arguments, words):
    assert words in panoheap("record", *arguments, cwd=tmp_path, status=125).stderr
    assert not list(tmp_path.iterdir())


def test_a_stopped_game_stays_stopped(tmp_path, places):
    with Running(tmp_path, places, "in_poll", 1) as game:
        game.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: game.status("State") == "T")
        assert f"kill -CONT {game.pid}" in game.refusal()
        assert game.status("State") == "T"
        game.process.send_signal(signal.SIGCONT)
        with game.recording():
            game.process.send_signal(signal.SIGSTOP)
            wait_until(lambda: game.status("State") == "T")
        assert game.status("State") == "T"
        game.process.send_signal(signal.SIGCONT)
        game.attach()


def test_a_game_that_is_being_recorded(tmp_path, places):
    with Running(tmp_path, places, "in_loader") as game:
        second = Attachable(tmp_path, game.pid)
        second.path = tmp_path / "second.pht"
        with game.recording() as trace:
            assert "being recorded already" in second.refusal()
            game.wait_for_a_lap()
            game.wait_for_a_lap()
        assert trace.json("summary")["complete"]
    with Running(tmp_path, places, "in_poll", 1, prefix=[PANOHEAP, "record", "-q", "--"]) as game:
        game.path.unlink()
        assert "being recorded already" in game.refusal()


def test_a_game_without_a_safe_point_is_left_alone(tmp_path, places):
    with Running(tmp_path, places, "only_in_handler") as game:
        game.path.write_text("an older trace")
        assert "in a signal handler" in game.attach(status=125).recording.stderr
        assert game.path.read_text() == "an older trace"


def test_a_traced_game(tmp_path, places):
    with Running(tmp_path, places, "in_poll", 1, prefix=["strace", "-o", "/dev/null"]) as game:
        assert "traced by strace" in game.refusal()


def test_a_thread_and_a_zombie(tmp_path, places):
    with Running(tmp_path, places, "with_lock") as game:
        thread = max(set(map(int, os.listdir(f"/proc/{game.pid}/task"))) - {game.pid})
        assert f"--pid {game.pid}" in Attachable(tmp_path, thread).refusal()
    with subprocess.Popen(["true"]) as child:
        zombie = Attachable(tmp_path, child.pid)
        wait_until(lambda: zombie.status("State") == "Z")
        assert "it has ended" in zombie.refusal()


def test_a_static_program(tmp_path):
    with Running(tmp_path, build("attach/places.c", tmp_path, "-static"), "in_poll", 1) as game:
        assert "statically linked" in game.refusal()


def test_a_seccomp_filter_is_read_first(tmp_path, places, forbid):
    with Running(tmp_path, places, "in_poll", 1, prefix=[forbid, "shmat"]) as game:
        message = game.refusal()
    if "may not read" in message:
        pytest.skip("only root may read a filter, and only on some kernels")
    assert "forbids shmat" in message
    with Running(tmp_path, places, "in_poll", 1, prefix=[forbid, "reboot"]) as game:
        game.attach()


@as_root
def test_other_users(public):
    as_nobody = {"prefix": NOBODY, "program": public / "panoheap"}
    with Running(public, public / "places", "in_poll", 1) as game:
        assert "another user (uid 0)" in game.refusal(**as_nobody)
    with Running(public, public / "places", "not_dumpable", 1, prefix=NOBODY) as game:
        assert "not dumpable" in game.refusal(**as_nobody)
    with Running(public, public / "places", "in_poll", 1,
                 prefix=[*NOBODY, public / "forbid", "reboot"]) as game:
        assert "seccomp filter that we may not read" in game.refusal(**as_nobody)
    with Running(public, public / "places", "in_malloc", prefix=NOBODY) as game:
        assert game.record_laps(2, **as_nobody).json("summary")["allocations"]

    # Root's own installation may be closed to the game.
    (public / "libpanoheap.so").chmod(0o700)
    with Running(public, public / "places", "in_malloc", prefix=NOBODY) as game:
        assert game.record_laps(2, program=public / "panoheap").json("summary")["allocations"]


@with_namespaces
@pytest.mark.parametrize("scope, words", [
    (0, "under a seccomp filter"), (1, "sudo sysctl kernel.yama.ptrace_scope=0"),
    (3, "until the next boot")])
def test_yama(public, scope, words):
    """A filter stands in for Yama's refusal, and a folder for its setting."""
    (public / "kernel/yama").mkdir(parents=True)
    (public / "kernel/yama/ptrace_scope").write_text(f"{scope}\n")
    prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc/sys/kernel && exec "$@"',
              public / "kernel", *NOBODY, public / "forbid", "ptrace"]
    with Running(public, public / "places", "in_poll", 1, prefix=NOBODY) as game:
        assert words in game.refusal(prefix=prefix, program=public / "panoheap")


@with_namespaces
@pytest.mark.parametrize("user", [[], NOBODY], ids=["root", "nobody"])
def test_a_container_that_cannot_see_the_recorder(public, user):
    (public / "own").mkdir()
    for name in "panoheap", "libpanoheap.so":
        (public / name).rename(public / "own" / name)
    container = [*user, "unshare", "--map-root-user", "--mount", "--ipc", "--pid", "--fork",
                 "--mount-proc", "sh", "-c", 'mount -t tmpfs none own && exec "$@"', "sh"]
    with Running(public, public / "places", "in_malloc", prefix=container) as game:
        for _ in range(2):
            trace = game.record_laps(2, prefix=user, program=public / "own/panoheap")
            assert trace.total("calls", "in_malloc") > 0
        assert len(os.listdir(f"/proc/{game.pid}/fd")) == 4
