"""Starting and ending a recording, and what happens when the profiler itself is in trouble."""
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, IS_EMULATED, PANOHEAP, PRELOAD, Trace, build, panoheap, record, run
from puppet import Puppet, eventually

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
with_mounts = pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0,
    reason="needs namespaces")


@pytest.fixture(scope="module")
def puppet(tmp_path_factory):
    return build("record/puppet.c", tmp_path_factory.mktemp("puppet"))


def ending(trace):
    process = trace.json("summary")["process"]
    return process["ending"], process.get("exit_status", process.get("signal"))


def test_recording_ends_with_a_summary_and_the_next_command(puppet, tmp_path):
    def record_one_block():
        (tmp_path / "orders").write_text("k")
        with open(tmp_path / "orders") as orders:
            return panoheap("record", "--", puppet, cwd=tmp_path, stdin=orders, status=9)

    done = record_one_block()
    assert "puppet made" in done.stderr and "time slices" in done.stderr
    assert "\n  panoheap summary puppet.pht\n" in done.stderr
    assert stat.S_IMODE((tmp_path / "puppet.pht").stat().st_mode) == 0o600
    assert ending(Trace(tmp_path / "puppet.pht")) == ("exit", 9)
    assert "puppet.2.pht" in record_one_block().stderr


@pytest.mark.parametrize("arguments, status, words", [
    (["--", "./no-such-game"], 127, "was not found"),
    (["--", "./notes.txt"], 126, "Permission denied"),
    (["--", "./script"], 127, "interpreter"),
    (["--frames", "sometimes", "--", "true"], 125, "function:NAME"),
    (["--frames", "time:16", "--", "true"], 125, "unit"),
    (["--unwinder", "quick", "--", "true"], 125, "fast, libunwind"),
    (["--max-size", "3", "--", "true"], 125, "1 MiB"),
    (["--config", "missing.ini", "--", "true"], 125, "missing.ini"),
    (["--fre-stacks", "--", "true"], 125, "--free-stacks"),
    ([], 125, "name the game"),
])
def test_a_failed_start_says_why_and_keeps_the_old_trace(tmp_path, arguments, status, words):
    (tmp_path / "notes.txt").write_text("no program")
    (tmp_path / "script").write_text("#!/no/such/shell\n")
    (tmp_path / "script").chmod(0o755)
    (tmp_path / "old.pht").write_text("precious")
    for name in ("old.pht", "new.pht"):
        done = panoheap("record", "-o", name, *arguments, cwd=tmp_path, status=status)
        assert words in done.stderr and done.stderr.count("panoheap: ") == 1
    assert (tmp_path / "old.pht").read_text() == "precious"
    assert not (tmp_path / "new.pht").exists()


@pytest.mark.parametrize("output", ["missing/game.pht", ".", "/dev/full"])
def test_an_unwritable_output_is_refused_before_the_game_runs(tmp_path, output):
    done = panoheap("record", "-o", output, "--", "touch", "ran", cwd=tmp_path, status=125)
    assert f"cannot write {output}" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_start_that_lacks_address_space_keeps_the_old_trace(tmp_path):
    statuses = set()
    for kib in range(20_000, 300_000, 10_000):
        (tmp_path / "old.pht").write_text("precious")
        (tmp_path / "ran").unlink(missing_ok=True)
        done = run("sh", "-c", f'ulimit -v {kib}; exec "$@"', "-", PANOHEAP, "record", "-o",
                   "old.pht", "--", "touch", "ran", cwd=tmp_path, status=None)
        statuses.add(done.returncode)
        if (tmp_path / "old.pht").read_bytes() == b"precious":
            assert done.returncode != 0
        else:
            assert done.returncode != 125 and Trace(tmp_path / "old.pht").json("summary")["process"]
    assert {0, 125} <= statuses


def test_a_game_that_lacks_a_library_keeps_the_old_trace(tmp_path):
    library = build("record/fork_handlers.c", tmp_path, "-shared", "-fPIC", name="libgone.so")
    game = build("record/family.c", tmp_path, "-Wl,--no-as-needed", library)
    library.unlink()
    (tmp_path / "game.pht").write_text("precious")
    assert "still holds what it held" in record(tmp_path, game, status=127).recording.stderr
    assert (tmp_path / "game.pht").read_text() == "precious"


def test_a_longer_file_is_replaced_whole(tmp_path):
    (tmp_path / "game.pht").write_text("old" * 100_000)
    assert record(tmp_path, "ls").json("summary")["complete"]


