"""systems, check, init, diff, warnings while recording, and the CI recipe."""
import os
import re
import select
import shutil
import subprocess

import junitparser
import pytest
import yaml

from harness import BUILD, PANOHEAP, ROOT, Trace, build, panoheap, record, run
from scripted import MIB, SAMPLES, by_name, by_owner, owner, record_scripted, write
from scripted import game_fixture, marked_fixture  # noqa: F401

AUDIO = "[system audio]\nfunction = audio::*\nmax_bytes = 32 MiB\n"


@pytest.fixture(scope="module", name="heavier")
def heavier_fixture(tmp_path_factory):
    """Another build, at other addresses and lines, with more sound and a tenth more bullets."""
    return record_scripted(tmp_path_factory.mktemp("heavier"), 36, 22, flags=["-DSHIFT=1"],
                           name="rebuilt")


def systems(trace, *arguments):
    return by_name(trace.json("systems", *arguments)["systems"])


def check(trace, folder, config, *arguments, status):
    return trace.json("check", "--config", write(folder, config), *arguments,
                      status=status)["checks"]


def test_automatic_groups_share_out_every_block(game):
    groups, summary = systems(game), game.json("summary")
    for key in "allocations", "frees", "live_bytes":
        assert sum(group[key] for group in groups.values()) == summary[key]
    assert (groups["audio"]["peak_bytes"], groups["audio"]["peak_frame"]) == (28 * MIB, 40)
    assert (groups["cutscene"]["peak_bytes"], groups["cutscene"]["origin"]) == (MIB, "tag")
    assert (groups["physics"]["allocations_per_frame"], groups["ai"]["growth_bytes"]) == (21, 99000)
    assert list(groups)[0] == "render" and list(systems(game, "--by-count"))[0] == "physics"


def test_a_tag_beats_the_innermost_rule_which_beats_a_thread(game, tmp_path):
    groups = systems(game, "--config", write(tmp_path, """
        [system loop]
        function = play
        [system threads]
        thread = mixer*
        thread = scripted
        [system sound]
        function = audio::load_bank
        [system solver]
        function = physics::Solver::step
    """))
    assert (groups["cutscene"]["allocations"], groups["sound"]["allocations"]) == (1, 1)
    assert groups["solver"]["allocations"] == 2100 and groups["loop"]["peak_frame"] == 10
    assert 12345 <= groups["threads"]["allocated_bytes"] < 100_000


def test_source_and_module_rules_and_groups(marked, tmp_path):
    trace = record(tmp_path, marked, "sources")
    assert systems(trace)["sound"]["origin"] == "folder"
    for pattern in "*/sound/*", "sound/*.c", "analyses\\sound\\*":
        config = write(tmp_path, f"[system a]\nsource = {pattern}\n")
        assert systems(trace, "--config", config)["a"]["allocated_bytes"] == 44440

    library = build(SAMPLES, tmp_path, "-shared", "-fPIC", name="libsamples.so.1")
    trace = record(tmp_path, build("analyses/marked.c", tmp_path, library), "sources")
    assert systems(trace)["libsamples"]["allocations"] == 10
    config = write(tmp_path, "[system a]\nmodule = libsamp*\n")
    assert systems(trace, "--config", config)["a"]["allocations"] == 10


def test_a_system_breaks_its_budget_although_the_overall_peak_is_unchanged(game, heavier, tmp_path):
    assert heavier.json("summary")["peak_bytes"] == game.json("summary")["peak_bytes"]
    check(game, tmp_path, AUDIO, status=0)
    failure, = check(heavier, tmp_path, AUDIO, status=1)
    assert (failure["limit"], failure["excess"], failure["frame"]) == (32 * MIB, 4 * MIB, 40)
    assert by_owner(failure["sites"]) == {"audio::load_bank": 36 * MIB}
    text = heavier.text("check", "--config", tmp_path / "budgets.ini", status=1)
    assert "36.0 MiB in frame 40, which is 4.00 MiB over the limit of 32 MiB" in text
    assert "audio::load_bank" in text


