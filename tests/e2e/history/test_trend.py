"""`panoheap trend` on histories of real runs."""
import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
import yaml

from attaching import Running
from harness import BUILD, IS_ARM, PANOHEAP, ROOT, build, panoheap, record, run
from histories import caveats_of, export, need_duckdb, steps_of, trend
from series import LEVEL, NOISES, add_runs, make

SMALL, LARGE = 950_000, 1_000_000  # with the mixer's 50,000, audio steps by 5%


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    need_duckdb()
    return build("commits.c", tmp_path_factory.mktemp("game"), name="game")


def fill(history, runs):
    """Records each run, which is a command and labels, and then exports them in reverse."""
    history.mkdir(exist_ok=True)
    traces = [record(history.parent, *command, name=f"{number}.pht", status=None)
              for number, (command, *_) in enumerate(runs)]
    for trace, (_, *labels) in reversed(list(zip(traces, runs))):
        export(trace, history, *labels)
    return traces


def commits(*commands):
    return [(command, f"commit=c{number}") for number, command in enumerate(commands)]


@pytest.fixture(scope="module")
def stepped(game, tmp_path_factory):
    """Audio steps at the fourth of six commits, which also moves all code. No order but that of
    the recordings gives the labels."""
    folder = tmp_path_factory.mktemp("stepped")
    edited = build("commits.c", folder, "-DEDITED", name="game")
    labels = ["z", "10", "9", "<b>`*x*`|[a](b)\n# é</b>", "007", "a"]
    fill(folder / "history", [((edited, LARGE) if number >= 3 else (game, SMALL), f"commit={label}")
                              for number, label in enumerate(labels)])
    return folder / "history", labels


def test_a_step_is_found_at_its_commit_with_its_site(stepped):
    history, labels = stepped
    answer = trend(history)
    assert [(entry["label"], entry["peak_bytes"], entry["allocations"])
            for entry in answer["runs"]] == \
        [(label, 3_000_000 + 50_000 * (number >= 3), 23) for number, label in enumerate(labels)]
    assert (steps_of(answer), caveats_of(answer)) == ([(labels[3], "audio", 50_000)], {})
    [site] = answer["steps"][0]["sites"]
    assert (site["old_bytes"], site["new_bytes"]) == (SMALL, LARGE)
    assert [call["function"] for call in site["stack"]] == ["load_sounds", "main"]
    assert site["stack"][0]["line"] > 500


def test_options_choose_the_system_the_metric_and_the_least_step(stepped):
    history, labels = stepped
    render = trend(history, "--system", "Render")
    assert render["steps"] == []
    assert {entry["peak_bytes"] for entry in render["runs"]} == {2_000_000}
    assert steps_of(trend(history, "--system=total")) == [(labels[3], "total", 50_000)]
    assert trend(history, "--metric=calls")["steps"] == []
    assert len(trend(history, "--metric=live-bytes", "--min-step=4%")["steps"]) == 1
    assert trend(history, "--min-step=6%")["steps"] == []
    assert trend(history, "--min-step=60KB")["steps"] == []


def test_text_markdown_and_chart_say_the_same_and_keep_labels_as_text(stepped, tmp_path):
    history, labels = stepped
    text = panoheap("trend", history, "--by=commit", "--markdown=a.md", "--chart=a.svg",
                    cwd=tmp_path, env={"PANOHEAP_PYTHON": "/no/such"}).stdout
    label = labels[3].replace("\n", "\\x0a")
    sentence = f"audio stepped up at commit {label}: +48.8 KiB (+5.0%), from 977 KiB to 1.00 MiB"
    assert sentence in text and re.search(r"audio +▁▁▁███", text) and "load_sounds" in text
    chart = ElementTree.parse(tmp_path / "a.svg")
    assert [title.text for title in chart.iterfind(".//{*}title")] == [sentence]
    assert [path.get("d").count("M") for path in chart.iterfind(".//{*}path[@class='runs']")] == \
        [6, 6]
    markdown = (tmp_path / "a.md").read_text()
    assert r"at commit &#60;b&#62;\`\*x\*\`\|\[a\](b)\\x0a\# é&#60;/b&#62;: +48.8" in markdown
    assert "load_sounds" in markdown.split("```")[1]


@pytest.mark.parametrize("arguments, cause", [
    ("{}", "needs --by"), ("--by=commit", "takes one folder"), ("{} --by=comit", "are commit"),
    ("{} --by=commit --where=commit=7", "matches --where"),
    ("{} --by=commit --system=audoi", "did you mean 'audio'"),
    ("{} --by=commit --heap=gpu", "--heap takes malloc"), ("{} --by=commit --metric=x", "calls"),
    ("{} --by=commit --chart=a.png", "SVG"), ("{} --by=commit --json --markdown=-", "only one"),
    ("{}/none --by=commit", "cannot open"), ("{}/_incoming --by=commit", "has no runs")])