@pytest.mark.parametrize("name", ["public/link", "private/to_link", "public/dangling"])
def test_no_output_follows_a_link_in_a_shared_folder(tmp_path, name):
    trace, victim = record(tmp_path, "ls"), tmp_path / "victim"
    victim.write_text("precious")
    for folder in "public", "private":
        (tmp_path / folder).mkdir()
    (tmp_path / "public/link").symlink_to(victim)
    (tmp_path / "public/dangling").symlink_to("../new")
    (tmp_path / "private/to_link").symlink_to("../public/link")
    (tmp_path / "public").chmod(0o1777)
    assert "symbolic link" in record(tmp_path, "ls", name=name, status=125).recording.stderr
    assert "symbolic link" in panoheap("export", trace.path, "--format", "folded", "-o",
                                       tmp_path / name, status=2).stderr
    assert victim.read_text() == "precious" and not (tmp_path / "new").exists()

    (tmp_path / "public").chmod(0o755)
    assert record(tmp_path, "ls", name=name).json("summary")["complete"]
    assert (tmp_path / name).is_symlink()


def test_a_trace_that_is_being_written_is_not_replaced(puppet, tmp_path):
    with Puppet(puppet, tmp_path) as game:
        assert "another recording" in record(tmp_path, "true", name="puppet.pht",
                                             status=125).recording.stderr
        game.finish("k")
    assert game.trace.total("live-blocks", "keep_one") == 1


def make_32_bit(folder):
    (folder / "old.s").write_text(".globl _start; _start: mov $1,%eax; xor %ebx,%ebx; int $128\n")
    run("as", "--32", "old.s", "-o", "old.o", cwd=folder)
    run("ld", "-m", "elf_i386", "old.o", "-o", "old", cwd=folder)
    return folder / "old"


def make_setuid(folder):
    program = Path(shutil.copy("/bin/true", folder))
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    return program


@pytest.mark.parametrize("make, cause", [
    (lambda folder: build("record/own_malloc.c", folder, "-static", "-Wl,-z,muldefs"),
     "statically"),
    (lambda folder: build("record/own_malloc.c", folder, "-static-pie", "-Wl,-z,muldefs"),
     "statically"),
    (make_32_bit, "32-bit"),
    pytest.param(make_setuid, "setuid", marks=as_root),
], ids=["static", "static-pie", "32-bit", "setuid"])
def test_what_cannot_be_recorded_is_named(tmp_path, make, cause):
    program = make(tmp_path)
    assert cause in record(tmp_path, program, status=125).recording.stderr
    launched = record(tmp_path, "env", program, status=None)
    assert cause in launched.recording.stderr
    assert cause in panoheap("summary", launched.path, status=None).stderr


def test_an_allocator_built_into_the_game_is_named(tmp_path):
    trace = record(tmp_path, build("record/own_malloc.c", tmp_path))
    assert trace.recording.stdout == "played\n"
    assert "its own malloc" in trace.recording.stderr and "empty" in trace.recording.stderr


def test_a_free_of_an_unknown_block_is_counted(tmp_path):
    summary = record(tmp_path, build("record/unknown_free.c", tmp_path)).json("summary")
    assert (summary["unknown_frees"], summary["frees"], summary["live_bytes"]) == (1, 0, 8)


@pytest.mark.parametrize("bare", [False, True], ids=["record", "bare"])
def test_the_game_cannot_tell(tmp_path, bare):
    program = build("record/observer.c", tmp_path)
    (tmp_path / "input").write_text("hello\n")
    start = ["env", f"LD_PRELOAD={PRELOAD}"] if bare else [PANOHEAP, "record", "--"]
    seen = []
    for prefix in ([], start):
        with open(tmp_path / "input") as stdin:
            seen.append(run("nohup", *prefix, program, stdin=stdin, cwd=tmp_path).stdout)
    assert seen[0] == seen[1] and "input hello" in seen[0]
    assert Trace(tmp_path / "observer.pht").total("live-bytes", "on_signal") == signal.SIGUSR1


def test_after_a_bare_preload_analyses_wait_for_the_collector(puppet, tmp_path):
    env = {"LD_PRELOAD": str(PRELOAD), "PANOHEAP_OUTPUT": "bare.pht", "PANOHEAP_FREE_STACKS": "yes"}
    subprocess.run([puppet], input=b"kkkc", env=env, cwd=tmp_path, stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL)
    trace = Trace(tmp_path / "bare.pht")
    assert trace.json("summary", env=env, cwd=tmp_path)["complete"]
    assert ending(trace) == ("exit", 9)
    assert trace.total("live-blocks", "keep_one") == 3


def test_a_bare_preload_that_cannot_start_lets_the_game_run(puppet, tmp_path):
    done = run("env", f"LD_PRELOAD={PRELOAD}", "PANOHEAP_OUTPUT=missing/x.pht", puppet,
               cwd=tmp_path, status=9)
    assert "cannot write missing/x.pht" in done.stderr and "runs on" in done.stderr


