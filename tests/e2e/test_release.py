"""The installation, the man page and the bash completion."""
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness import BUILD, PANOHEAP, ROOT, build, panoheap, run


@pytest.fixture(scope="module")
def helps():
    listed = panoheap("--help").stdout.split("usage:")[1]
    commands = re.findall(r"^  ([a-z-]+) ", listed, re.M)
    assert {"record", "summary", "export"} <= set(commands)
    return {command: panoheap(command, "--help").stdout for command in commands}


def options_of(text):
    return re.findall(r"^  (?:-., )?(--[a-z-]+)", text.split("Options:")[1], re.M)


def test_help_of_every_command_opens_with_an_example(helps):
    for command, text in helps.items():
        assert re.match(rf"Example:\n(  .*\n)*  .*panoheap {command} ", text), command


def test_man_page_has_every_command_and_option(helps):
    done = run("man", "--warnings", "--local-file", BUILD / "panoheap.1",
               env={"MANWIDTH": 200, "LC_ALL": "C.UTF-8"})
    assert done.stderr == ""
    parts = re.split(r"^   ([a-z-]+): .*$", done.stdout, flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2]))
    assert sections.keys() == helps.keys()
    for command, text in helps.items():
        assert set(text.split()) - set(sections[command].split()) == {"usage:", "Options:"}


def complete(line, folder=None):
    """Calls the completion as bash does for a line that ends at the cursor."""
    words = [str(PANOHEAP), *re.findall(r"=|[^ =]+|(?<= )$", line)]
    script = f"""source {shlex.quote(str(BUILD / "completion/panoheap"))}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _panoheap "$1" "${{COMP_WORDS[-1]#=}}" "${{COMP_WORDS[-2]}}"
        for word in "${{COMPREPLY[@]}}"; do echo "$word"; done"""
    return set(run("bash", "-c", script, "bash", *words, cwd=folder).stdout.splitlines())


def test_completion_has_every_command_and_option(helps):
    assert complete(" ") == {*helps, "--help", "--version"}
    for command, text in helps.items():
        assert complete(f"{command} --") == set(options_of(text))


@pytest.mark.parametrize("command, option", [("export", "--format"), ("export", "--metric")])
def test_completion_has_the_values_that_are_accepted(command, option):
    refusal = panoheap(command, "game.pht", "--format", "csv", option, "?", status=2).stderr
    accepted = set(re.split(", | or ", re.search(r"takes (.*), not", refusal)[1]))
    assert complete(f"{command} {option} ") == complete(f"{command} {option}=") == accepted


def test_completion_offers_the_right_files(tmp_path):
    for name in ("level one.pht", "level.ini"):
        (tmp_path / name).touch()
    (tmp_path / "levels").mkdir()
    assert complete("summary le", tmp_path) == {"level one.pht", "levels"}
    assert complete("summary --json le", tmp_path) == {"level one.pht", "levels"}
    assert complete("summary --symbols le", tmp_path) == {"levels"}
    assert "level.ini" in complete("summary --config le", tmp_path)
    assert "level.ini" in complete("record -- game le", tmp_path)
    assert "bash" in complete("record -- bas", tmp_path)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was then moved to a place that the build never heard of."""
    folder = tmp_path_factory.mktemp("install")
    run("make", "-C", BUILD, "install", f"DESTDIR={folder}/stage", env={"MAKEFLAGS": ""})
    [program] = (folder / "stage").glob("**/bin/panoheap")
    return Path(shutil.move(program.parent.parent, folder / "any where"))


def test_installation_has_its_files(prefix):
    for name in ("bin/panoheap lib/libpanoheap.so lib/libpanoheap-malloc.so "
                 "lib/libpanoheap-engine.a lib/libpanoheap-engine.so include/panoheap/marks.h "
                 "lib/pkgconfig/panoheap-engine.pc share/man/man1/panoheap.1 "
                 "share/bash-completion/completions/panoheap "
                 "share/doc/panoheap/docs/exports.md").split():
        assert (prefix / name).is_file(), name


def test_installation_needs_neither_sources_nor_build(prefix, tmp_path):
    game, log = build("exported.c", tmp_path, "-g0"), tmp_path / "files.log"
    script = """set -e
        "$0/bin/panoheap" record -o game.pht -- "$1"
        "$0/bin/panoheap" report game.pht -o panorama.html
        "$0/bin/panoheap" export game.pht --format folded --metric calls"""
    done = run("strace", "-f", "--seccomp-bpf", "--decode-fds=path", "-e", "trace=openat",
               "-o", log, "sh", "-c", script, prefix, game, cwd=tmp_path)
    assert ";main;churn 100\n" in done.stdout
    assert "particles" in (tmp_path / "panorama.html").read_text()
    used = re.findall(r"= \d+<(/[^>]*)>", log.read_text())
    assert f"{prefix}/lib/libpanoheap.so" in used
    assert [path for path in used if not Path(path).is_relative_to(tmp_path.parent) and
            (Path(path).is_relative_to(ROOT) or Path(path).is_relative_to(BUILD))] == []
