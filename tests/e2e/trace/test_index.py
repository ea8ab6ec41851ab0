"""The index: its answers are those of a full pass, wherever it is kept and whatever befalls it."""
import collections
import json
import os
import random
import shutil
import signal
import types

import pytest

from chunks import EVENTS, INDEX, chunks, rewrite, spoil_calls
from harness import ROOT, Trace, build, panoheap, record
from scripted import write

OLD_BLOCKS, SUMMARY, ABANDONED = range(3)
STRETCH_EVENTS, CALLS = 2000, 60_000
SEEDS = range(int(os.environ.get("PANOHEAP_TEST_SEEDS", 2)))
SIZES = [1, 32, 33, 61, 64, 65, 100, 1024, 1025]
FULL_PASS = {"PANOHEAP_INDEX": "off"}
CONFIG = "[total]\nmax_bytes = 1G\n[system zeroed]\nfunction = dice_calloc\nmax_bytes = 1G\n"

Block = collections.namedtuple("Block", "size function tag thread born died")


def parts_of(path):
    return [payload[1] for kind, _, payload in chunks(path.read_bytes()) if kind == INDEX]


def read_log(text):
    """A moment is the number of a line. `frames[n]` is the end of frame n."""
    blocks, live, frames, marks = [], {}, [-1], []
    lines = text.splitlines()
    for moment, (what, *words) in enumerate(map(str.split, lines)):
        if what == "+":
            live[words[0]] = (int(words[1]), *words[2:], moment)
        elif what == "-":
            blocks.append(Block(*live.pop(words[0]), moment))
        else:
            (frames if what == "frame" else marks).append(moment)
    blocks += [Block(*block, len(lines) + 1) for block in live.values()]
    return types.SimpleNamespace(blocks=blocks, frames=[*frames, len(lines)], marks=marks)


@pytest.fixture(scope="module")
def dice(tmp_path_factory):
    return build("analyses/dice.c", tmp_path_factory.mktemp("dice"), "-fno-ipa-icf")


def play(dice, folder, seed, stretch_events=STRETCH_EVENTS):
    trace = record(folder, dice, seed, CALLS, env={"PANOHEAP_INDEX": stretch_events})
    trace.log = read_log(trace.recording.stdout)
    trace.env = {"PANOHEAP_INDEX": STRETCH_EVENTS, "XDG_CACHE_HOME": folder / "cache"}
    return trace


def cached(trace):
    return list((trace.env["XDG_CACHE_HOME"] / "panoheap").glob("index-*/*"))


@pytest.fixture(scope="module", params=SEEDS)
def game(dice, tmp_path_factory, request):
    """Even seeds have their index in the trace. The others' outgrew its share, so it is cached."""
    is_own = request.param % 2 == 0
    trace = play(dice, tmp_path_factory.mktemp("game"), request.param,
                 STRETCH_EVENTS if is_own else 1)
    trace.seed = request.param
    trace.json("select", env=trace.env)
    assert (ABANDONED in parts_of(trace.path), len(cached(trace))) == (not is_own, not is_own)
    return trace


@pytest.fixture(scope="module")
def indexed(dice, tmp_path_factory):
    return play(dice, tmp_path_factory.mktemp("indexed"), 7)


@pytest.fixture(scope="module")
def unindexed_original(dice, tmp_path_factory):
    return play(dice, tmp_path_factory.mktemp("unindexed"), 8, 1)


@pytest.fixture
def unindexed(unindexed_original, tmp_path):
    trace = Trace(shutil.copy(unindexed_original.path, tmp_path))
    trace.env = {**unindexed_original.env, "XDG_CACHE_HOME": tmp_path / "cache"}
    return trace


def assert_as_full_pass(trace, command, *arguments):
    quick, full = (panoheap(command, trace.path, *arguments, env={**trace.env, **env}, status=None)
                   for env in ({}, FULL_PASS))
    assert (quick.returncode, quick.stderr, quick.stdout) == \
        (full.returncode, full.stderr, full.stdout), (command, arguments)
    return quick


def expected_by_function(blocks, which, start, end, later):
    """Grown and shrunk go by site, so they are checked through their difference."""
    weight = {"allocated": lambda b: start < b.born < end,
              "freed": lambda b: start < b.died < end,
              "alive": lambda b: b.born < end < b.died,
              "kept": lambda b: start < b.born < end and b.died > later,
              "grown": lambda b: (b.born < end < b.died) - (b.born < start < b.died)}[which]
    sums = collections.Counter()
    for block in blocks:
        if sign := weight(block):
            sums[block.function, "bytes"] += sign * block.size
            sums[block.function, "blocks"] += sign
    return sums