@pytest.mark.parametrize("section, key, exact, culprit", [
    ("[system audio]", "max_bytes", 28 * MIB, "audio::load_bank"),
    ("[system physics]", "max_allocations_per_frame", 21, "physics::Solver<double>::step"),
    ("[panoheap]\nwarmup = 70\n[total]", "max_allocations_per_frame", 24,
     "physics::Solver<double>::step"),
    ("[system ai]", "max_growth", 99_000, "ai::remember"),
    ("[panoheap]\nwarmup = 0\n[system ai]", "max_growth", 100_000, "ai::remember"),
    ("[panoheap]\nwarmup = 60\n[total]", "max_growth", 40_000, "ai::remember"),
])
def test_a_limit_passes_at_the_measured_value_and_fails_one_below(game, tmp_path, section, key,
                                                                  exact, culprit):
    check(game, tmp_path, f"{section}\n{key} = {exact}\n", status=0)
    failure, = check(game, tmp_path, f"{section}\n{key} = {exact - 1}\n", status=1)
    assert (failure["excess"], owner(failure["sites"][0])) == (1, culprit)


def test_call_time_is_limited_after_warm_up(game, tmp_path):
    slowest = systems(game)["render"]["max_call_ns"]
    config = "[system render]\nmax_call_time = {} ns\n"
    check(game, tmp_path, config.format(slowest), status=0)
    failure, = check(game, tmp_path, config.format(slowest - 1), status=1)
    assert failure["frame"] == 10
    check(game, tmp_path, "[panoheap]\nwarmup = 10\n" + config.format(1), status=0)


def test_a_baseline_gates_peak_and_calls_across_a_rebuild(game, heavier, tmp_path):
    config = "[system audio]\nmax_increase = 5%\n[system physics]\nmax_increase = {}%\n"
    check(game, tmp_path, config.format(0), "--baseline", game.path, status=0)
    check(game, tmp_path, config.format(0), "--baseline", heavier.path, status=0)
    results = check(heavier, tmp_path, config.format(9.5), "--baseline", game.path, status=1)
    assert [result["outcome"] for result in results] == ["failed", "passed", "passed", "failed"]
    assert by_owner(results[0]["sites"]) == {"audio::load_bank": 8 * MIB}
    assert sum(site["allocations"] for site in results[3]["sites"]) == 200
    results = check(heavier, tmp_path, config.format(9.6), "--baseline", game.path, status=1)
    assert results[3]["outcome"] == "passed"


def test_diff_finds_only_what_changed_across_a_rebuild(game, heavier):
    diff = game.json("diff", heavier.path)
    assert diff["total"]["delta_peak_bytes"] == 0
    assert by_name(diff["systems"])["audio"]["delta_peak_bytes"] == 8 * MIB
    assert [(owner(site), site["delta_peak_bytes"], site["delta_allocations"])
            for site in diff["sites"]] == \
        [("audio::load_bank", 8 * MIB, 0), ("physics::Solver<double>::step", 0, 200)]
    assert re.search(r"audio +28.0 MiB +36.0 MiB +\+8.00 MiB", game.text("diff", heavier.path))


def test_diff_matches_the_sites_of_stripped_builds(tmp_path):
    old = record_scripted(tmp_path, flags=["-s"], name="old")
    new = record_scripted(tmp_path, 30, flags=["-s", "-DSHIFT=1"], name="new")
    site, = old.json("diff", new.path)["sites"]
    assert (site["change"], site["delta_peak_bytes"]) == ("changed", 2 * MIB)


@pytest.mark.parametrize("config, message", [
    ("[system voice]\nfunction = voice::*\nmax_bytes = 1G", "matched nothing"),
    ("[system voice]\nfunction = voice::*\n[total]\nmax_bytes = 1G", "matched nothing"),
    ("[system adio]\nmax_bytes = 1G", "did you mean 'audio'"),
    ("[arena audio]\nmax_bytes = 1G", "no arena"),
    ("[total]\nmax_increase = 5%", "needs --baseline"),
    ("[panoheap]\nwarmup = 100\n[total]\nmax_growth = 1G", "no frame is left"),
    ("[total]\n; max_bytes = 1G", "sets no limit"),
])
def test_what_cannot_be_judged_exits_with_2(game, tmp_path, config, message):
    assert any(message in result["message"] for result in check(game, tmp_path, config, status=2))


def test_what_the_user_excuses_is_skipped_and_said(game, tmp_path):
    config = "[system voice]\noptional = yes\nmax_bytes = 1\n[total]\nmax_increase = 5%\n" + AUDIO
    results = check(game, tmp_path, config, "--no-baseline", status=0)
    assert [result["outcome"] for result in results] == ["skipped"] * 3 + ["passed"]


