"""What the analyses make of a sampled trace."""
import csv
import io
import os
import statistics
from collections import defaultdict

import pytest

from explorers import Explorer
from harness import IS_ARM, build, panoheap, record

MIB = 1 << 20
SEEDS = int(os.environ.get("PANOHEAP_TEST_SEEDS", "8"))
FIGURES = {"peak_bytes": "error_bytes", "live_bytes": "live_error_bytes",
           "allocated_bytes": "allocated_error_bytes", "growth_bytes": "growth_error_bytes",
           "allocations": "allocations_error"}
ENTITIES_BYTES, LEAKED_BYTES = 20_000_000, 100 * 100 * 1024
PEAK_BYTES = ENTITIES_BYTES + 8 * MIB + LEAKED_BYTES


def sample(folder, *game, size="64KiB", seed=1, flags=(), **options):
    return record(folder, *game, flags=[f"--sample={size}", "--sample-seed", seed, *flags],
                  **options)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """By pattern and figure: the true value, the estimate and its error, of each copy and run."""
    folder = tmp_path_factory.mktemp("patterns")
    program = build("sampling/patterns.c", folder)

    def figures(trace):
        found = {(system["name"], key): (system[key], system.get(error))
                 for system in trace.json("systems", "--all")["systems"]
                 for key, error in FIGURES.items()}
        for site in trace.json("leaks", "--system", "periodic 0")["sites"]:
            if any(call["function"] == "first_of_period" for call in site["stack"]):
                name = "first_of_period", "site"
                found[name] = found.get(name, (0, 0))[0] + site["bytes"], site.get("error_bytes")
        return found

    truth = figures(record(folder, program))
    found = defaultdict(list)
    for seed in range(SEEDS):
        estimates = figures(sample(folder, program, size="16KiB", seed=seed))
        for (name, key), (value, _) in truth.items():
            # A system without a sample is not listed, and is promised to be under three distances.
            found[name.split()[0], key].append((value, *estimates.get((name, key), (0, 3 << 14))))
    return found


def coverage(trials):
    return statistics.mean(abs(estimate - true) <= error for true, estimate, error in trials)


def test_every_interval_holds_at_least_about_95_percent_of_the_time(trials):
    held = {name: coverage(own) for name, own in trials.items() if name[1] != "site"}
    assert len(held) == 8 * len(FIGURES)
    assert {name: share for name, share in held.items() if share < 0.92} == {}


@pytest.mark.parametrize("pattern, key", [
    ("periodic", "live_bytes"), ("periodic", "peak_bytes"), ("mixed", "live_bytes"),
    ("churning", "live_bytes"), ("growing", "growth_bytes"), ("resized", "allocated_bytes"),
    ("empty", "allocations")])
def test_an_interval_is_not_much_wider_than_that(trials, pattern, key):
    assert coverage([(true, estimate, 0.7 * error)
                     for true, estimate, error in trials[pattern, key]]) < 0.93


def test_estimates_are_right_on_average(trials):
    for (pattern, key), own in trials.items():
        misses = [estimate - true for true, estimate, _ in own]
        if key != "peak_bytes":
            chance = 4 * statistics.stdev(misses) / len(misses) ** 0.5
            assert abs(statistics.mean(misses)) <= chance, (pattern, key)


def test_the_peak_of_a_flat_level_is_too_high_and_its_error_allows_for_that(trials):
    peaks, levels = trials["churning", "peak_bytes"], trials["churning", "live_bytes"]
    assert coverage([(true, estimate, error)
                     for (true, estimate, _), (_, _, error) in zip(peaks, levels)]) < 0.5
    assert coverage(peaks) > 0.92


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("sampling/game.c", tmp_path_factory.mktemp("sampled"))


@pytest.fixture(scope="module")
def leaky(program):
    return sample(program.parent, program, 100, name="leaky.pht")


@pytest.fixture(scope="module")
def clean(program):
    return sample(program.parent, program, seed=2, name="clean.pht")


@pytest.fixture(scope="module")
def exact(program):
    return record(program.parent, program, name="exact.pht")


def holds(answer, key, true, error_key="error_bytes"):
    """A little wider than the interval, so that no change of the random numbers fails a test."""
    return abs(answer[key] - true) <= 1.7 * answer[error_key] and answer[error_key] < true / 4


