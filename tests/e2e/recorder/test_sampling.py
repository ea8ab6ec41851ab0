"""`record --sample` inside the game: which blocks it chooses, and that it finds them again."""
import pytest

from harness import PRELOAD, Trace, build, panoheap, record, run


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return build("sampling/awkward.c", tmp_path_factory.mktemp("sampling"), "-lm")


def sample(folder, *game, size="16KiB", seed=1, **options):
    return record(folder, *game, flags=[f"--sample={size}", "--sample-seed", seed], **options)


def test_every_function_is_sampled_and_large_blocks_always(awkward, tmp_path):
    """The game's exit status says that no floating-point flag was set."""
    trace = sample(tmp_path, awkward, "calls")
    live = {call["function"]: site for site in trace.json("leaks")["sites"]
            for call in site["stack"]}
    assert (live["at_the_limit"]["bytes"], live["at_the_limit"]["blocks"]) == (100 << 14, 100)
    for name in ("calloc", "memalign", "posix_memalign", "realloc", "reallocarray"):
        site = live[f"by_{name}"]
        assert abs(site["bytes"] - 6_000_000) < 1.5 * site["error_bytes"] < 1_200_000, name
        assert site["bytes"] == 300 * site["blocks"]
    assert "before_resizing" not in live and "after_failure" not in live
    assert trace.total("calls", "after_failure") > 50
    summary = trace.json("summary")
    assert (summary["failed_calls"], summary["unknown_frees"]) == (100, 0)
    assert summary["process"]["events"] < summary["allocations"] / 5
    assert "Calls that failed (small ones may be missing)" in trace.text("summary")


def test_threads_and_forks_draw_their_own_samples(awkward, tmp_path):
    trace = sample(tmp_path, awkward, "twins")
    parent = trace.json("summary", "--process", "#1")
    estimates = [thread["allocated_bytes"] for thread in parent["by_thread"][1:]]
    for child in ("#2", "#3"):
        estimates.append(trace.total("allocated-bytes", "same_work", "--process", child))
        held = trace.total("peak-bytes", "inherited", "--process", child)
        assert held == trace.total("live-bytes", "inherited", "--process", "#1") > 3_000_000
        assert trace.total("live-bytes", "inherited", "--process", child) == 0
    assert all(estimate == pytest.approx(8_000_000, rel=0.15) for estimate in estimates)
    assert len(set(estimates)) == 4

    # The weights are rounded at random, so equal samples would still give other estimates.
    sizes = [[line for line in trace.text("export", "--format", "heaptrack", "--process", child)
              .splitlines() if line.startswith("a ")] for child in ("#2", "#3")]
    assert sizes[0] != sizes[1]


def test_a_seed_repeats_the_samples(awkward, tmp_path):
    def estimate(*flags):
        trace = record(tmp_path, awkward, "calls", flags=["--sample=16KiB", *flags])
        return trace.json("summary")["allocated_bytes"]

    assert estimate("--sample-seed", 5) == estimate("--sample-seed", 5)
    assert len({estimate("--sample-seed", 5), estimate("--sample-seed", 6), estimate(),
                estimate()}) == 4


def test_the_set_of_samples_grows_and_any_thread_may_free(awkward, tmp_path):
    trace = sample(tmp_path, awkward, "crowd", size="8")
    assert trace.json("summary")["complete"]
    assert trace.total("peak-bytes", "crowd") >= 8 * 200_000
    assert trace.total("live-blocks", "crowd") <= 2  # the C library's, for the thread


def test_a_set_that_cannot_grow_is_reported(awkward, tmp_path):
    trace = sample(tmp_path, awkward, "cramped", size="8")
    assert "could not be recorded" in trace.recording.stderr
    assert not trace.json("summary")["complete"]


def test_a_no_allocation_scope_sees_every_call(awkward, tmp_path):
    trace = sample(tmp_path, awkward, "forbidden", size="64MiB")
    assert trace.json("summary")["fault_count"] == 3
    assert "mixer" in trace.text("faults", status=None)
    clean = sample(tmp_path, awkward, size="64MiB").json("summary")
    assert (clean["fault_count"], clean["allocations"], clean["empty"]) == (0, 0, False)


def test_advice_keeps_the_alignment_of_samples(awkward, tmp_path):
    """An arena may waste 240 bytes before each of a frame's 2,000 blocks."""
    for trace in (record(tmp_path, awkward, "aligned", name="exact.pht"),
                  sample(tmp_path, awkward, "aligned")):
        assert "ph_frame_alloc(&arena, size, 256)" in trace.text("advise")
        assert trace.json("advise")["advice"][0]["frame_bytes"] >= 2000 * (256 + 240)


def test_the_default_and_the_variable(awkward, tmp_path):
    assert record(tmp_path, awkward, flags=["--sample"]).json("peak")["sample_bytes"] == 512 << 10
    run(awkward, "calls", env={"LD_PRELOAD": PRELOAD, "PANOHEAP_SAMPLE": "64KiB",
                               "PANOHEAP_OUTPUT": tmp_path / "preloaded.pht"})
    assert Trace(tmp_path / "preloaded.pht").json("peak")["sample_bytes"] == 64 << 10


@pytest.mark.parametrize("flags, reason", [
    (["--sample=0"], "use 1 B to 64 MiB"), (["--sample=1GiB"], "use 1 B to 64 MiB"),
    (["--sample=often"], "--sample: "), (["--sample-seed", "1"], "needs --sample"),
    (["--sample", "--guard"], "--guard cannot go with --sample"),
    (["--sample", "--scan-at", "5"], "cannot go with --sample")])
def test_bad_options_are_refused(flags, reason, tmp_path):
    assert reason in panoheap("record", *flags, "--", "true", cwd=tmp_path, status=125).stderr
    assert not list(tmp_path.iterdir())
