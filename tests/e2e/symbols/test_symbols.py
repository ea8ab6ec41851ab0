"""Names the addresses of really compiled programs, through tests/unit/symbols/name_offsets."""
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import MACHINE, BUILD, PROGRAMS, run

SOURCE = PROGRAMS / "naming.cpp"
LIBC = f"/lib/{MACHINE}-linux-gnu/libc.so.6"

# Innermost first. A static function has parameters only where the compiler gave it a symbol.
CHAINS = {
    "method": [r"audio::Mixer::mix\(int\) const"],
    "tagged": [r"audio::Mixer::tagged\(\)"],
    "inlined": [r"audio::Mixer::grow\(long\)", r"audio::reserve(\(audio::Mixer&\))?",
                r"audio::load\(audio::Mixer&\)"],
    "overload": [r"audio::load\(int\)"],
    "template": [r"audio::decode<float>\(float\)"],
    "static": [r"audio::hidden\(int\)"],
    "anonymous": [r"audio::\(anonymous namespace\)::Voice::start(\(\))?", r"audio::play\(\)"],
    "lambda": [r"audio::play\(\)::(\{lambda\(int\)#1\}|\$_0)::operator\(\)\(int\) const"],
    "inlined-lambda": [r"audio::play\(\)::(\{lambda.*\}|\$_1)::operator\(\)(\(\) const)?",
                       r"audio::play\(\)"],
    "rust-legacy": ["game::world::spawn"],
    "rust-v0": ["game::world::tick"],
    "alias": ["step"],
}


def ask(path, questions, build_id="", folders=(), status=0):
    done = subprocess.run([BUILD / "tests/unit/symbols/name_offsets", path, build_id, *folders],
                          input="".join(f"{line}\n" for line in questions), capture_output=True,
                          text=True, errors="replace", timeout=60)
    assert status in (None, done.returncode) and done.returncode in (0, 1), done
    return done.stdout.splitlines()


def parse(answer):
    start, *rest = answer.split("\t")
    return int(start, 16), [(rest[i], rest[i + 1], int(rest[i + 2]))
                            for i in range(0, len(rest), 3)]


def entries(path, *flags):
    rows = [row.split(None, 2) for row in run("nm", "--defined-only", *flags, path)
            .stdout.splitlines()]
    return {name: int(address, 16) for address, kind, name in rows if kind in "TtWw"}


def line_of(comment):
    return 1 + [line.endswith(comment) for line in SOURCE.read_text().splitlines()].index(True)


class Program:
    def __init__(self, folder, compiler="g++", *flags):
        folder.mkdir(exist_ok=True)
        self.path = folder / "game"
        # A relative source path with ".." in it, as in a build folder.
        run(compiler, "-O2", "-g", "-fPIC", os.path.relpath(SOURCE, folder), "-o", "game", *flags,
            cwd=folder)
        rows = [row.split() for row in run(self.path).stdout.splitlines()]
        self.lines = {label: int(line) for label, line, _ in rows}
        self.offsets = {label: offset for label, _, offset in rows}
        found = re.search(r"Build ID: (\w+)", run("readelf", "-n", self.path).stdout)
        self.build_id = found[1] if found else ""

    def names(self, *folders, before=()):
        answers = ask(self.path, [*before, *self.offsets.values()], self.build_id, folders)
        return dict(zip(self.offsets, map(parse, answers[len(before):])))

    def split_off(self, debug):
        debug.parent.mkdir(parents=True, exist_ok=True)
        run("objcopy", "--only-keep-debug", self.path, debug)
        run("strip", self.path)

    def assert_fully_named(self, *folders, before=()):
        names = self.names(*folders, before=before)
        assert names.keys() == CHAINS.keys()
        for label, (_, levels) in names.items():
            assert len(levels) == len(CHAINS[label]), (label, levels)
            for (function, file, _), pattern in zip(levels, CHAINS[label]):
                assert re.fullmatch(pattern, function), (label, levels)
                assert file == str(SOURCE)
            assert levels[0][2] == self.lines[label], label
        callers = [line for _, _, line in names["inlined"][1][1:]]
        assert callers == [line_of("// in reserve"), line_of("// in load")]

    def assert_only_functions_named(self):
        for label, (_, levels) in self.names().items():
            assert len(levels) == 1 and re.fullmatch(CHAINS[label][-1], levels[0][0]), label

    def assert_unnamed(self, *folders):
        assert all(levels == [] for _, levels in self.names(*folders).values())


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path / "bin")


