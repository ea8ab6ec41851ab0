"""The installation, the help, the man page and the bash completion."""
import re
import shlex
import shutil
from pathlib import Path

import pytest

from explorers import Explorer
from harness import BUILD, PANOHEAP, ROOT, Trace, build, panoheap, run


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


@pytest.mark.parametrize("words", ["help", "-h", "help --help", "help help"])
def test_every_way_to_ask_for_help_gets_it(words):
    assert panoheap(*words.split()).stdout == panoheap("--help").stdout


def test_man_page_has_every_command_and_option(helps):
    done = run("man", "--warnings", "--local-file", BUILD / "panoheap.1",
               env={"MANWIDTH": 200, "LC_ALL": "C.UTF-8"})
    assert done.stderr == ""
    parts = re.split(r"^   ([a-z-]+): .*$", done.stdout, flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2]))
    assert sections.keys() == helps.keys()
    for command, text in helps.items():
        assert set(text.split()) - set(sections[command].split()) == {"usage:", "Options:"}


def in_sources(pattern):
    return {name for path in ROOT.glob("src/**/*.[ch]")
            for name in re.findall(pattern, path.read_text())}


def test_help_hides_only_what_panoheap_itself_uses(helps):
    commands = in_sources(r'\{"([a-z-]+)",\s+phi_command_')
    assert commands - helps.keys() == {"collect", "view-question", "replay-player"}
    hidden = in_sources(r'\{"([a-z-]+)",\s+(?:"[^"]*"|NULL),\s+NULL,\s+\.(?:flag|value|list) ')
    assert hidden == {"checkpoint-events", "engine-socket"}


def test_man_page_has_every_variable():
    described = set(re.findall(r"PANOHEAP_\w+", (BUILD / "panoheap.1").read_text()))
    assert in_sources(r'"(PANOHEAP_\w+)"') - described == {
        "PANOHEAP_SESSION", "PANOHEAP_UNDO", "PANOHEAP_GAME_"}


def command_lines(text):
    """The command and the options of each `panoheap ...` in the code of a page."""
    code = re.findall(r"^```sh\n.*?^```|^(?:\$| {3}) [^\n]*|(?<!`)`[^`\n]+`", text, re.S | re.M)
    code = re.sub(r" # .*", "", "\n".join(code))
    for command, rest in re.findall(r"\bpanoheap ([a-z]+)(?![\w-])([^`|;\n]*)", code):
        yield command, re.findall(r" (--[a-z-]+)", rest.split(" -- ")[0])


def test_command_lines_are_found_in_code_only():
    page = ("panoheap is `panoheap a --b`\n```sh\npanoheap c --d=1 -- ./game --e\n```\n"
            "$ panoheap f  # panoheap does\n")
    assert list(command_lines(page)) == [("a", ["--b"]), ("c", ["--d"]), ("f", [])]


def test_the_manual_shows_every_command_and_only_real_options(helps):
    shown = set()
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for command, options in command_lines(page.read_text()):
            assert set(options) <= set(options_of(helps[command])), f"{page.name}: {command}"
            shown.add(command)
    assert shown == helps.keys()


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


@pytest.mark.parametrize("line", [
    "export --format", "export --format csv --metric", "sites --metric", "frames --sort",
    "report --charts c --chart-format", "record --unwinder", "record --clock",
    "record --guard-side", "record --frames", "record --account", "summary --frames",
    "summary --party", "select --blocks"])
def test_completion_has_the_values_that_are_accepted(line, tmp_path):
    operand = "true" if line.startswith("record") else ROOT / "tests/fixtures/format-1.pht"
    refusal = panoheap(*line.split(), "?", operand, status=None, cwd=tmp_path).stderr
    listed = re.search(r"(?:takes|is|use one of|use) (.*?)(, not .*)?$", refusal, re.M)[1]
    accepted = set(re.split(", | or ", listed.replace(":NAME", ":")))
    assert complete(f"{line} ") == complete(f"{line}=") == accepted


def test_completion_has_the_allocators_heaps_and_moments(helps):
    allocators = complete("replay --allocator ")
    assert len(allocators) == 7 and all(name in helps["replay"] for name in allocators)
    assert complete("peak --heap ") == {"malloc", "mapped", "lua", "gpu"}
    assert complete("leaks --alive-at l") == {"last", "loading"}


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