def test_a_bad_question_is_refused(stepped, arguments, cause):
    assert cause in panoheap("trend", *arguments.format(stepped[0]).split(), status=2).stderr


def test_a_crashed_run_makes_no_step_and_hides_none(game, tmp_path):
    old, new = (game, SMALL), (game, LARGE)
    fill(tmp_path / "h", commits(old, old, (*new, "crash"), new, (*new, "crash")))
    answer = trend(tmp_path / "h")
    assert steps_of(answer) == [("c3", "audio", 50_000)]
    assert (answer["steps"][0]["earliest_label"], answer["steps"][0]["confirmed"]) == ("c2", False)
    assert [entry["judged"] for entry in answer["runs"]] == [True, True, False, True, False]
    caveats = caveats_of(answer)
    assert "SIGKILL" in caveats["newest_not_judged"] and "c2 (crashed)" in caveats["runs_not_whole"]
    assert "may make or hide" in caveats_of(trend(tmp_path / "h", "--all-runs"))["runs_not_whole"]


def test_a_step_from_a_shorter_run_says_so(game, tmp_path):
    fill(tmp_path / "h", commits((game, SMALL), (game, SMALL), (game, SMALL, "leave-early")))
    answer = trend(tmp_path / "h")
    assert steps_of(answer) == [("c2", "render", -2_000_000)]
    assert "1 frame instead of 2" in caveats_of(answer)["runs_differ"]


def test_a_run_belongs_to_its_label_and_workloads_are_told_apart(game, tmp_path):
    """Commit a is run again after b has stepped."""
    runs = [(SMALL, "a", "docks"), (5, "a", "menu"), (SMALL, "a", "docks"), (LARGE, "b", "docks"),
            (5, "b", "menu"), (SMALL, "a", "docks")]
    fill(tmp_path / "h", [((game, size), f"commit={commit}", f"level={level}")
                          for size, commit, level in runs] + [((game, 7), "level=docks")])
    assert "--where level=" in caveats_of(trend(tmp_path / "h"))["mixed_runs"]
    answer = trend(tmp_path / "h", "--where=level=docks")
    assert [entry["label"] for entry in answer["runs"]] == ["a", "a", "b", "a"]
    assert steps_of(answer) == [("b", "audio", 50_000)]
    assert list(caveats_of(answer)) == ["missing_label"]


def test_a_stripped_rebuild_is_no_step_and_its_growth_is_one(game, tmp_path):
    (tmp_path / "new").mkdir()
    old = build("commits.c", tmp_path, "-s", "-DUNTAGGED", name="game")
    new = build("commits.c", tmp_path / "new", "-s", "-DUNTAGGED", "-DEDITED", name="game")
    traces = fill(tmp_path / "h", commits((old, SMALL), (old, SMALL), (new, SMALL)))
    names = [{system["name"] for system in trace.json("systems")["systems"]} for trace in traces]
    assert not names[1] & names[2]
    assert trend(tmp_path / "h")["steps"] == []
    export(record(tmp_path, old, LARGE), tmp_path / "h", "commit=grown")
    answer = trend(tmp_path / "h")
    assert steps_of(answer) == [("grown", "game (unnamed)", 50_000)]
    assert [site["old_bytes"] for site in answer["steps"][0]["sites"]] == [SMALL]


def test_memory_that_changes_its_system_is_no_step(game, tmp_path):
    plain = build("commits.c", tmp_path, "-DUNTAGGED", name="game")
    fill(tmp_path / "h", commits((plain, SMALL), (plain, SMALL)))
    config = tmp_path / "rules.ini"
    config.write_text("[system sounds]\nfunction = load_sounds\n")
    export(record(tmp_path, plain, SMALL), tmp_path / "h", "commit=ruled",
           flags=["--config", config])
    answer = trend(tmp_path / "h")
    assert answer["steps"] == [] and "sounds +928 KiB" in caveats_of(answer)["regrouped"]


@pytest.mark.parametrize("size, steps", [(SMALL, 0), (2 * SMALL, 2)])
def test_a_renamed_system_is_no_step_unless_it_grew(game, tmp_path, size, steps):
    old = build("commits.c", tmp_path, "-DUNTAGGED", "-g0", name="game")
    fill(tmp_path / "h", commits((old, SMALL), (old, SMALL)))
    new = build("commits.c", tmp_path, "-DUNTAGGED", "-g0", "-Dload_sounds=read_sounds",
                name="game")
    export(record(tmp_path, new, size), tmp_path / "h", "commit=renamed")
    answer = trend(tmp_path / "h")
    assert (len(answer["steps"]), "regrouped" in caveats_of(answer)) == (steps, not steps)