def selected_by_function(trace, *arguments):
    sites = trace.json("select", "--match", "DICE_", *arguments, env=trace.env)["sites"]
    sums = collections.Counter()
    for site in sites:
        sums.update({(site["stack"][0]["function"], figure): site[figure]
                     for figure in ("bytes", "blocks")})
    return sums


def draw_filter(rolls):
    size = rolls.choice(SIZES)
    return rolls.choice([([], lambda b: True), ([], lambda b: True),
                         (["--min-size", size], lambda b: b.size >= size),
                         (["--max-size", size], lambda b: b.size <= size),
                         (["--thread", "worker"], lambda b: b.thread == "worker"),
                         (["--system", "red"], lambda b: b.tag == "red")])


def test_a_selection_is_what_the_game_did(game):
    rolls, ends = random.Random(game.seed), game.log.frames
    for which in ["allocated", "freed", "alive", "kept", "grown"] * 8:
        first, last, later = sorted(rolls.choices(range(1, len(ends)), k=3))
        options, passes = draw_filter(rolls)
        options += ["--from", first, "--to", last] + ["--alive-at", later] * (which == "kept")
        found = selected_by_function(game, "--blocks", which, *options)
        if which == "grown":
            found.subtract(selected_by_function(game, "--blocks", "shrunk", *options))
        assert found == expected_by_function(filter(passes, game.log.blocks), which,
                                             ends[first - 1], ends[last], ends[later]), options


def draw_range(rolls, game):
    frames = rolls.choice(["api", "api", "time", "time:300us"])
    if rolls.random() < 0.3:
        places = [f"spot#{n + 1}" for n in range(len(game.log.marks))]
    else:
        places = range(1, len(game.json("frames", "--frames", frames, env=game.env)["frames"]) + 1)
    first, last, later = (places[i] for i in sorted(rolls.choices(range(len(places)), k=3)))
    return ["--frames", frames, "--from", first, "--to", last], later


def test_every_answer_is_that_of_a_full_pass(game, tmp_path):
    rolls = random.Random(game.seed)
    config = write(tmp_path, CONFIG)
    for _ in range(6):
        scope, later = draw_range(rolls, game)
        scope += rolls.choice([[], [], ["--party", "game"], ["--config", config]])
        for question in (
                ["summary"], ["frames"], ["peak"], ["spikes"], ["systems"],
                ["check", "--config", config], ["diff", game.path], ["frames", "--system", "red"],
                ["leaks", "--alive-at", later], ["select", "--alive-at", later],
                ["select", "--blocks", rolls.choice(["freed", "alive", "grown"])],
                ["sites", "--metric", rolls.choice(["calls", "live-bytes", "growth"])]):
            assert assert_as_full_pass(game, *question, "--json", *scope).returncode == 0
        assert_as_full_pass(game, "export", "--format", "csv", *scope)
        assert_as_full_pass(game, "init", *scope)


@pytest.mark.parametrize("seed", range(20, 26))
def test_the_peak_that_is_looked_up_is_that_of_a_full_pass(dice, tmp_path, seed):
    game = play(dice, tmp_path, seed)
    for options in [], ["--frames", "time"], ["--config", write(tmp_path, CONFIG)]:
        assert assert_as_full_pass(game, "peak", "--json", "--top", "all", *options).returncode == 0


def test_a_mapping_that_is_freed_in_parts_keeps_its_size(indexed):
    def total(*arguments):
        return indexed.json("select", "--heap", "mapped", "--match", "take_turn",
                            *arguments)["total_bytes"]

    freed = len(indexed.log.marks) * 4096
    assert total("--blocks", "freed", "--min-size", 3 * 4096) == freed
    assert total("--blocks", "freed", "--max-size", 2 * 4096) == 0
    assert total("--blocks", "kept") == total("--blocks", "alive") == total() - freed


def test_the_calls_of_a_summed_stretch_are_not_read(indexed, tmp_path):
    data = indexed.path.read_bytes()
    victim = [payload for kind, _, payload in chunks(data) if kind == EVENTS][5]
    spoilt = Trace(write(tmp_path, rewrite(data, lambda kind, _, payload: (
        kind, spoil_calls(payload) if payload == victim else payload)), "game.pht"))
    last = len(indexed.log.frames) - 2
    assert not spoilt.json("select", env=FULL_PASS)["complete"]
    for question in (["select"], ["select", "--blocks", "kept"], ["sites"], ["frames"],
                     *([command, "--from", last] for command in (
                         "summary", "peak", "leaks", "spikes"))):
        assert spoilt.json(*question, env=indexed.env)["complete"], question


