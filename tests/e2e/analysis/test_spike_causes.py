"""`spikes` and the page say why each slow frame was slow."""
import mmap

import pytest

from harness import ROOT, Trace, build, record

PLANTED = {10: "allocator", 30: "mapping", 40: "other", 50: "other"}
PARTS = ["allocator_ns", "page_fault_ns", "mapping_ns", "wait_ns", "other_ns"]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hitches")
    return record(folder, build("analyses/hitches.c", folder), flags=["--scan-at", 25])


@pytest.fixture(scope="module")
def slow(trace):
    return {row["frame"]: row for row in trace.json("spikes")["slow_frames"]}


def test_each_planted_frame_has_its_cause(slow):
    assert {frame: slow[frame]["cause"] for frame in PLANTED} == PLANTED
    assert [slow[frame]["memory_is_cause"] for frame in PLANTED] == [True] * 2 + [False] * 2
    assert slow[30]["mapping_stack"][0]["function"] == "protect"


def test_touching_fresh_pages_is_blamed_on_page_faults(trace, slow):
    row = slow[20]
    # The faults of our ring are taken off when the collector counts them, at times a frame early.
    ring_segment_pages = (64 << 10) // mmap.PAGESIZE
    assert row["page_faults"] >= (128 << 20) // mmap.PAGESIZE - ring_segment_pages
    counted_ns = row["page_faults"] * trace.json("spikes")["minor_fault_ns"]
    assert row["page_fault_ns"] >= counted_ns or not row["other_ns"]
    # On a busy machine, waiting for a core may be the larger part.
    has_run = 2 * row["kernel_ns"] > row["duration_ns"]
    assert row["cause"] == "page_faults" or (row["cause"] == "other" and not has_run)


def test_the_parts_add_up_and_none_counts_twice(slow):
    for frame in (20, 30, 40, 50):
        assert sum(slow[frame][part] for part in PARTS) == slow[frame]["duration_ns"]
    assert slow[10]["mapping_ns"] == 0


def test_the_released_frames_stay_ranked_by_allocator_time(trace):
    times = [row["allocator_ns"] for row in trace.json("spikes")["frames"]]
    assert times == sorted(times, reverse=True) and len(times) == 55


def test_the_text_names_the_causes_and_the_estimate(trace):
    text = trace.text("spikes", "--top", 60)
    for words in ["mapping calls by protect", "not memory", "as measured when recording"]:
        assert words in text
    assert "Memory was not the cause" not in text
    assert "Memory was not the cause" in trace.text("spikes", "--from", 40, "--to", 50)


def test_the_next_step_ranks_by_bytes_only_after_page_faults(trace, slow):
    assert "--from 10 --to 10\n" in trace.text("spikes", "--from", 2, "--to", 15)
    by_bytes = "--from 20 --to 20 --metric allocated-bytes\n"
    assert (by_bytes in trace.text("spikes", "--from", 11, "--to", 24)) == \
        (slow[20]["cause"] == "page_faults")


def test_the_page_says_the_same(trace, slow, tmp_path):
    notable = [row for row in trace.json("report")["notable"] if "cause" in row]
    assert len(notable) >= 4
    for row in notable:
        assert all(row[key] == slow[row["frame"]][key] for key in [*PARTS, "cause"])
    trace.text("report", "-o", tmp_path / "page.html")
    assert ">cause: " in (tmp_path / "page.html").read_text()


def test_what_an_older_trace_did_not_time_is_not_shown_as_nothing():
    rows = Trace(ROOT / "tests/fixtures/format-2.pht").json("spikes")["frames"]
    assert rows and all(row["mapping_ns"] is None for row in rows)


def test_a_frame_that_we_held_up_is_blamed_on_us(slow):
    row = max((slow[frame] for frame in (25, 26) if frame in slow), key=lambda row: row["wait_ns"])
    assert (row["cause"], row["memory_is_cause"]) == ("profiler", False)
