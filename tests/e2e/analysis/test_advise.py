"""advise: planted patterns, their clean twins, and predictions held against the fixed game."""
import pytest

from harness import BUILD, ROOT, build, record, run

BATTLE = BUILD / "examples" / "battle" / "battle"
PLANTED = {"find_target": "frame-arena", "mix_voice": "frame-arena",
           "new_sprite_batch": "double-frame", "spawn_bullet": "pool", "spawn_particle": "pool",
           "log_event": "reserve", "copy_unit_type": "flyweight"}


def owner(item, callers=0):
    return [place["function"] for place in item["stack"] if not place.get("wrapper")][callers]


@pytest.fixture(scope="module")
def patterns(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advise")
    program = build("patterns.cpp", folder)
    return lambda *names: record(folder, program, *names)


def only_item(trace, *arguments, **expected):
    (item,) = trace.json("advise", *arguments)["advice"]
    assert {key: item[key] for key in expected} == expected
    return item


def test_frame_arena_is_sized_for_the_fullest_frame(patterns):
    trace = patterns("scratch")
    only_item(trace, kind="frame-arena", saves_calls=2000, arena_bytes=10 * 1008, peak_frame=50,
              saves_bytes=199 * 5500 + 10000, outlived_blocks=0)
    only_item(trace, "--from", "101", "--to", "150", saves_calls=500,
              arena_bytes=sum(-(-size // 16) * 16 for size in range(100, 1001, 100)))


def test_double_frame_holds_two_frames(patterns):
    only_item(patterns("handed_over"), kind="double-frame", saves_calls=1000, arena_bytes=2 * 240)


def test_pool_capacity_is_the_peak_and_three_tenths(patterns):
    only_item(patterns("bullets"), kind="pool", saves_calls=600, item_bytes=40, peak_blocks=33,
              capacity=43, cautions=[])


def test_growth_by_realloc(patterns):
    item = only_item(patterns("by_realloc"), kind="reserve", saves_calls=199, final_bytes=12800,
                     buffers=1, saves_bytes=64 * sum(range(200)))
    assert item["copied_bytes"] < item["saves_bytes"]


def test_growth_by_allocate_copy_and_free(patterns):
    item = only_item(patterns("by_vector"), kind="reserve", saves_calls=200 * 10, buffers=200,
                     final_bytes=4096, copied_bytes=200 * 4092, realloc_steps=0)
    assert "reserve(4096" in item["code"]


def test_replacing_a_block_is_not_growth(patterns):
    only_item(patterns("replaced"), kind="double-frame")


def test_nothing_is_said_when_nothing_is_worth_doing(patterns):
    trace = patterns("reserved", "refitted", "loading", "rare", "leaking")
    found = trace.json("advise")
    assert (found["advice"], found["withheld"], found["saves_calls"]) == ([], [], 0)
    assert "nothing is worth changing" in trace.text("advise")


def test_blocks_that_escape_never_go_to_an_arena(patterns):
    trace = patterns("escapes")
    found = trace.json("advise")
    assert found["advice"] == []
    assert [(item["unsafe_kind"], item["outlived_blocks"]) for item in found["withheld"]] == [
        ("frame-arena", 4)]
    assert "4 of 2,000 blocks outlived their frame" in trace.text("advise")
    item = only_item(patterns("escapes_one_size"), kind="pool")
    assert "4 outlived" in item["cautions"][0]


def test_an_arena_that_would_be_huge_is_withheld(patterns):
    found = patterns("huge").json("advise")
    assert found["advice"] == [] and "400 MiB" in found["withheld"][0]["reason"]


def test_stacks_that_one_edit_fixes_are_one_item(patterns):
    item = only_item(patterns("grouped"), kind="frame-arena", saves_calls=400, stack_count=2,
                     callers=0, arena_bytes=112 + 208)
    assert owner(item) == "make_message"


def test_a_caller_that_keeps_its_blocks_is_left_out(patterns):
    item = only_item(patterns("mixed"), kind="frame-arena", saves_calls=200, callers=1,
                     outlived_blocks=2)
    assert owner(item, 1) == "chat" and "through chat" in item["cautions"][0]


@pytest.fixture(scope="module")
def naive(tmp_path_factory):
    trace = record(tmp_path_factory.mktemp("battle"), BATTLE, "--naive", "--frames", 400,
                   flags=("--scan-at", "level 1 loaded"))
    return trace.json("advise")


def test_every_planted_pattern_of_the_sample_game_is_named(naive):
    named = [(owner(item), item["kind"]) for item in naive["advice"]]
    assert sorted(named) == sorted(PLANTED.items())
    savings = [item["saves_calls"] for item in naive["advice"]]
    assert savings == sorted(savings, reverse=True) and sum(savings) == naive["saves_calls"]


@pytest.mark.parametrize("kind", sorted(set(PLANTED.values())))
def test_following_the_advice_removes_the_predicted_calls(naive, tmp_path, kind):
    fixed = record(tmp_path, BATTLE, "--fix", kind, "--frames", 400,
                   flags=("--scan-at", "level 1 loaded")).json("advise")
    predicted = sum(item["saves_calls"] for item in naive["advice"] if item["kind"] == kind)
    assert naive["allocations"] - fixed["allocations"] == pytest.approx(predicted, rel=0.05)
    assert kind not in {item["kind"] for item in fixed["advice"]}


def fill(item):
    """C that takes from the advised allocator as much as the game did."""
    if item["kind"] == "pool":
        return f"for (int i = 0; i < {item['peak_blocks']}; i++) assert(ph_pool_alloc(&pool, 0));"
    if item["kind"] == "flyweight":
        return f"""for (int i = 0; i < {item['distinct_values']}; i++)
            value[0] = i, assert(ph_flyweights_intern(&store, value, size));"""
    if item["kind"] == "reserve":
        return "free(block);"
    call = next(line for line in item["code"].splitlines() if line.startswith("void *block"))
    return f"""for (size_t used = 0; used < {item['frame_bytes']}; used += size) {{
        {call}
        assert(block); }}"""


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_the_code_compiles_and_is_large_enough(naive, compiler, tmp_path):
    bodies = [f"""{{ size_t size = {item['max_size']}; int worker = 0; static char value[4096];
        {item['code']} assert(block); {fill(item)} }}""" for item in naive["advice"]]
    source = tmp_path / "advised.c"
    source.write_text("#include <assert.h>\n#include <stdlib.h>\n#include <panoheap/engine.h>\n"
                      f"int main(void) {{ {' '.join(bodies)} }}\n")
    run(compiler, "-Werror", f"-I{ROOT}/src/include", source, BUILD / "libpanoheap-engine.a",
        "-pthread", "-o", tmp_path / "advised")
    run(tmp_path / "advised")
