"""Process trees in one trace, and many threads in one process."""
import os
import signal
import subprocess

import pytest

from harness import LOADER, PRELOAD, Trace, build, panoheap, record, run
from puppet import Puppet

FULL = bool(os.environ.get("PANOHEAP_TEST_GAMES"))


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return build("record/family.c", tmp_path_factory.mktemp("family"))


def live(trace, *arguments):
    names = ("keep_in_parent", "lend_to_child", "keep_after_fork", "keep_in_child", "grow_in_child")
    return [trace.total("live-bytes", name, *arguments) for name in names]


@pytest.mark.parametrize("how", ["fork", "_Fork", "clone"])
def test_a_forked_child_inherits_and_frees_its_parent_s_blocks(family, tmp_path, how):
    trace = record(tmp_path, family, how)
    assert live(trace) == [1000, 200, 0, 50_000, 900]
    assert live(trace, "--process", "launched") == [1000, 600, 0 if how == "clone" else 7, 0, 0]
    child = trace.json("summary")
    assert (child["allocations"], child["frees"], child["unknown_frees"]) == (1001, 2, 0)
    assert child["process"]["exit_status"] == 4
    assert str(child["process"]["pid"]) in panoheap("leaks", trace.path).stderr


def test_a_child_is_recorded_through_an_emptied_environment_and_sees_it_empty(family, tmp_path):
    assert live(record(tmp_path, family, "spawn")) == [0, 0, 0, 50_000, 900]


@pytest.mark.parametrize("bare", [False, True], ids=["record", "bare"])
def test_a_daemon_is_waited_for(family, tmp_path, bare):
    if bare:
        run("env", f"LD_PRELOAD={PRELOAD}", "PANOHEAP_OUTPUT=game.pht", family, "daemon",
            cwd=tmp_path)
    else:
        assert "waiting for" in record(tmp_path, family, "daemon").recording.stderr
    trace = Trace(tmp_path / "game.pht")
    assert trace.json("summary")["complete"]
    assert live(trace) == [1000, 200, 0, 50_000, 900]


def test_a_signal_ends_the_wait_for_descendants(tmp_path):
    puppet = build("record/puppet.c", tmp_path)
    with Puppet(puppet, tmp_path, launcher=["sh", "-c", 'exec 3<&0; "$0" <&3 &']) as game:
        game.do("kf")
        assert "waiting for puppet" in game.process.stderr.readline()
        os.kill(game.process.pid, signal.SIGTERM)
        assert game.process.wait(30) == 0
        game.do("cck")
    assert not game.trace.json("summary")["complete"]
    assert game.trace.total("live-blocks", "keep_one") == 1


@pytest.mark.parametrize("script", [
    'cd /; exec "$0"',
    'ls / | sort >/dev/null; "$0"; true',
    'LD_PRELOAD=libm.so.6 "$0"',
    'unset LD_PRELOAD PANOHEAP_SESSION; "$0"',
    'env -i "$0"',
    '"$0" & exit 0',
    f'{LOADER} "$0"',
    pytest.param('unshare -rpf --mount-proc "$0"', marks=pytest.mark.skipif(
        subprocess.run(["unshare", "-rpf", "--mount-proc", "true"],
                       capture_output=True).returncode != 0, reason="needs namespaces")),
])
@pytest.mark.parametrize("bare", [False, True], ids=["record", "bare"])
def test_the_game_is_found_behind_a_launcher(tmp_path, tmp_path_factory, script, bare):
    game = tmp_path_factory.getbasetemp() / "short_threads"
    if not game.exists():
        build("cases/short_threads.c", game.parent)
    if bare:
        run("env", f"LD_PRELOAD={PRELOAD}", "PANOHEAP_OUTPUT=game.pht", "bash", "-c", script, game,
            cwd=tmp_path)
    else:
        record(tmp_path, "bash", "-c", script, game)
    trace = Trace(tmp_path / "game.pht")
    summary = trace.json("summary")
    assert summary["complete"] and summary["process"]["name"] == "short_threads"
    assert summary["process"]["ending"] == "exit" and not summary["notices"]
    assert trace.total("live-blocks", "keep_from_job") == 2000


def test_a_launcher_s_own_preload_reaches_the_game_unchanged(tmp_path):
    done = record(tmp_path, "sh", "-c", "LD_PRELOAD=libm.so.6 printenv LD_PRELOAD").recording
    assert done.stdout == "libm.so.6\n"


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_threads_that_trade_blocks_lose_and_invent_nothing(tmp_path, clock):
    threads, rounds = 64, 700_000 if FULL else 10_000
    trace = record(tmp_path, build("record/crowd.c", tmp_path), "trade", threads, rounds,
                   flags=["--clock", clock], timeout=600)
    summary = trace.json("summary")
    assert summary["complete"] and summary["unknown_frees"] == 0 and not summary["notices"]
    assert trace.total("calls", "make_message") == threads * rounds
    assert trace.total("calls", "grow_message") == threads * rounds // 4
    assert trace.total("live-blocks", "trade") == threads


def test_the_rings_of_short_threads_are_recycled(tmp_path):
    trace = record(tmp_path, build("record/crowd.c", tmp_path), "brief", 20_000)
    summary = trace.json("summary")
    assert summary["complete"] and summary["threads"] == 20_001
    assert trace.total("live-blocks", "trade") == 20_000
    assert int(trace.recording.stdout) < 8 << 10