@pytest.mark.skipif(IS_EMULATED, reason="qemu-user has no seccomp")
def test_a_bare_preload_that_may_not_fork_says_so(puppet, tmp_path):
    done = run(build("attach/forbid.c", tmp_path), "clone", "env", f"LD_PRELOAD={PRELOAD}", puppet,
               cwd=tmp_path, status=9)
    assert "not recorded: it may not start a process" in done.stderr


def test_a_crash_under_a_bare_preload_is_no_clean_exit(puppet, tmp_path):
    with Puppet(puppet, tmp_path, bare=True) as game:
        assert game.finish("kx")[0] == -signal.SIGSEGV
    assert game.trace.json("summary")["complete"]
    assert ending(game.trace) in (("signal", signal.SIGSEGV), ("abrupt", None))


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["record", "group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("launcher", [[], ["sh", "-c", '"$0"; true']], ids=["game", "launcher"])
def test_a_signal_ends_the_game_and_leaves_a_whole_trace(puppet, tmp_path, send, number, launcher):
    with Puppet(puppet, tmp_path, launcher=launcher) as game:
        game.do("kkf")
        send(game.process.pid, number)
        assert game.process.wait(30) == 128 + number
    assert game.trace.json("summary")["complete"]
    assert game.trace.total("live-blocks", "keep_one") == 2
    assert ending(game.trace) in (("signal", number), ("abrupt", None))


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["record", "group"])
def test_the_game_gets_each_signal_once(puppet, tmp_path, send):
    with Puppet(puppet, tmp_path) as game:
        game.do("h")
        send(game.process.pid, signal.SIGINT)
        eventually(lambda: game.do(" ") > 0)
        assert game.do("ccc") == 1
        assert game.finish()[0] == 9


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_game_outlives_its_collector(puppet, tmp_path, number):
    with Puppet(puppet, tmp_path) as game:
        game.do("kk")
        eventually(lambda: game.trace.total("live-blocks", "keep_one") == 2)
        os.kill(game.process.pid, number)
        game.do("cck")
        os.kill(game.process.pid, signal.SIGCONT)
        assert game.finish()[1].count("recording stopped because the collector") == 1
    summary = game.trace.json("summary")
    assert not summary["complete"] and summary["unknown_frees"] == 0
    assert game.trace.total("live-blocks", "keep_one") == 2


def test_a_collector_that_stalls_briefly_loses_nothing(puppet, tmp_path):
    with Puppet(puppet, tmp_path) as game:
        game.do("k")
        os.kill(game.process.pid, signal.SIGSTOP)
        game.process.stdin.write("c")
        game.process.stdin.flush()
        eventually(lambda: "futex" in Path(f"/proc/{game.pid}/wchan").read_text())
        os.kill(game.process.pid, signal.SIGCONT)
        game.finish()
    assert game.trace.json("summary")["complete"]
    assert game.trace.total("calls", "churn") == 500_000


def check_cut_short(trace, stderr, cause):
    assert stderr.count("recording stopped") <= 1 and cause in stderr
    summary = trace.json("summary")
    assert not summary["complete"] and summary["unknown_frees"] == 0
    assert trace.total("live-blocks", "keep_one") == 1


def fill_up(game):
    game.do("k")
    eventually(lambda: game.trace.total("live-blocks", "keep_one") == 1)
    game.do("cccck")


def test_a_file_size_limit_stops_only_the_recording(puppet, tmp_path):
    with Puppet(puppet, tmp_path, before=["prlimit", "--fsize=300000"]) as game:
        fill_up(game)
        status, stderr = game.finish()
    assert status == 9
    check_cut_short(game.trace, stderr, "File too large")


def test_the_trace_stays_within_its_cap(puppet, tmp_path):
    with Puppet(puppet, tmp_path, "--max-size", "1MiB") as game:
        fill_up(game)
        check_cut_short(game.trace, game.finish()[1], "size limit of 1")
    assert 512 << 10 < game.trace.path.stat().st_size <= 1 << 20


@with_mounts
def test_a_full_disk_and_a_tiny_dev_shm(puppet, tmp_path):
    (tmp_path / "disk").mkdir()
    done = run("unshare", "-rm", "sh", "-c", """
        mount -t tmpfs -o size=300k none disk && mount -t tmpfs -o size=4k none /dev/shm &&
        (printf k; sleep 1; printf cccck) | "$0" record -o disk/game.pht -- "$1"
        status=$?; cp disk/game.pht .; exit $status""", PANOHEAP, puppet, cwd=tmp_path, status=9)
    check_cut_short(Trace(tmp_path / "game.pht"), done.stderr, "No space left")