def test_the_answers_agree_with_the_truth_and_with_each_other(leaky):
    summary, peak = leaky.json("summary"), leaky.json("peak")
    assert holds(summary, "peak_bytes", PEAK_BYTES)
    assert holds(summary, "allocations", 250_000, "allocations_error")
    assert holds(summary["growth"], "malloc_bytes", LEAKED_BYTES * 0.99)
    assert sum(summary["calls"].values()) == summary["allocations"] + summary["frees"]
    assert summary["parties"][0]["allocations"] == pytest.approx(summary["allocations"], rel=0.02)
    assert summary["process"]["allocations"] == pytest.approx(summary["allocations"], abs=1)
    assert (summary["timed"], summary["allocator_ns"]) == (False, 0)
    for other in (peak, leaky.json("systems")["total"], summary["heaps"][0]):
        assert (other["peak_bytes"], other["error_bytes"]) == \
            (summary["peak_bytes"], summary["error_bytes"])
    assert sum(site["bytes"] for site in peak["sites"]) == peak["peak_bytes"]
    assert holds(peak["sites"][0], "bytes", ENTITIES_BYTES)
    assert holds(leaky.json("frames")["frames"][49], "live_bytes", PEAK_BYTES - LEAKED_BYTES / 2)
    assert holds(leaky.json("frames", "--system", "leaky")["frames"][49], "live_bytes",
                 LEAKED_BYTES / 2)
    assert holds(leaky.json("sites", "--metric", "calls"), "total_bytes", PEAK_BYTES + 40_000_000)
    assert holds(leaky.json("phases")["phases"][0], "kept_bytes", ENTITIES_BYTES + 8 * MIB,
                 "kept_error_bytes")


def test_a_late_range_has_the_same_weights(program, leaky):
    chopped = sample(program.parent, program, 100, flags=["--checkpoint-events", "200"])
    for trace in (leaky, chopped):
        late = trace.json("summary", "--from", 90, env={"PANOHEAP_INDEX": 100})
        whole = leaky.json("summary")
        assert [late[key] for key in ("peak_bytes", "live_blocks", "live_error_bytes")] == \
            [whole[key] for key in ("peak_bytes", "live_blocks", "live_error_bytes")]


def test_a_leak_is_found_and_its_clean_twin_has_none(leaky, clean):
    leaks = leaky.json("leaks")
    assert holds(leaks, "total_bytes", 8 * MIB + LEAKED_BYTES)
    assert [site["system"] for site in leaks["growing"]] == ["leaky"]
    assert holds(leaks["growing"][0], "bytes", LEAKED_BYTES * 0.99)
    assert clean.json("leaks")["growing"] == []
    assert "No sample of scratch was still live" in clean.text("leaks", "--system", "scratch")


@pytest.mark.parametrize("command", ["summary", "peak", "leaks", "sites", "systems", "frames",
                                     "phases", "account"])
def test_text_and_json_say_that_figures_are_estimates(leaky, command):
    answer, text = leaky.json(command), leaky.text(command)
    assert answer["sample_bytes"] == 64 << 10 and answer["estimated"]
    assert "sampled" in [caveat["kind"] for caveat in answer["caveats"]]
    assert "sampled about every 64.0 KiB" in text and text.count(" ± ") > 0


def test_an_exact_trace_has_no_errors_and_keeps_its_format(exact):
    assert exact.path.read_bytes()[8] == 2
    for command in ("summary", "peak", "systems"):
        assert "error" not in exact.text(command, "--json").replace(str(exact.path), "")
        assert "±" not in exact.text(command)


@pytest.mark.parametrize("heap, size", [("mapped", 65536), ("sparks", 100)])
def test_other_heaps_stay_exact(leaky, heap, size):
    peak = leaky.json("peak", "--heap", heap)
    assert (peak["peak_bytes"], peak["error_bytes"], peak["estimated"]) == (size, 0, False)
    assert [site["error_bytes"] for site in peak["sites"] + peak["mappings"]] == [0, 0]
    assert f"every call of the heap {heap} was recorded" in peak["caveats"][0]["message"]


@pytest.mark.parametrize("library, headers, line", [("lua5.4", "lua5.4", 3),
                                                    ("luajit-5.1", "luajit-2.1", 2)])