@pytest.fixture(scope="module")
def ballast(tmp_path_factory):
    """An object with enough DWARF to make a program's be read piece by piece."""
    folder = tmp_path_factory.mktemp("ballast")
    fields = "".join(f"int f{i};" for i in range(100))
    (folder / "ballast.c").write_text("".join(f"struct s{i} {{{fields}}};\n" for i in range(1000)))
    run("gcc", "-g", "-fno-eliminate-unused-debug-types", "-c", "ballast.c", cwd=folder)
    size = re.search(r"\.debug_info\s+(\d+)", run("size", "-A", folder / "ballast.o").stdout)[1]
    assert int(size) > 1 << 20
    return folder / "ballast.o"


@pytest.mark.parametrize("build", [
    "g++", "g++ -O0", "g++ -gdwarf-4", "g++ -gdwarf-2", "g++ -gdwarf64", "g++ -no-pie", "g++ -flto",
    "g++ -gz=zlib", "g++ -gz=zlib-gnu", "g++ -Wl,--compress-debug-sections=zstd",
    "g++ -gsplit-dwarf", "g++ -gsplit-dwarf -gdwarf-4", "g++ -fdebug-types-section",
    "g++ -ffunction-sections -Wl,--gc-sections",
    "clang++", "clang++ -gdwarf-4", "clang++ -gsplit-dwarf", "clang++ -ffunction-sections",
    "clang++ -gsplit-dwarf -ffunction-sections",
])
def test_functions_lines_and_inlined_calls(tmp_path, build):
    Program(tmp_path, *build.split()).assert_fully_named()


@pytest.mark.parametrize("build", ["g++", "g++ -flto", "g++ -gdwarf-4", "g++ -gsplit-dwarf",
                                   "g++ -gdwarf64", "clang++"])
def test_large_dwarf_is_named_alike(tmp_path, ballast, build):
    Program(tmp_path, *build.split(), ballast).assert_fully_named()


def test_symbol_table_alone_names_functions(program):
    run("strip", "--strip-debug", program.path)
    program.assert_only_functions_named()


@pytest.mark.parametrize("strip", [["strip"], ["llvm-strip", "--strip-sections"]], ids=" ".join)
def test_stripped_file_keeps_function_starts(program, strip):
    before = {label: start for label, (start, _) in program.names().items()}
    assert before["overload"] == entries(program.path, "-C")["audio::load(int)"]
    run(*strip, program.path)
    assert program.names() == {label: (start, []) for label, start in before.items()}


def test_nearest_export_never_names_a_hidden_function(tmp_path):
    program = Program(tmp_path, "g++", "-rdynamic")
    run("strip", program.path)
    names = program.names()
    assert names["overload"][1] == [("audio::load(int)", "", 0)]
    assert names["static"][0] and names["static"][1] == []


def test_mini_debug_info_is_read(program, tmp_path):
    run("strip", "--strip-debug", "-o", tmp_path / "mini", program.path)
    run("xz", tmp_path / "mini")
    run("strip", program.path)
    run("objcopy", "--add-section", f".gnu_debugdata={tmp_path}/mini.xz", program.path)
    program.assert_only_functions_named()


@pytest.mark.parametrize("place", [".build-id/{head}/{tail}.debug", "game.debug", "game"])
def test_debug_file_is_found_in_a_folder(program, tmp_path, place):
    folder = tmp_path / "symbols"
    program.split_off(folder / place.format(head=program.build_id[:2], tail=program.build_id[2:]))
    program.assert_unnamed()
    program.assert_fully_named(tmp_path / "missing", folder)
    program.path.unlink()
    program.assert_fully_named(folder)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("place", ["linked.sym", ".debug/linked.sym"])
def test_debug_link_is_followed_only_to_the_same_build(tmp_path, place, build_id):
    program = Program(tmp_path / "bin", "g++", f"-Wl,--build-id={build_id}")
    debug = tmp_path / "bin" / place
    program.split_off(debug)
    run("objcopy", f"--add-gnu-debuglink={debug}", program.path)
    program.assert_fully_named()
    Program(tmp_path / "other", "g++", "-O1", f"-Wl,--build-id={build_id}").split_off(debug)
    program.assert_unnamed()


def test_common_file_of_dwz_is_read(program, tmp_path):
    shutil.copy(program.path, tmp_path / "twin")
    run("dwz", "-m", tmp_path / "common.debug", "--relative", program.path, tmp_path / "twin")
    program.assert_fully_named()
    (tmp_path / "common.debug").unlink()
    assert program.names()["overload"][1][0][0] == "audio::load(int)"


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_file_and_common_file_are_read(program, tmp_path, method):
    debug, common = tmp_path / "symbols/game.debug", tmp_path / "common.debug"
    program.split_off(debug)
    run("dwz", "-m", common, debug, shutil.copy(debug, tmp_path / "twin"))
    for file in (debug, common):
        run("objcopy", f"--compress-debug-sections={method}", file)
    program.assert_fully_named(debug.parent)


