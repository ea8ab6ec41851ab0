"""Stacks are whole with every kind of unwind table, and cut rather than wrong without one."""
import random
import re

import pytest

from harness import BRANCH_PROTECTION, IS_ARM, PROGRAMS, build, record, run

NO_EH_FRAME = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
CHAIN = "play;load_level;load_mesh"


def stacks(trace):
    """By the bytes that they allocated."""
    rows = trace.text("export", "--format", "folded").splitlines()
    return {int(size): re.sub(r";malloc$", "", stack)
            for stack, size in (row.rsplit(" ", 1) for row in rows)}


def compile_levels(folder, command, name="game"):
    compiler, *flags = command.split()
    run(compiler, "-O2", PROGRAMS / "record/levels.c", "-o", name, *flags, cwd=folder)
    return folder / name


def assert_whole(game, *flags):
    trace = record(game.parent, game, flags=flags)
    assert re.fullmatch(f"_start;.*;main;{CHAIN}", stacks(trace)[4321])


def assert_cut(game):
    assert re.fullmatch("[^;]*cut[^;]*;[^;]*", stacks(record(game.parent, game))[4321])


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build("record/plugin_host.c", tmp_path_factory.mktemp("host"), "-D_GNU_SOURCE")


@pytest.fixture
def game(tmp_path):
    return compile_levels(tmp_path, f"gcc -g -fomit-frame-pointer {NO_EH_FRAME}")


@pytest.mark.parametrize("command", [f"{start} {NO_EH_FRAME}" for start in (
    "gcc -g", "gcc -g1 -no-pie", "gcc -g -gz=zlib", "gcc -g -gz=zlib-gnu",
    "gcc -g -Wl,--compress-debug-sections=zstd", "gcc -g -Wa,--gdwarf-cie-version=3",
    "gcc -g -Wa,--gdwarf-cie-version=4", "gcc -g -gdwarf64 -fno-dwarf2-cfi-asm", "gcc -g -flto",
    "gcc -g -gsplit-dwarf", "clang -g -gdwarf-2", "clang -g", "clang -g -gdwarf64",
    "gcc -O0", f"gcc -O0 {BRANCH_PROTECTION}", "gcc -fno-omit-frame-pointer",
    "clang -fno-omit-frame-pointer")] + ["gcc -Wl,--no-eh-frame-hdr"])
def test_stack_is_whole(tmp_path, command):
    assert_whole(compile_levels(tmp_path, command))


def test_header_without_a_search_table(tmp_path):
    game = compile_levels(tmp_path, "gcc")
    at = int(re.search(r"GNU_EH_FRAME +(\w+)", run("readelf", "-lW", game).stdout)[1], 16)
    with game.open("r+b") as file:
        file.seek(at + 2)
        file.write(b"\xff\xff")
    assert_whole(game)


def test_stack_is_cut_where_there_is_nothing(tmp_path):
    assert_cut(compile_levels(tmp_path, f"gcc -fomit-frame-pointer {NO_EH_FRAME}"))


@pytest.mark.parametrize("place", ["link", "folder", "mini"])
def test_table_in_a_debug_file(game, tmp_path, place):
    debug = tmp_path / ".debug/game.sym" if place == "link" else tmp_path / "symbols/game.debug"
    debug.parent.mkdir()
    run("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", game, debug)
    run("strip", game)
    assert_cut(game)
    if place == "link":
        run("objcopy", f"--add-gnu-debuglink={debug}", game)
    elif place == "mini":
        run("xz", debug)
        run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", game)
    assert_whole(game, *(["--symbols", debug.parent] if place == "folder" else []))


@pytest.mark.parametrize("unwinder", ["fast", "libunwind", "check"])
def test_signal_handler_in_such_code(game, unwinder):
    trace = record(game.parent, game, "signal", flags=["--unwinder", unwinder])
    assert re.fullmatch(f"_start;.*;main;play_with_signal;{CHAIN};.*;on_signal",
                        stacks(trace)[4321])
    assert trace.json("summary")["stacks_differing"] == 0


@pytest.mark.parametrize("flags", [f"-g {NO_EH_FRAME}", f"-O0 {NO_EH_FRAME}",
                                   "-Wl,--no-eh-frame-hdr"])
def test_plugin(tmp_path, host, flags):
    plugin = compile_levels(tmp_path, f"gcc -shared -fPIC {flags}")
    trace = record(tmp_path, host, "open", plugin, "call", "play")
    assert re.fullmatch(f"_start;.*;main;{CHAIN}", stacks(trace)[4321])