def test_the_index_takes_at_most_a_fifth_of_any_start_of_the_file(game):
    index = others = 0
    for kind, _, payload in chunks(game.path.read_bytes()):
        index += (24 + len(payload)) * (kind == INDEX)
        others += (24 + len(payload)) * (kind != INDEX)
        assert 4 * index <= others + 16


def test_a_trace_that_is_cut_anywhere_keeps_its_index(indexed, tmp_path):
    data, cut = indexed.path.read_bytes(), Trace(tmp_path / "cut.pht")
    cut.env = {**indexed.env, "XDG_CACHE_HOME": tmp_path / "cache"}
    ends, at = [], 16
    for _, _, payload in chunks(data):
        ends.append(at := at + 24 + len(payload))
    for end in ends[len(ends) // 2:][:6]:
        cut.path.write_bytes(data[:end + 30])
        for question in ["select", "--blocks", "alive"], ["frames"], ["peak", "--from", "last"]:
            assert not json.loads(assert_as_full_pass(cut, *question, "--json").stdout)["complete"]
    assert not cached(cut)


def test_a_killed_collector_leaves_an_index(dice, tmp_path):
    env = {"PANOHEAP_INDEX": STRETCH_EVENTS, "XDG_CACHE_HOME": tmp_path / "cache"}
    script = f"'{dice}' 9 {CALLS} >/dev/null; " \
        "until [ $(wc -c <game.pht) -gt 100000 ]; do sleep 0.05; done; kill -9 $PPID"
    trace = record(tmp_path, "sh", "-c", script, env=env, status=-signal.SIGKILL)
    trace.env = env
    answer = json.loads(assert_as_full_pass(trace, "select", "--blocks", "alive", "--json").stdout)
    assert answer["total_bytes"] and not answer["complete"]
    assert SUMMARY in parts_of(trace.path) and not cached(trace)


def ask(trace):
    assert assert_as_full_pass(trace, "select", "--blocks", "alive", "--json").returncode == 0


def test_the_cache_is_built_once(unindexed):
    ask(unindexed)
    [entry] = cached(unindexed)
    inode = entry.stat().st_ino
    ask(unindexed)
    assert [path.stat().st_ino for path in cached(unindexed)] == [inode]
    assert entry.stat().st_mode & 0o077 == 0


def test_a_damaged_cache_is_built_again(unindexed):
    ask(unindexed)
    [entry] = cached(unindexed)
    whole = entry.read_bytes()
    middle, seal = len(whole) // 2, 24 + len(list(chunks(whole))[-1][2])
    for damaged in (b"", whole[:middle], whole[:-seal],
                    whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:]):
        entry.write_bytes(damaged)
        ask(unindexed)
        assert entry.read_bytes() == whole


def test_the_index_of_another_trace_is_not_used(unindexed):
    ask(unindexed)
    [stale] = cached(unindexed)
    data = unindexed.path.read_bytes()
    unindexed.path.write_bytes(data[:len(data) // 2])
    ask(unindexed)
    [fresh] = set(cached(unindexed)) - {stale}
    whole = fresh.read_bytes()
    shutil.copy(stale, fresh)
    ask(unindexed)
    assert fresh.read_bytes() == whole


def test_without_a_cache_the_answers_are_the_same(unindexed):
    unindexed.env["XDG_CACHE_HOME"].write_text("no folder")
    ask(unindexed)
    # This one asks twice, and so gets an index in memory.
    assert_as_full_pass(unindexed, "summary", "--json", "--heap", "malloc", "--from", "last")
    assert_as_full_pass(unindexed, "diff", unindexed.path, "--json", "--from", "last")


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_format_gets_an_index(version, tmp_path):
    trace = Trace(ROOT / f"tests/fixtures/format-{version}.pht")
    trace.env = {"PANOHEAP_INDEX": 10, "XDG_CACHE_HOME": tmp_path}
    for question in (["frames"], ["select", "--blocks", "alive", "--to", "last"],
                     ["frames", "--frames", "time"], ["leaks", "--from", "last"]):
        assert assert_as_full_pass(trace, *question, "--json").returncode == 0
    assert SUMMARY in parts_of(*cached(trace))


@pytest.mark.parametrize("options, message", [
    (["--blocks", "all"], "--blocks is allocated, freed"),
    (["--blocks", "freed", "--alive-at", 3], "--alive-at goes with --blocks kept"),
    (["--min-size", "2K", "--max-size", "1K"], "swap them"),
    (["--min-size", "many"], "--min-size: "),
    (["--thread", "nobody"], "has no thread 'nobody'"),
    (["--system", "green"], "there is no system 'green'")])
def test_select_refuses(indexed, options, message):
    assert message in panoheap("select", indexed.path, *options, status=2).stderr