@as_root
def test_it_works_for_an_unprivileged_user_from_a_folder_with_spaces(puppet):
    with tempfile.TemporaryDirectory(prefix="my games ") as folder:
        os.chmod(folder, 0o777)
        for file in (PANOHEAP, BUILD / "libpanoheap.so", puppet):
            shutil.copy(file, folder)
        run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-c",
            "echo kkf | ./panoheap record -o game.pht -- env -i ./puppet", cwd=folder, status=9)
        assert Trace(Path(folder, "game.pht")).total("live-blocks", "keep_one") == 2


def test_rings_are_private_and_vanish_with_the_recording(puppet, tmp_path):
    def segments(creator):
        rows = [row.split() for row in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
        return [row[2] for row in rows if int(row[4]) == creator]

    with Puppet(puppet, tmp_path) as game:
        assert {mode[-3:] for mode in segments(game.process.pid)} == {"600"}
    eventually(lambda: not segments(game.process.pid))


def test_a_trace_can_be_analysed_while_it_is_written(puppet, tmp_path):
    with Puppet(puppet, tmp_path) as game:
        game.do("kfkf")
        eventually(lambda: game.trace.json("summary")["frames"] == 2)
        assert not game.trace.json("summary")["complete"]
        assert "still being recorded" in panoheap("leaks", game.trace.path).stderr


@pytest.mark.skipif(run("unshare", "-rpf", "--mount-proc", "true", status=None).returncode != 0,
                    reason="needs PID namespaces")
def test_a_running_game_is_not_waited_for_from_another_container(puppet, tmp_path):
    outside = ("unshare", "-rpf", "--kill-child", "--mount-proc", PANOHEAP)
    with Puppet(puppet, tmp_path) as game:
        game.do("kf")
        assert "still being recorded" in run(*outside, "summary", game.trace.path).stderr
        assert "same container" in run(*outside, "pause", game.trace.path, status=2).stderr


def test_every_range_says_which_of_its_frames_were_paused(puppet, tmp_path):
    with Puppet(puppet, tmp_path, "--paused") as game:
        game.do("kf" * 3)
        panoheap("resume", game.trace.path)
        game.do("kf" * 3)
        panoheap("pause", game.trace.path)
        game.finish("kf" * 3)
    config = tmp_path / "limits.ini"
    config.write_text("[total]\nmax_allocations_per_frame = 100\n")
    for first, last, spans in ((2, 3, [(2, 3)]), (5, 6, []), (5, 8, [(7, 8)]), (8, 9, [(8, 9)]),
                               (1, 10, [(1, 4), (7, 10)])):
        limits = ("--from", first, "--to", last)
        summary, frames = (game.trace.json(command, *limits) for command in ("summary", "frames"))
        assert [(pause["from"], pause["to"]) for pause in summary["pauses"]] == spans
        rows = frames["frames"] + ([frames["shutdown"]] if "shutdown" in frames else [])
        assert summary["paused_ns"] == sum(row["paused_ns"] for row in rows)
        assert bool(summary["paused_ns"]) == bool(spans)
        for row in rows:
            if row["frame"] in (2, 3, 8, 9):
                assert row["paused_ns"] == row["duration_ns"]
        panoheap("check", game.trace.path, "--config", config, *limits, status=2)
    assert "paused in frames 1 to 4, frames 7 to 8" in game.trace.text("leaks", "--to", 8)


def test_a_pause_is_told_once_and_before_it_ends(puppet, tmp_path):
    def pauses():
        return [(pause["from"], pause["to"]) for pause in game.trace.json("summary")["pauses"]]

    with Puppet(puppet, tmp_path, "--paused") as game:
        for frames in (2, 4):
            game.do("kfkf")
            eventually(lambda: pauses() == [(1, frames + 1)])
        game.finish()
    assert pauses() == [(1, 5)]


def test_a_pause_leaves_out_allocations_and_invents_no_leak(puppet, tmp_path):
    with Puppet(puppet, tmp_path, "--paused") as game:
        game.do("kkkf")
        panoheap("resume", game.trace.path)
        game.do("kbf")
        panoheap("pause", game.trace.path)
        game.do("kkkrf")
        game.finish()
    summary = game.trace.json("summary")
    assert (summary["frames"], summary["complete"], summary["unknown_frees"]) == (3, False, 0)
    assert summary["paused_ns"] > 0
    assert game.trace.total("live-blocks", "keep_one") == 1
    assert [game.trace.total(metric, "borrow") for metric in ("calls", "live-blocks")] == [1, 0]
    assert "not being recorded" in panoheap("pause", game.trace.path, status=2).stderr