def test_plugin_that_takes_the_place_of_another_has_its_own_table(tmp_path, host):
    steps = []
    for level in "02":
        plugin = compile_levels(tmp_path, f"gcc -shared -fPIC -g -O{level} {NO_EH_FRAME}", level)
        steps += ["open", plugin, "call", "play", "close", "it"]
    trace = record(tmp_path, host, *steps)
    assert re.fullmatch(f"_start;.*;main;{CHAIN}", stacks(trace)[2 * 4321])


@pytest.mark.parametrize("flags", [[], NO_EH_FRAME.split()], ids=["eh_frame", "debug_frame"])
def test_functions_in_assembly(tmp_path, flags):
    found = stacks(record(tmp_path, build("record/by_hand.c", tmp_path, *flags)))
    for size, name in ((1, "from_register"), (2, "return_in_register"), (3, "by_arithmetic"),
                       (4, "by_stack_and_branch"), (6, "frame_pointer")):
        assert re.fullmatch(f"_start;.*;main;{name};allocate", found[size])
    for size, name in ((5, "endless_expression"), (7, "no_frame"), (8, "pointer_to_local")):
        assert re.fullmatch(f"[^;]*cut[^;]*;{name};allocate", found[size])
    assert re.fullmatch("_start;.*;main;raw_signal;.*;on_signal", found[9])
    assert re.fullmatch("_start;.*;main;trap_in_body;.*;on_signal", found[10])
    assert re.fullmatch("[^;]*cut[^;]*;trap_on_way_out;.*;on_signal", found[11])


def test_dropped_code_does_not_lend_its_table(tmp_path):
    (tmp_path / "dropped.c").write_text(
        "volatile int x; void dropped(void) { volatile char bytes[999];" + "x++;" * 1000 + "}")
    assert_whole(compile_levels(
        tmp_path, f"gcc -g {NO_EH_FRAME} -ffunction-sections -Wl,--gc-sections dropped.c"))


def call_malloc(frame_bytes):
    if IS_ARM:
        return f"""mov x9, #{frame_bytes}; sub sp, sp, x9; .cfi_def_cfa_offset {frame_bytes}
            str x30, [sp]; .cfi_offset x30, -{frame_bytes}; bl malloc
            ldr x30, [sp]; mov x9, #{frame_bytes}; add sp, sp, x9"""
    return f"""sub ${frame_bytes - 8}, %rsp; .cfi_def_cfa_offset {frame_bytes}
        call malloc@PLT; add ${frame_bytes - 8}, %rsp"""


def test_threads_run_through_more_tables_than_the_game_keeps(tmp_path):
    """Each function has its own size of frame, and enough padding that a part holds only two."""
    count = 600
    steps = "".join(f"""
        .text; .type step{i}, @function
        step{i}: .cfi_startproc; .rept 110; .cfi_escape {",".join("0" * 100)}; .endr
        {call_malloc(16 + 16 * i)}; ret; .cfi_endproc; .size step{i}, . - step{i}
        .data; .globl steps; {"" if i else "steps:"} .quad step{i}""" for i in range(count))
    (tmp_path / "steps.s").write_text(
        f'.cfi_sections .debug_frame\n{steps}\n.section .note.GNU-stack, "", @progbits\n')
    (tmp_path / "game.c").write_text(f"""#include <pthread.h>
        extern void *(*steps[])(long);
        void *work(void *first) {{
            for (long i = (long)first; i < {count}; i += 4) steps[i](100000 + i);
            return 0;
        }}
        int main(void) {{
            pthread_t threads[4];
            for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, (void *)i);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }}""")
    found = stacks(record(tmp_path, build(tmp_path / "game.c", tmp_path, "steps.s")))
    assert [found[100000 + i].split(";")[-3:] for i in range(count)] == \
        [["start_thread", "work", f"step{i}"] for i in range(count)]


def test_damaged_table_never_harms_the_game(game):
    start, size = (int(number, 16) for number in re.search(
        r"\.debug_frame +\w+ +\w{16} (\w+) (\w+)", run("readelf", "-SW", game).stdout).groups())
    whole, chance = game.read_bytes(), random.Random(3)
    for _ in range(15):
        damaged = bytearray(whole)
        for _ in range(6):
            damaged[start + chance.randrange(size)] = chance.randrange(256)
        game.write_bytes(damaged)
        assert stacks(record(game.parent, game, "signal"))[4321].endswith("on_signal")
