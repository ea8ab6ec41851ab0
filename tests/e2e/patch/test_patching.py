"""A patched function computes what it did, or is refused before the game runs."""
import itertools
import os
import re

import pytest

from harness import BRANCH_PROTECTION, IS_ARM, PROGRAMS, build, record, run

AWKWARD = PROGRAMS / "heaps" / "awkward.ini"
SOME_BUILDS = ["g++ -O0 -g -no-pie -fno-pie", f"g++ -O2 -g {BRANCH_PROTECTION}", "g++ -O3 -g -flto",
               "clang++ -O2 -g -flto"]
ALL_BUILDS = [" ".join(words).strip() for words in itertools.product(
    ["g++", "clang++"], ["-O0 -g", "-O1 -g", "-O2 -g", "-O3 -g"],
    ["", "-flto", BRANCH_PROTECTION, "-no-pie -fno-pie", "-fno-omit-frame-pointer -fno-plt"])]


def figures_of(trace):
    summary = trace.json("summary")
    assert not summary["caveats"]
    return {heap["name"]: (heap["allocations"], heap["live_bytes"]) for heap in summary["heaps"]
            if heap["kind"] == "hooked"}


@pytest.mark.parametrize("compiler",
                         ALL_BUILDS if os.environ.get("PANOHEAP_TEST_GAMES") else SOME_BUILDS)
def test_the_game_computes_the_same(tmp_path, compiler):
    game = tmp_path / "awkward"
    run(*compiler.split(), PROGRAMS / "heaps" / "awkward.cpp", "-o", game)
    trace = record(tmp_path, game, flags=["--config", AWKWARD])
    assert trace.recording.stdout == run(game).stdout
    assert figures_of(trace) == {"leaf": (3001, 100), "arguments": (6, 2009), "failing": (2, 100),
                                 "nested": (1, 700), "chunks": (1, 716), "pools": (2, 20)}
    assert trace.total("calls", "deeper", "--heap", "failing") == 2
    assert trace.total("calls", "nested_alloc") == 1


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return build("heaps/shapes.c", tmp_path_factory.mktemp("shapes"))


def hook(folder, game, *functions, **options):
    config = folder / "hooks.ini"
    config.write_text("[heap own]\n" + "".join(f"alloc = {name}\n" for name in functions))
    return record(folder, game, flags=["--config", config], **options)


@pytest.mark.parametrize("function", ["short_jump", "branches", "calls", "calls_indirectly"])
def test_first_instructions_are_moved_and_every_register_is_kept(shapes, tmp_path, function):
    assert figures_of(hook(tmp_path, shapes, f"{function}(size)")) == {"own": (4, 96)}


def test_entry_points_that_lead_to_each_other_give_one_block(shapes, tmp_path):
    trace = hook(tmp_path, shapes, *(f"{name}(size)" for name in (
        "relative", "short_jump", "branches", "calls", "calls_indirectly")))
    assert figures_of(trace) == {"own": (20, 480)}


def test_a_mark_keeps_every_register_even_in_a_function_of_one_byte(shapes, tmp_path):
    flags = [f"--mark=function:{name}" for name in ("padded", "calls", "branches")]
    assert record(tmp_path, shapes, flags=flags).json("summary")["mark_count"] == 12


@pytest.mark.parametrize("function, cause", [
    *([("calls_at_once", "cannot be moved")] if IS_ARM else
      [("too_short", "shorter than the 5 bytes"), ("is_entered", "target of a branch")]),
    ("loops", "target of a branch"),
    ("reads_return", "reads its return address"),
])
def test_what_cannot_be_patched_safely_is_refused(shapes, tmp_path, function, cause):
    trace = hook(tmp_path, shapes, f"{function}(size)", status=125)
    assert f"{function} in shapes cannot be hooked" in trace.recording.stderr
    assert cause in trace.recording.stderr and not trace.path.exists()


@pytest.mark.skipif(IS_ARM, reason="no function is too short for a jump there")
def test_the_flag_that_a_refusal_names_makes_room(tmp_path):
    text = """CALLED void *take(size_t size) { kept = top; return BUMP(size); }
        CALLED void *pass_on(size_t size) { return take(size); }
        int main(int count, char **) { kept = pass_on(count); }"""
    done = hook(tmp_path, from_text(tmp_path, text, "-Os"), "pass_on(size)", status=125).recording
    flag = re.search(r"build with (\S+)", done.stderr)[1]
    trace = hook(tmp_path, from_text(tmp_path, text, "-Os", flag), "pass_on(size)")
    assert figures_of(trace) == {"own": (1, 1)}


def test_an_offset_inside_a_function_is_refused_with_its_start(shapes, tmp_path):
    start = int(re.search(r"(\w+) T relative", run("nm", shapes).stdout)[1], 16)
    done = hook(tmp_path, shapes, f"shapes+{start + 7:#x}(size)", status=125).recording
    assert f"no function's start; the function that holds it starts at shapes+{start:#x}" \
        in done.stderr


def from_text(folder, text, *flags):
    source = folder / "game.cpp"
    source.write_text("#include <cstddef>\n#define CALLED __attribute__((noinline))\n"
                      "char memory[999], *top = memory; void *volatile kept;\n"
                      "#define BUMP(size) ((top += (size)) - (size))\n" + text)
    return build(source, folder, *flags)


SPECIALISED = """CALLED static void *take(int unused, size_t size) { return BUMP(size); }
int main() { kept = take(1, 40); kept = take(2, 40); }"""


def test_debug_information_finds_the_arguments_of_a_compiler_s_copy(tmp_path):
    game = from_text(tmp_path, SPECIALISED)
    assert "constprop" in run("nm", game).stdout
    assert figures_of(hook(tmp_path, game, "take(_, size)")) == {"own": (2, 80)}


def test_without_it_such_a_copy_is_refused(tmp_path):
    done = hook(tmp_path, from_text(tmp_path, SPECIALISED, "-g0"), "take(_, size)", status=125)
    assert "only the compiler's copy" in done.recording.stderr


def test_a_parameter_that_clang_has_removed_is_not_read(tmp_path):
    from_text(tmp_path, SPECIALISED.replace("take(1, 40)", "take(1, top - memory + 9)"))
    run("clang++", "-O2", "-g", "game.cpp", "-o", "game", cwd=tmp_path)
    assert figures_of(hook(tmp_path, tmp_path / "game", "take(_, size)")) == {"own": (2, 49)}
    done = hook(tmp_path, tmp_path / "game", "take(size, _)", status=125).recording
    assert "whose arguments may differ" in done.stderr


OVERLOADED = """namespace engine { struct Pool {
    CALLED void *take(size_t size) { kept = this; return BUMP(size); }
    CALLED void *take(float weight, int size) { kept = this; return BUMP(size * int(weight)); } }; }
int main(int count, char **) { engine::Pool pool; kept = pool.take(size_t(count * 30));
                               kept = pool.take(float(count), count * 50); }"""


def test_overloads_are_told_apart_and_this_may_be_left_out(tmp_path):
    game = from_text(tmp_path, OVERLOADED)
    done = hook(tmp_path, game, "engine::Pool::take(this, size)", status=125).recording
    assert "engine::Pool::take(unsigned long)" in done.stderr and "(float, int)" in done.stderr
    trace = hook(tmp_path, game, "engine::Pool::take(unsigned long)(size)",
                 "engine::Pool::take(float, int)(this, _, size)")
    assert figures_of(trace) == {"own": (2, 80)}