def test_a_small_jump_in_a_noisy_game_waits_for_three_runs(game, tmp_path):
    """The mixer grows by 4,000 bytes, in a total that varies by 100,000."""
    old, new = (build("commits.c", tmp_path, "-DUNTAGGED", "-g0", f"-DMIXER={size}", name=name)
                for name, size in (("a", 30_000), ("b", 34_000)))
    fill(tmp_path / "h", commits((old, SMALL), (old, SMALL + 100_000), (old, SMALL), (new, SMALL)))
    answer = trend(tmp_path / "h")
    assert answer["steps"] == [] and "open_mixer +3.91 KiB" in caveats_of(answer)["small_jumps"]
    for commit in "c4", "c5":
        export(record(tmp_path, new, SMALL), tmp_path / "h", f"commit={commit}")
    assert steps_of(trend(tmp_path / "h")) == [("c3", "open_mixer", 4000)]


def test_sampled_runs_are_compared_among_themselves_and_beyond_their_error(game, tmp_path):
    history = tmp_path / "h"
    fill(history, commits((game, SMALL), (game, SMALL)))
    for number, size in enumerate([SMALL, SMALL, SMALL + 20_000, 40 * SMALL]):
        trace = record(tmp_path, game, size, flags=["--sample=128KiB", "--sample-seed", number + 1])
        export(trace, history, f"commit=s{number}")
        if number == 2:
            assert trend(history)["steps"] == []
    answer, summary = trend(history), trace.json("summary")
    assert [step[:2] for step in steps_of(answer)] == [("s3", "audio")]
    assert {"sampled", "recorded_differently"} <= set(caveats_of(answer))
    assert "sample_bytes" not in answer["runs"][0] and summary["error_bytes"] > 0
    for key in "sample_bytes", "peak_bytes", "error_bytes":
        assert answer["runs"][-1][key] == summary[key]
    for metric, key in (("calls", "allocations_error"), ("live-bytes", "live_error_bytes"),
                        ("allocated-bytes", "allocated_error_bytes")):
        entry = trend(history, f"--metric={metric}")["runs"][-1]
        assert (entry["error_bytes"], entry[key]) == (summary["error_bytes"], summary[key])


def test_a_jump_within_the_error_of_sampling_is_no_step_in_any_metric(game, tmp_path):
    """Blocks this large are always seen, so the runs before it show no noise."""
    for number, size in enumerate([SMALL, SMALL, SMALL + 2000]):
        export(record(tmp_path, game, size, flags=["--sample=1KiB"]), tmp_path / "h",
               f"commit=s{number}")
    for metric in "peak-bytes", "live-bytes", "allocated-bytes":
        assert trend(tmp_path / "h", f"--metric={metric}", "--min-step=0.1%")["steps"] == []


@pytest.mark.skipif(IS_ARM, reason="record --pid needs x86-64")
def test_attached_runs_are_judged_and_only_among_themselves(game, tmp_path):
    fill(tmp_path / "h", commits((game, SMALL), (game, SMALL)))
    with Running(tmp_path, build("attach/places.c", tmp_path), "in_malloc") as running:
        export(running.record_laps(2), tmp_path / "h", "commit=late")
    answer = trend(tmp_path / "h")
    assert answer["steps"] == [] and answer["runs"][-1]["judged"]
    assert {"attached", "recorded_differently", "too_few_runs"} <= set(caveats_of(answer))


def test_a_jump_that_cannot_be_a_step_is_not_passed_in_silence(game, tmp_path):
    history = tmp_path / "h"
    fill(history, [((game, size), f"commit={commit}", "branch=main")
                   for size, commit in ((SMALL, "a"), (LARGE, "b"), (LARGE, "c"))])
    assert "+48.8 KiB at commit b" in caveats_of(trend(history))["first_run_differs"]
    assert caveats_of(trend(history, "--system=render")) == {}
    assert "one_label" in caveats_of(trend(history, by="branch"))
    assert "too few labels to tell" in panoheap("trend", history, "--by=branch").stdout
    export(record(tmp_path, game, SMALL), history, "commit=a")
    answer = trend(history)
    assert (steps_of(answer), caveats_of(answer)) == ([("b", "audio", 50_000)], {})


