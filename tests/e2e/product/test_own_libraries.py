"""The game's copies of the libraries that we use replace none of ours, nor ours any of its."""
import pytest

from harness import MACHINE, PANOHEAP, PRELOAD, Trace, build, panoheap, record, run

OF_THE_COMMAND = ["libzstd.so.1", "libdw.so.1", "libelf.so.1", "libxxhash.so.0", "liblzma.so.5",
                  "libz.so.1", "libdeflate.so.0", "libbz2.so.1.0", "libZydis.so.4.0",
                  "libZydis.so.4.1"]
OF_PYTHON = ["libexpat.so.1", "libstdc++.so.6", "libfreetype.so.6"]


def library(path, code, *flags):
    path.parent.mkdir(exist_ok=True)
    source = path.parent / "source.c"
    source.write_text(code)
    return build(source, path.parent, "-shared", "-fPIC", f"-Wl,-soname,{path.name}", *flags,
                 name=path.name)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build("record/plugin_host.c", tmp_path_factory.mktemp("host"), "-D_GNU_SOURCE")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A folder of libraries with well-known names, and none of their functions."""
    folder = tmp_path_factory.mktemp("old")
    for name in {*OF_THE_COMMAND, *OF_PYTHON}:
        library(folder / name, "int old_version(void) { return 7; }")
    build("record/audio.c", folder, "-shared", "-fPIC", name="audio.so")
    return folder


def play(host, old):
    return host, "open", old / "audio.so", "call", "audio_start"


def test_old_libraries_on_the_path_break_no_command(tmp_path, host, old):
    env = {"LD_LIBRARY_PATH": old}
    trace = record(tmp_path, *play(host, old), "open", "libzstd.so.1", "call", "old_version",
                   flags=["--report"], env={**env, "PYTHONHOME": old})
    assert trace.recording.stdout == "0\n7\n"
    assert "load_bank" in (tmp_path / "game.html").read_text()
    assert "load_bank" in trace.text("leaks", env=env)
    panoheap("report", trace.path, "-o", tmp_path / "again.html", env=env)


def test_old_libraries_do_not_break_a_bare_preload(tmp_path, host, old):
    trace = Trace(tmp_path / "game.pht")
    run(*play(host, old),
        env={"LD_LIBRARY_PATH": old, "LD_PRELOAD": PRELOAD, "PANOHEAP_OUTPUT": trace.path})
    assert trace.total("calls", "load_bank") == 1


def test_preloads_run_in_the_game_alone(tmp_path, host, old):
    mod = library(tmp_path / "mod.so", """#include <stdio.h>
        __attribute__((constructor)) static void start(int argc, char **argv) { puts(*argv); }""")
    (tmp_path / "jinja2.py").write_text("raise SystemExit('the module of the game')")
    trace = record(tmp_path, *play(host, old), flags=["--report"],
                   env={"LD_PRELOAD": f"{mod} {old}/libzstd.so.1", "PYTHONPATH": tmp_path})
    assert trace.recording.stdout == f"{host}\n0\n"
    assert "load_bank" in (tmp_path / "game.html").read_text()


def test_the_game_gets_its_variables_unchanged_and_in_order(tmp_path):
    given = ["A=1", "LD_LIBRARY_PATH=/a b:", "PYTHONPATH=", "LD_PRELOAD=libm.so.6", "LD_X=y", "Z=2"]
    *got, session = run("env", "-i", *given, PANOHEAP, "record", "-o", tmp_path / "game.pht", "--",
                        "/usr/bin/env").stdout.splitlines()
    assert got == [entry.replace("=libm", f"={PRELOAD}:libm") for entry in given]
    assert session.startswith("PANOHEAP_SESSION=")


@pytest.mark.parametrize("unwinder", ["fast", "check"])
@pytest.mark.parametrize("way", ["RUNPATH", "RPATH", "LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_plugin_gets_its_own_copies_and_signal_stacks_are_whole(tmp_path, host, way, unwinder):
    names = ["liblzma.so.5", "libz.so.1", "libgcc_s.so.1", "libunwind.so.8",
             f"libunwind-{MACHINE}.so.8"]
    own = [library(tmp_path / "lib" / name, f"int own{i}(void) {{ return 1; }}")
           for i, name in enumerate(names)]
    tags = {"RUNPATH": "enable", "RPATH": "disable"}
    flags = [f"-Wl,--{tags[way]}-new-dtags,-rpath,$ORIGIN/lib"] if way in tags else []
    plugin = library(tmp_path / "plugin.so", """int own0(), own1(), own2(), own3(), own4();
        int count(void) { return own0() + own1() + own2() + own3() + own4(); }""", *own, *flags)
    levels = build("record/levels.c", tmp_path, "-shared", "-fPIC")
    setting = {"LD_LIBRARY_PATH": tmp_path / "lib", "LD_PRELOAD": " ".join(map(str, own))}
    trace = record(tmp_path, "env", f"{way}={setting.get(way)}", host, "open", plugin, "call",
                   "count", "open", levels, "call", "play_with_signal",
                   flags=["--unwinder", unwinder])
    assert trace.recording.stdout == "5\n0\n"
    assert trace.total("live-bytes", "load_mesh", "--process", "plugin_host") == 4321
    summary = trace.json("summary", "--process", "plugin_host")
    assert (summary["stacks_compared"] > 0) == (unwinder == "check")
    assert summary["stacks_differing"] == summary["unknown_frees"] == 0