def test_an_unfit_trace_never_passes(game, marked, tmp_path):
    cut = Trace(write(tmp_path, game.path.read_bytes()[:-1], "cut.pht"))
    check(cut, tmp_path, AUDIO, status=2)
    check(game, tmp_path, "[total]\nmax_increase = 5%", "--baseline", cut.path, status=2)
    check(record(tmp_path, marked), tmp_path, "[total]\nmax_bytes = 1G", status=2)
    cut.text("init", status=2)

    sliced = "--frames", "time:10us"
    check(game, tmp_path, AUDIO, *sliced, status=0)
    result, = check(game, tmp_path, "[total]\nmax_allocations_per_frame = 9999", *sliced, status=2)
    assert "no real frames" in result["message"]


def test_an_arena_has_a_budget(marked, tmp_path):
    trace = record(tmp_path, marked, "arena")
    for kind in "arena", "system":
        config = f"[{kind} commands]\nmax_bytes = {{}}\nmax_growth = 90\n"
        check(trace, tmp_path, config.format(1100), status=0)
        failure, _ = check(trace, tmp_path, config.format(500), status=1)
        assert (failure["measured"], failure["frame"], failure["first_frame"]) == (1100, 10, 5)


def test_junit_and_markdown_keep_names_as_text(marked, tmp_path):
    name = "<b>a|b</b> & `音` *x*"
    trace = record(tmp_path, marked, "name", name)
    config = (f"[system {name}]\nmax_bytes = 1K\nmax_growth = 1M\n[system gone]\nmax_bytes = 1\n"
              "[system spare]\noptional = yes\nmax_bytes = 1\n")
    check(trace, tmp_path, config, "--junit", tmp_path / "a.xml", "--markdown", tmp_path / "a.md",
          status=2)
    suite, = junitparser.JUnitXml.fromfile(str(tmp_path / "a.xml"))
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)
    cases = list(suite)
    assert [[type(result).__name__ for result in case.result] for case in cases] == \
        [["Failure"], [], ["Error"], ["Skipped"]]
    assert cases[0].classname == f"system {name}" and "frame 10" in cases[0].result[0].message
    assert "marked.c:" in cases[0].result[0].text

    markdown = (tmp_path / "a.md").read_text()
    rows = [line for line in markdown.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [6] * 6
    assert "<b>" not in markdown and "1 KiB" in markdown


def test_a_check_that_cannot_start_replaces_an_old_report_and_spares_its_inputs(game, tmp_path):
    junit, config = tmp_path / "a.xml", write(tmp_path, AUDIO)
    game.text("check", "--config", config, "--junit", junit)
    panoheap("check", tmp_path / "missing.pht", "--config", config, "--junit", junit, status=2)
    assert junitparser.JUnitXml.fromfile(str(junit)).errors == 1
    game.text("check", "--config", config, "--junit", config, status=2)
    assert config.read_text() == AUDIO


def test_check_refuses_outputs_that_it_cannot_keep_apart_or_write(game, tmp_path):
    config = "--config", write(tmp_path, AUDIO)
    both = panoheap("check", game.path, *config, "--json", "--junit", "-", status=2)
    assert both.stdout == "" and "only one of" in both.stderr
    said = panoheap("check", game.path, *config, "--junit", tmp_path / "no/a.xml", status=2).stderr
    assert "cannot write" in said and " -o" not in said


def test_init_keeps_the_settings_of_a_config(game, tmp_path):
    settings = ["warmup = 7", "skip = core::*", "default_suppressions = no"]
    starter = game.text("init", "--config", write(tmp_path, "\n".join(["[panoheap]", *settings])))
    assert all(f"\n{setting}" in starter for setting in settings)


def test_init_writes_limits_that_the_run_keeps_and_a_regression_breaks(game, tmp_path):
    starter = game.text("init")
    results = check(game, tmp_path, starter, status=0)
    sizes = [result for result in results if result["check"] == "max_bytes"]
    assert {"total", "audio", "render", "physics", "cutscene"} <= {size["name"] for size in sizes}
    assert all(1.3 <= size["limit"] / size["measured"] <= 1.315 for size in sizes)
    grown = record(tmp_path, game.path.with_suffix(""), 37)
    write(tmp_path, starter, "panoheap.ini")
    assert "system audio peaked at 37.0 MiB" in grown.text("check", cwd=tmp_path, status=1)


@pytest.mark.parametrize("saved", [
    AUDIO.replace("\n", "\r\n").encode("utf-8-sig"),
    AUDIO.replace("\n", "\r\n").encode("utf-16"),
    AUDIO.replace("\n", "\r").encode("utf-16-be"),
    ("; Tonqualität\n" + AUDIO).encode("cp1252"),
    "[ SYSTEM  \"audio\" ] # sound\n\tFunction='audio::*' ; all\n  MAX_BYTES=32mib#tight".encode(),
    AUDIO.replace("32 MiB", "“32\u00a0MiB”").encode(),
    (AUDIO + "function = ns::Pool<" + "std::pair<int, long>, " * 200 + ">::take\n").encode(),
], ids=["bom", "utf-16", "utf-16-be", "cp1252", "typed", "pasted", "long"])
def test_a_config_as_people_save_it_gives_the_same_verdict(heavier, tmp_path, saved):
    def verdict(config):
        return [{**result, "line": 0} for result in check(heavier, tmp_path, config, status=1)]
    assert verdict(saved) == verdict(AUDIO)


def test_a_bad_config_stops_check_and_the_game_before_it_starts(game, tmp_path):
    config = write(tmp_path, "[total]\n\nmax_byte = 1G\n")
    message = f"{config}:3: unknown key 'max_byte'; did you mean 'max_bytes'?"
    assert message in panoheap("check", game.path, "--config", config, status=2).stderr
    trace = record(tmp_path, "touch", "ran", flags=["--config", config], status=125)
    assert message in trace.recording.stderr and not (tmp_path / "ran").exists()


def test_record_warns_in_red_while_the_game_still_runs(marked, tmp_path):
    config = write(tmp_path, "[system audio]\nmax_bytes = 1K\n")
    terminal, game_side = os.openpty()
    command = [PANOHEAP, "record", "-o", tmp_path / "a.pht", "--config", config, "--", marked,
               "linger"]
    env = {key: value for key, value in os.environ.items() if key not in ("NO_COLOR", "TERM")}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=game_side, env=env) as recording:
        said = b""
        while b"max_bytes" not in said and select.select([terminal], [], [], 30)[0]:
            said += os.read(terminal, 4096)
        assert recording.poll() is None
    os.close(terminal)
    os.close(game_side)
    assert b"\x1b[31mpanoheap: over budget: audio reached 1.00 MiB in frame 3" in said