def test_heaps_and_ranges_of_one_trace_are_kept_apart(game, tmp_path):
    trace = record(tmp_path, BUILD / "examples/battle/battle", "--frames", 20)
    heap = next(heap for heap in trace.json("summary")["heaps"] if heap["kind"] == "arena")
    for flags in [], ["--heap", heap["name"]], ["--to", 1]:
        export(trace, tmp_path / "h", "commit=a", flags=flags)
    [entry] = trend(tmp_path / "h", "--heap", heap["name"].upper())["runs"]
    assert entry["peak_bytes"] == heap["peak_bytes"]
    assert len(trend(tmp_path / "h")["runs"]) == 2
    [entry] = trend(tmp_path / "h", "--where", "selection=to 1")["runs"]
    assert entry["allocations"] == trace.json("summary", "--to", 1)["allocations"]


def test_the_cache_of_a_long_history_never_changes_an_answer(game, tmp_path):
    history, trace = tmp_path / "h", record(tmp_path, game, SMALL)
    env = {"XDG_CACHE_HOME": tmp_path / "cache"}
    add_runs(history, trace.path, {noise.replace(" ", ""): make(noise, 110, 0) for noise in NOISES})
    first = trend(history, env=env)
    assert (len(first["runs"]), first["steps"], first["caveats"]) == (110, [], [])
    opened = run("strace", "-f", "--seccomp-bpf", "-etrace=openat", PANOHEAP, "trend", history,
                 "--by=commit", "--json", env=env)
    assert json.loads(opened.stdout) == first and ".parquet" not in opened.stderr

    for run_id in first["runs"][0]["run"], first["runs"][-1]["run"]:
        shutil.rmtree(next(history.rglob(f"run={run_id}")))
    last = {noise.replace(" ", ""): [int(LEVEL * (1.05 if noise == "steady" else 1))]
            for noise in NOISES}
    add_runs(history, trace.path, last, first=109)
    changed = trend(history, env=env)
    assert len(changed["runs"]) == 109
    assert [step[:2] for step in steps_of(changed)] == [("109", "steady")]
    for file in (tmp_path / "cache/panoheap/history").iterdir():
        os.truncate(file, 200)
    assert trend(history, env=env) == changed


@pytest.mark.parametrize("recipe", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_ci_recipe_keeps_a_history_and_shows_its_trend(game, tmp_path, recipe):
    shutil.copytree(ROOT / "examples/ci", tmp_path / "ci", copy_function=shutil.copy)
    (tmp_path / "ci/panoheap.ini").write_text("[total]\nmax_bytes = 3.01 MB\n")
    jobs = yaml.safe_load((tmp_path / "ci" / recipe).read_text())
    if "jobs" in jobs:
        steps, page = jobs["jobs"]["memory"]["steps"], tmp_path / "page"
        script = next(step["run"] for step in steps if step.get("id") == "gate")
        assert [step["uses"].split("@")[0] for step in steps
                if step.get("with", {}).get("path") == "history"] == \
            ["actions/cache/restore", "actions/cache/save"]
    else:
        script, page = "\n".join(jobs["memory"]["script"]), tmp_path / "memory/summary.md"
        assert jobs["memory"]["cache"]["paths"] == ["history"]
    for commit, size, status in ("a", SMALL, 0), ("b", SMALL, 0), ("c", LARGE, 1):
        run("sh", "-ec", script, cwd=tmp_path, status=status,
            env={"PATH": f"{BUILD}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": page,
                 "GAME": f"{game} {size}", "GITHUB_SHA": commit, "CI_COMMIT_SHORT_SHA": commit})
    assert "audio stepped up at commit c" in page.read_text()
    assert (tmp_path / "memory/trend.svg").exists()


@pytest.mark.skipif("PANOHEAP_TEST_SPARK" not in os.environ, reason="needs scripts/test --spark")
def test_spark_gives_the_answer_of_duckdb(stepped, game, tmp_path):
    history = shutil.copytree(stepped[0], tmp_path / "a [history]*")
    export(record(tmp_path, game, LARGE, "crash", status=None), history, "commit=", "os=deck")
    shutil.copytree(next(history.rglob("run=*")), history / "_incoming/export-0")
    spark = os.environ["PANOHEAP_TEST_SPARK"]
    answer = run(f"{spark}/bin/spark-submit", "--master", "local[2]",
                 "--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1",
                 ROOT / "examples/spark/trend.py", history, "--by", "commit", "--json",
                 cwd=tmp_path, timeout=600,
                 env={"PATH": f"{spark}/bin:{os.environ['PATH']}", "JAVA_HOME": f"{spark}/lib/jvm",
                      "SPARK_LOCAL_IP": "127.0.0.1", "PANOHEAP": PANOHEAP,
                      "PANOHEAP_DUCKDB": "/no/libduckdb.so"}).stdout
    assert json.loads(answer) == trend(history)
    assert json.loads(answer)["steps"][0]["sites"][0]["stack"]