def test_lua_is_sampled_by_line(library, headers, line, tmp_path):
    """Compiled code is blamed on its loop's first line."""
    host = build("lua/host.c", tmp_path, f"-I/usr/include/{headers}", f"-l{library}", "-lm")
    (tmp_path / "game.lua").write_text("kept = {}\nfor i = 1, 30000 do\n"
                                       "  kept[i] = string.rep('x', 200) .. i\n"
                                       "  local garbage = {i, i, i}\nend\n")
    exact = record(tmp_path, host, "game.lua")
    true, size = exact.json("summary", "--heap", "lua"), exact.path.stat().st_size
    trace = sample(tmp_path, host, "game.lua", size="16KiB")
    found = trace.json("summary", "--heap", "lua")
    for key in ("peak_bytes", "allocated_bytes", "allocations"):
        assert holds(found, key, true[key], FIGURES[key]), key
    assert found["live_bytes"] == true["live_bytes"] or holds(
        found, "live_bytes", true["live_bytes"], "live_error_bytes")
    assert trace.path.stat().st_size < size
    stack = trace.json("peak", "--heap", "lua")["sites"][0]["stack"]
    is_lineless = IS_ARM and "luajit" in library  # there it is the function's first line
    assert next(call for call in stack if call.get("script")).get("line") == \
        (None if is_lineless else line)


def test_exports_have_the_weights(leaky):
    summary = leaky.json("summary")
    assert leaky.total("calls", "use_scratch") == pytest.approx(200_000, rel=0.15)
    heaptrack = leaky.text("export", "--format", "heaptrack").splitlines()
    assert sum(line[0] == "+" for line in heaptrack) == summary["allocations"]
    assert any(line.startswith("a c8 ") for line in heaptrack)
    rows = list(csv.DictReader(io.StringIO(leaky.text("export", "--format", "csv"))))
    assert sum(int(row["allocations"]) for row in rows) == summary["allocations"]
    assert int(rows[-1]["frame_error_bytes"]) == summary["live_error_bytes"]
    assert f"mem_heap_B={summary['peak_bytes']}\n" in leaky.text("export", "--format", "massif")


def test_account_gives_unsampled_blocks_to_the_heap(program):
    # The run is so short that only a mark is sure to get a snapshot before the blocks are freed.
    trace = sample(program.parent, program, flags=["--account", "wait"], env={"MARKS_LOADED": "1"})
    account = trace.json("account", "--at", "loaded")
    kinds = {kind["kind"]: kind for kind in account["kinds"]}
    assert sum(part["resident_bytes"] for part in account["parts"]) == account["rss_bytes"]
    assert holds(kinds["heap"], "resident_bytes", ENTITIES_BYTES + 8 * MIB)


def test_what_needs_every_call_is_refused_or_qualified(leaky):
    assert "a replay needs every call" in panoheap("replay", leaky.path, status=2).stderr
    assert "in place of --sample" in panoheap("scan", leaky.path, status=2).stderr
    assert "not timed with --sample" in leaky.text("spikes")
    summary = " ".join(leaky.text("summary").split())
    assert "on at least 2 threads" in summary and "small requests that failed" in summary
    assert leaky.json("spikes")["calls"] == []
    advice = leaky.json("advise")["advice"]
    assert [(item["kind"], item["max_size"]) for item in advice] == [("frame-arena", 200)]
    assert "confirm it without --sample" in advice[0]["cautions"][0]


def test_the_pages_have_errors(leaky, tmp_path):
    page = leaky.json("report")
    assert holds(page["at_peak"]["sites"][0], "bytes", ENTITIES_BYTES)
    assert page["address_map"]["regions"] == []
    assert page["sizes"][8]["blocks"] == leaky.total("calls", "use_scratch")
    leaky.text("report", "-o", tmp_path / "page.html", "--baseline", leaky.path)
    assert " ± " in (tmp_path / "page.html").read_text().split('data-topic="peak"')[1][:300]
    with Explorer(leaky) as explorer:
        for blocks, frames in (("grown", 50), ("kept", 50), ("alive", 60)):
            answer = explorer.ask("stacks", blocks=blocks, from_=11, to=60, system="leaky")
            assert holds(answer["rows"][0], "bytes", frames * 100 * 1024), blocks


def check(trace, limits, *arguments, status):
    config = trace.path.with_suffix(".ini")
    config.write_text(limits.replace("; ", "\n"))
    return trace.json("check", "--config", config, *arguments, status=status)["checks"][-1]


def test_a_limit_is_judged_only_beyond_the_error(leaky):
    for key, figure, error_key in (("max_bytes", "peak_bytes", "error_bytes"),
                                   ("max_growth", "growth_bytes", "growth_error_bytes")):
        total = leaky.json("systems")["total"]
        estimate, error = total[figure], total[error_key]
        for limit, status in ((estimate + error, 0), (estimate + error - 1, 2),
                              (estimate - error, 2), (estimate - error - 1, 1)):
            verdict = check(leaky, f"[total]; {key} = {limit}", status=status)
            assert (verdict["measured"], verdict["error_bytes"]) == (estimate, error)


