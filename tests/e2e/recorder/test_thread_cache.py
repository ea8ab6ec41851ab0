"""Calls that glibc's thread cache serves take one reading of the clock, and all others two."""
import pytest

from harness import build, record

NO_CACHE = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    return build("record/cached.c", tmp_path_factory.mktemp("cached"))


def test_cached_calls_count_as_ten_nanoseconds(cached, tmp_path):
    trace = record(tmp_path, cached)
    assert trace.total("calls", "reuse") == 100_000
    for call in "malloc", "free":
        latency = trace.json("spikes")["latency_by_call"][call]
        assert latency["p50_ns"] == latency["p999_ns"] <= 16


@pytest.mark.parametrize("flags, env, is_timed",
                         [([], {}, False), (["--time-all"], {}, True), ([], NO_CACHE, True)])
def test_time_all_times_even_a_cached_call(cached, tmp_path, flags, env, is_timed):
    calls = record(tmp_path, cached, "reused", flags=flags, env=env).json("spikes")["calls"]
    stalled = [call for call in calls if call["duration_ns"] >= 20_000_000
               and call["stack"][0]["function"] == "reuse_protected"]
    assert len(stalled) == is_timed


def test_a_slow_call_of_a_cached_size_is_timed_and_has_its_stack(cached, tmp_path):
    slowest = record(tmp_path, cached, "fresh").json("spikes", "--top", "1")["calls"][0]
    assert slowest["duration_ns"] >= 20_000_000
    assert (slowest["size"], slowest["stack"][0]["function"]) == (1000, "grow")