def make(*arguments):
    return run("make", "-C", BUILD, *arguments, env={"MAKEFLAGS": ""})


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was then moved to a place that the build never heard of."""
    folder = tmp_path_factory.mktemp("install")
    make("install", f"DESTDIR={folder}/stage")
    [program] = (folder / "stage").glob("**/bin/panoheap")
    return Path(shutil.move(program.parent.parent, folder / "any where"))


def test_installation_has_its_files(prefix):
    for name in ("bin/panoheap lib/libpanoheap.so lib/libpanoheap-malloc.so "
                 "lib/libpanoheap-engine.a lib/libpanoheap-engine.so include/panoheap/marks.h "
                 "lib/cmake/panoheap/panoheap-config.cmake "
                 "lib/pkgconfig/panoheap-engine.pc share/man/man1/panoheap.1 "
                 "share/bash-completion/completions/panoheap "
                 "share/doc/panoheap/examples/ci/memory-gate "
                 "share/doc/panoheap/examples/spark/trend.py share/panoheap/get-duckdb "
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


def test_a_moved_installation_serves_its_own_explorer_without_python(prefix, tmp_path):
    trace = Trace(shutil.copy(ROOT / "tests/fixtures/format-1.pht", tmp_path))
    with open(prefix / "share/panoheap/explorer/index.html", "a") as page:
        page.write("<!-- moved -->")
    env = {"PATH": "/no/such", "PANOHEAP_PYTHON": "/no/such"}
    with Explorer(trace, program=prefix / "bin/panoheap", env=env) as explorer:
        text = explorer.get(explorer.root)[1]
        assert text.endswith("<!-- moved -->")
        files = re.findall(r'(?:src|href)="([\w.-]+)"', text)
        assert {explorer.get(explorer.root + name)[0] for name in files} == {200}
        assert explorer.ask("stacks")["total"]["blocks"] == trace.json("summary")["allocations"]


def test_uninstalling_removes_all_of_ours_and_nothing_else(tmp_path):
    folders = (f"DESTDIR={tmp_path}", "prefix=/my games", "docdir=/notes")
    theirs = tmp_path / "notes/docs/theirs.md"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    make("install", *folders)
    assert (tmp_path / "my games/bin/panoheap").exists()
    make("uninstall", *folders)
    assert [path for path in tmp_path.rglob("*")
            if not path.is_dir() or "panoheap" in path.name] == [theirs]


def test_configuring_other_folders_rebuilds_what_knows_them():
    for source, built in (("util/install.c", "util/install.o"),
                          ("recorder/process/launch.c",
                           "recorder/process/libpanoheap_so-launch.o")):
        # A dry run takes config.h for changed whenever configure has run again.
        dry_run = "--dry-run", "--assume-old=config.h", f"src/{built}"
        assert source not in make(*dry_run).stdout
        assert source in make("--what-if=Makefile", *dry_run).stdout


@pytest.mark.parametrize("bindir, libdir, datadir", [
    ("p/bin", "p/lib/x86_64-linux-gnu", "p/share/panoheap"), ("p/bin/", "p//lib64", "data"),
    ("p/games/bin", "p/games/bin64", "p/games/bin/data"), ("a/bin", "b/lib", "ab")])
def test_files_are_found_in_any_layout_and_never_in_the_sources(tmp_path, bindir, libdir, datadir):
    configured, moved = tmp_path / "configured", tmp_path / "moved"
    expected = [Path(libdir, "library"), Path(datadir, "data")]
    for file in (*expected, Path("sources/data"), Path(bindir, "find")):
        (configured / file).parent.mkdir(parents=True, exist_ok=True)
        (configured / file).touch()
    (tmp_path / "find.c").write_text("""#include "util/install.h"
        int printf(const char *, ...);
        int main(void) {
            printf("%s\\n%s", phi_install_library("library"), phi_install_data("data"));
        }""")
    folders = {"BINDIR": bindir, "LIBDIR": libdir, "DATADIR": datadir, "SCRIPTS": "sources"}
    build(tmp_path / "find.c", configured / bindir, "-D_GNU_SOURCE", f"-I{ROOT}/src",
          *(f'-DPHI_{name}="{configured}/{folder}"' for name, folder in folders.items()),
          '-DPHI_PYTHON=""', f"-I{BUILD}", ROOT / "src/base/escape.c",
          *(ROOT / f"src/util/{name}.c" for name in ("install", "memory", "message")))
    shutil.copytree(configured, moved)
    alone = shutil.copy(configured / bindir / "find", tmp_path)
    for program, top in ((moved / bindir / "find", moved), (alone, configured)):
        assert run(program).stdout.splitlines() == [str(top / file) for file in expected]