@pytest.mark.parametrize("limits, status, words", [
    ("[total]; max_allocations_per_frame = 0", 2, "the calls of a single frame"),
    ("[system atlas]; max_allocations_per_frame = 0", 2, "the calls of a single frame"),
    ("[heap malloc]; max_call_time = 1 s", 2, "the slowest call"),
    ("[heap malloc]; max_failed_allocations = 0", 2, "whether a small request failed"),
    ("[total]; max_lost = 1 GiB", 2, "which blocks are lost"),
    ("[total]; max_growth = 0", 2, "either side"),
    ("[system tiny]; max_bytes = 1 KiB", 2, "either side"),
    ("[system tiny]; max_bytes = 1 MiB", 0, "peaked at 0 B ± "),
    ("[system net]; function = net_*; max_bytes = 1 MiB", 2, "matched no sample"),
    ("[system net]; function = net_*; optional = yes; max_bytes = 1 KiB", 2, "had no sample"),
    ("[system net]; function = net_*; optional = yes; max_bytes = 1 MiB", 0, "matched no sample"),
    ("[system sparks]; max_bytes = 1 MiB", 0, "100 B in"),
    ("[arena sparks]; max_bytes = 100", 0, "100 B in"),
    ("[arena sparks]; max_allocations_per_frame = 0", 0, "allocated nothing"),
    ("[total]; max_mapped_bytes = 65535", 1, "64.0 KiB mapped")])
def test_other_limits(clean, limits, status, words):
    assert words in check(clean, limits, status=status)["message"]


def test_an_arena_does_not_pass_for_a_tag_without_a_sample(clean, exact):
    limit = "[system sparks]; max_bytes = 110"
    assert check(exact, limit, status=1)["measured"] == 120
    assert "may have had no sample" in check(clean, limit, status=2)["message"]
    verdict = check(exact, "[system sparks]; max_increase = 50%", "--baseline", clean.path,
                    status=2)
    assert "may have had no sample" in verdict["message"]


@pytest.mark.parametrize("function, baseline, status", [
    ("name_level", "exact", 2), ("name_level", "leaky", 2), ("absent", "exact", 0)])
def test_an_optional_system_without_a_sample_may_have_increased(clean, function, baseline, status,
                                                                request):
    check(clean, f"[system names]; function = {function}; optional = yes; max_increase = 5%",
          "--baseline", request.getfixturevalue(baseline).path, status=status)


def test_runs_are_compared_beyond_their_errors(program, clean, leaky):
    twin = sample(program.parent, program, seed=3, name="twin.pht")
    for new, limit, status in ((twin, "50%", 0), (twin, "1%", 2), (leaky, "5%", 1)):
        config = new.path.with_suffix(".ini")
        config.write_text(f"[total]\nmax_increase = {limit}\n")
        checks = new.json("check", "--config", config, "--baseline", clean.path, status=None)
        assert checks["checks"][0]["outcome"] == ("passed", "failed", "unjudged")[status]
    assert clean.json("diff", twin.path)["sites"] == []
    assert "0 of " in clean.text("diff", twin.path)
    changed = clean.json("diff", leaky.path)["sites"]
    assert [site["system"] for site in changed] == ["leaky"]
    assert holds(changed[0], "delta_peak_bytes", LEAKED_BYTES)


@pytest.mark.parametrize("runs", [1, 3])
def test_init_writes_limits_that_the_next_sampled_run_can_pass(program, leaky, runs, tmp_path):
    traces = [sample(tmp_path, program, seed=seed, name=f"{seed}.pht") for seed in range(runs + 2)]
    config = tmp_path / "panoheap.ini"
    config.write_text(panoheap("init", *(trace.path for trace in traces[:runs])).stdout)
    assert "[system entities]" in config.read_text()
    for trace in traces[runs:]:
        trace.text("check", "--config", config)
    assert not leaky.json("check", "--config", config, status=None)["passed"]


def test_a_live_warning_comes_only_beyond_the_error(program, clean, tmp_path):
    total = clean.json("systems")["total"]
    config = tmp_path / "panoheap.ini"
    for limit, warns in ((total["peak_bytes"] - 1, False), (total["peak_bytes"] // 2, True)):
        config.write_text(f"[total]\nmax_bytes = {limit}\nmax_allocations_per_frame = 0\n")
        said = sample(tmp_path, program, seed=2, flags=["--config", config]).recording.stderr
        assert said.count("over budget") == warns and "give no live warning" in said
