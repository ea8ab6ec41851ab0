"""`panoheap record -- %command%` through launchers and a container like Steam's."""
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, PANOHEAP, PRELOAD, Trace, build, panoheap, record, run
from steam import Steam, build_32_bit

RECORD = PANOHEAP, "record", "--"
needs_32_bit = pytest.mark.skipif(
    not (BUILD / "panoheap-platforms").exists() or not Path("/lib/ld-linux.so.2").exists(),
    reason="needs the 32-bit loader")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build("record/plugin_host.c", tmp_path_factory.mktemp("host"), "-D_GNU_SOURCE")


@pytest.fixture
def steam(tmp_path):
    return Steam(tmp_path / "home")


def install(prefix):
    (prefix / "bin").mkdir(parents=True)
    shutil.copytree(BUILD / "panoheap-platforms", prefix / "lib/panoheap-platforms", symlinks=True)
    for name in "libpanoheap.so", "libpanoheap-malloc.so":
        shutil.copy(BUILD / name, prefix / "lib")
    return shutil.copy(PANOHEAP, prefix / "bin")


def verdict(trace, *arguments, status):
    config = trace.path.with_suffix(".ini")
    config.write_text("[total]\nmax_bytes = 1 GiB\n")
    return panoheap("check", trace.path, "--config", config, *arguments, status=status)


@needs_32_bit
@pytest.mark.parametrize("place, flags, shares_pids", [
    ("/usr/local", ["--malloc"], 1), ("home/panoheap-1.0", [], 0), ("a b:c$LIB", [], 1)])
def test_the_game_is_recorded_and_named_from_the_container(steam, host, tmp_path, place, flags,
                                                           shares_pids):
    """The host has another audio.so at the same path. Its own /usr/local is a folder of ours."""
    local = tmp_path / "local"
    install(local)
    build("record/audio.c", local, "-shared", "-fPIC", "-DLOAD=of_the_host", name="audio.so")
    build("record/audio.c", steam.local, "-shared", "-fPIC", name="audio.so")
    program = "/usr/local/bin/panoheap" if place == "/usr/local" else install(tmp_path / place)
    done = steam.play(
        ["bwrap", "--dev-bind", "/", "/", "--bind", local, "/usr/local", program, "record", *flags,
         "--"], shutil.copy(host, steam.games / "game"), "open", "/usr/local/audio.so", "call",
        "audio_start", env={"PRESSURE_VESSEL_SHARE_PID": shares_pids})

    trace = Trace(steam.home / "panoheap/game.pht")
    assert done.stdout == "0\n" and done.stderr == steam.log()
    assert f"wrote {trace.path}" in done.stderr and "not recorded" not in done.stderr
    summary = trace.json("summary")
    assert summary["process"]["name"] == "game" and summary["caveats"] == []
    assert trace.total("calls", "load_bank") == 1
    verdict(trace, status=0)


@needs_32_bit
def test_the_game_keeps_its_overlay_and_sees_only_plain_paths(steam):
    overlay = build("record/audio.c", steam.games.parent, "-shared", "-fPIC", name="overlay.so")
    done = steam.play(RECORD, "/usr/bin/env", env={"LD_PRELOAD": f":{overlay}"})
    ours = [line for line in done.stdout.splitlines() if re.match("LD_PRELOAD|PANOHEAP_UNDO", line)]
    host = "/run/host" if str(PRELOAD).startswith("/usr/") else ""
    assert ours == [f"LD_PRELOAD={host}{PRELOAD}:{overlay}"]


@needs_32_bit
def test_a_32_bit_game_is_refused_in_the_log(steam):
    steam.play(RECORD, steam.program_32, status=125)
    assert "launcher32: it is a 32-bit program" in steam.log()
    steam.play([PANOHEAP, "record", "--no-such", "--"], "/bin/true", status=125)
    assert "--no-such" in steam.log() and "32-bit" not in steam.log()


@needs_32_bit
@pytest.mark.parametrize("script, cause", [
    ("./launcher32", "launcher32 could not be recorded"),
    ("exec ./launcher32", "launcher32 could not be recorded"),
    ("ls -R /usr/include >/dev/null", "only Steam's launchers")])
def test_a_run_without_its_game_never_passes(steam, script, cause):
    done = steam.play(RECORD, "/bin/sh", "-c", script)
    assert "ld.so" not in done.stderr and cause in steam.log()
    assert cause in verdict(Trace(steam.home / "panoheap/sh.pht"), status=2).stderr


@needs_32_bit
def test_any_32_bit_launcher_passes_the_recorder_on_in_silence(tmp_path, host):
    launcher = build_32_bit(tmp_path)
    for first in [launcher], ["env", "-i", f"PATH={tmp_path}", launcher.name]:
        trace = record(tmp_path, *first, "--", host, "call", "getpid", flags=["--malloc"])
        assert "ld.so" not in trace.recording.stderr
        assert trace.json("summary")["process"]["name"] == host.name


def test_a_sandbox_that_hides_the_recorder_gets_no_path_to_it(tmp_path):
    trace = record(tmp_path, "bwrap", "--dev-bind", "/", "/", "--tmpfs", BUILD, "--clearenv",
                   "/usr/bin/env")
    assert "ld.so" not in trace.recording.stderr and "PRELOAD" not in trace.recording.stdout
    assert "/usr/bin/env is not recorded" in trace.recording.stderr


def test_the_recorder_needs_no_glibc_after_2_31():
    """A game's container may have an older one than the system that built us."""
    imports = run("nm", "--dynamic", "--undefined-only", PRELOAD).stdout
    versions = re.findall(r"(\w+)@GLIBC_2\.(\d+)", imports)
    assert versions and [name for name, minor in versions if int(minor) > 31] == []