def test_only_the_right_build_is_opened(program, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    ask(program.path, [], program.build_id.upper())
    ask(program.path, [], "00" + program.build_id, status=1)
    for path in (SOURCE, tmp_path, tmp_path / "pipe", tmp_path / "missing"):
        ask(path, [], status=1)


def test_small_file_keeps_its_names_when_it_is_rebuilt(program, tmp_path):
    program.assert_fully_named(before=[f"copy {Program(tmp_path / 'new', 'g++', '-O0').path}"])


@pytest.mark.parametrize("truncated", [False, True])
def test_large_file_that_changes_gives_fewer_names_but_no_wrong_ones(tmp_path, ballast, truncated):
    program = Program(tmp_path / "bin", "g++", "-fno-eliminate-unused-debug-types", "-include",
                      ballast.with_suffix(".c"))
    new = os.devnull if truncated else Program(tmp_path / "new", "g++", "-O0", ballast).path
    for label, (_, levels) in program.names(before=[f"copy {new}"]).items():
        assert len(levels) == 1 and re.fullmatch(CHAINS[label][-1], levels[0][0])
        assert levels[0][1:] == ("", 0)


def test_dropped_code_does_not_lend_its_names(tmp_path):
    (tmp_path / "a.c").write_text("volatile int x;\nint main(void) { return x; }\n"
                                  "void dropped(void) {\n" + "x++;\n" * 1000 + "}\n")
    run("gcc", "-g", "-ffunction-sections", "-Wl,--gc-sections", "a.c", cwd=tmp_path)
    main = entries(tmp_path / "a.out")["main"]
    for answer in ask(tmp_path / "a.out", [f"{main + i:x}" for i in range(1, 10)]):
        [(function, _, line)] = parse(answer)[1]
        assert function == "main" and line in (0, 2)


@pytest.mark.parametrize("large", [False, True])
def test_damaged_file_never_crashes(tmp_path, ballast, large):
    program = Program(tmp_path, "g++", *([ballast] if large else []))
    whole, chance = program.path.read_bytes(), random.Random(1)
    sections = [(int(start, 16), int(size, 16)) for start, size in re.findall(
        r"\.(?:debug|eh_frame|s.?.?.?.tab|note)\S* +\w+ +\w{16} (\w+) (\w+)",
        run("readelf", "-SW", program.path).stdout)] + [(0, 64), (len(whole) - 2000, 2000)]
    for attempt in range(120):
        damaged = bytearray(whole)
        start, size = chance.choice(sections)
        for _ in range(8):
            damaged[start + chance.randrange(min(size, 4000))] = chance.randrange(256)
        program.path.write_bytes(damaged if attempt % 10 else whole[:start])
        ask(program.path, [*program.offsets.values(), "find main"], status=None)


def test_functions_are_found_by_any_spelling(program):
    known = entries(program.path, "-C")
    one, other = known["audio::load(int)"], known["audio::load(audio::Mixer&)"]
    wanted = {
        "_ZN5audio4loadEi": {one}, "audio::load(int)": {one}, "audio::load": {one, other},
        "audio::load( audio::Mixer & )": {other}, "main": {known["main"]},
        "main()": {known["main"]}, "step": {known["step"]}, "load": set(), "printf": set(),
        "game::world::spawn": {known["game::world::spawn"]},
        "audio::hidden": {at for name, at in known.items() if name.startswith("audio::hidden")},
    }
    answers = ask(program.path, [f"find {name}" for name in wanted])
    assert {name: {int(at, 16) for at in answer.split()}
            for name, answer in zip(wanted, answers)} == wanted


def test_libc_has_its_public_names():
    known = {name.split("@")[0]: at for name, at in entries(LIBC, "-D").items() if "@@" in name}
    wanted = ["malloc", "free", "calloc", "strdup", "fopen", "pthread_create", "opendir"]
    answers = ask(LIBC, [f"{known[name] + 1:x}" for name in wanted])
    assert [parse(answer)[1][-1][0] for answer in answers] == wanted


def test_libc_lines_equal_llvm_symbolizer():
    start, size = re.search(r"\.text +\w+ +(\w+) \w+ (\w+)",
                            run("readelf", "-SW", LIBC).stdout).groups()
    addresses = random.Random(2).sample(range(int(start, 16), int(start, 16) + int(size, 16)), 2000)
    theirs = run("llvm-symbolizer", f"--obj={LIBC}", "--functions=none", *map(hex, addresses))
    ours = [parse(answer)[1] for answer in ask(LIBC, [f"{at + 1:x}" for at in addresses])]
    compared = 0
    for address, block, levels in zip(addresses, theirs.stdout.split("\n\n"), ours):
        places = [(Path(file).name, int(line)) for file, line, _ in
                  (row.rsplit(":", 2) for row in block.splitlines())]
        if places[0][1]:
            assert [(Path(file).name, line) for _, file, line in levels] == places, hex(address)
            compared += 1
    assert compared > 1500