def test_record_warns_once_for_a_limit_broken_in_every_frame(game, tmp_path):
    config = write(tmp_path, AUDIO + "[system physics]\nmax_allocations_per_frame = 0\n")
    said = record(tmp_path, game.path.with_suffix(""), flags=["--config", config]).recording.stderr
    warning, = [line for line in said.splitlines() if "over budget" in line]
    assert "physics made 21 allocations in frame 2 " in warning and "\x1b" not in said


def recipe_commands(name):
    recipe = yaml.safe_load((ROOT / "examples/ci" / name).read_text())
    if "jobs" not in recipe:
        return "\n".join(recipe["memory"]["script"])
    return next(step["run"] for step in recipe["jobs"]["memory"]["steps"]
                if step.get("id") == "gate")


@pytest.mark.parametrize("recipe", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_ci_recipe_passes_a_good_build_and_stops_a_bad_one(tmp_path, recipe):
    shutil.copytree(ROOT / "examples/ci", tmp_path / "ci", copy_function=shutil.copy)

    def job(arguments, status):
        run("sh", "-ec", recipe_commands(recipe), cwd=tmp_path, status=status,
            env={"PATH": f"{BUILD}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": tmp_path / "page",
                 "GAME": f"{BUILD}/examples/battle/battle --naive {arguments}",
                 "GITHUB_SHA": "abc", "CI_COMMIT_SHORT_SHA": "abc"})
        return junitparser.JUnitXml.fromfile(str(tmp_path / "memory/junit.xml"))

    assert job("", 0).skipped > 0
    shutil.move(tmp_path / "memory", tmp_path / "baseline")
    assert job("", 0).skipped == 0
    assert job("--leak", 1).failures > 0
    assert "load_music" in (tmp_path / "memory/summary.md").read_text()
    assert job("--no-such-option", 2).errors > 0
