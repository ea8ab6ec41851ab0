"""What counts as a step or a drift. Each planted change has its twin without one."""
import pytest

from series import LEVEL, NOISES, find_shifts, make

SEEDS = range(20)


def outline(shifts):
    return [(shift.kind, shift.first) for shift in shifts]


def find(noise, runs, planted, seeds=SEEDS):
    return find_shifts([make(noise, runs, seed, planted) for seed in seeds], peers=50)


@pytest.mark.parametrize("noise", NOISES)
def test_200_runs_without_a_change_have_no_step(noise):
    assert find(noise, 200, lambda run: 0, range(100)) == [[]] * 100


@pytest.mark.parametrize("noise", ["constant", "steady"])
@pytest.mark.parametrize("at, kind", [(2, "step"), (120, "step"), (197, "step"),
                                      (198, "unconfirmed"), (199, "unconfirmed")])
@pytest.mark.parametrize("share", [0.05, -0.05])
def test_a_step_of_5_percent_is_found_at_its_run(noise, at, kind, share):
    for shifts in find(noise, 200, lambda run: share * (run >= at)):
        assert outline(shifts) == [(kind, at)]
        assert shifts[0].delta == pytest.approx(share * LEVEL, rel=0.25)


@pytest.mark.parametrize("noise", ["noisy", "bimodal", "rare mode", "heavy tail"])
def test_a_step_within_the_noise_is_found_with_the_runs_that_it_may_be_at(noise):
    found = find(noise, 200, lambda run: 0.05 * (run >= 120), range(50))
    assert sum([shift.earliest <= 120 <= shift.latest < shift.earliest + 30 for shift in shifts]
               == [True] for shifts in found) >= 45


def test_three_equal_runs_are_enough_and_two_are_not():
    assert list(map(outline, find_shifts([[LEVEL, LEVEL, 2 * LEVEL], [LEVEL, 2 * LEVEL]]))) == \
        [[("unconfirmed", 2)], []]


def test_a_step_must_reach_one_percent_and_one_kibibyte():
    steps = [(LEVEL, 0.0099 * LEVEL), (LEVEL, 0.01 * LEVEL), (1000, 1023), (1000, 1024)]
    found = find_shifts([[level] * 30 + [int(level + step)] * 30 for level, step in steps])
    assert list(map(len, found)) == [0, 1, 0, 1]


def test_every_step_of_a_staircase_is_found():
    steps = {40: 0.05, 41: 0.1, 90: -0.08, 150: 0.3, 155: -0.3, 199: 0.06}
    for shifts in find("steady", 200, lambda run: sum(steps[at] for at in steps if run >= at)):
        assert [shift.first for shift in shifts] == list(steps)


def test_an_outlier_is_no_step_and_hides_no_later_one():
    for outlier in 0, 100, 197:
        for shifts in find("steady", 200, lambda run: 0.5 * (run == outlier) + 0.05 * (run == 199)):
            assert outline(shifts) == [("unconfirmed", 199)]


def test_an_outlier_that_was_seen_before_is_no_step_in_the_last_run():
    assert find("constant", 200, lambda run: 0.5 * (run in (100, 199)), [0]) == [[]]


@pytest.mark.parametrize("noise, slope, slack", [("constant", 0.0005, 0), ("constant", 0.02, 0),
                                                 ("steady", 0.002, 6), ("steady", 0.008, 3),
                                                 ("steady", 0.02, 1)])
def test_a_drift_is_one_finding_from_where_it_began(noise, slope, slack):
    for [drift] in find(noise, 200, lambda run: slope * max(run - 99, 0), range(5)):
        assert drift.kind == "drift" and abs(drift.first - 100) <= slack
        assert drift.delta == pytest.approx(100 * slope * LEVEL, rel=0.1)


def test_a_short_history_that_only_rises_is_a_drift():
    assert outline(find("constant", 10, lambda run: 0.02 * run, [0])[0]) == [("drift", 1)]


def test_a_step_shows_on_top_of_a_drift():
    for shifts in find("steady", 200, lambda run: 0.002 * run + 0.1 * (run == 199)):
        assert [shift.kind for shift in shifts] == ["drift", "unconfirmed"]
