"""Traces of every released format give the answers that they gave then."""
import json

from harness import ROOT, Trace, panoheap

FIXTURES = ROOT / "tests" / "fixtures"


def contains(answer, expected):
    """Later releases may add keys, but change none."""
    if isinstance(expected, dict):
        return all(key in answer and contains(answer[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(answer) == len(expected) and all(map(contains, answer, expected))
    return answer == expected


def test_format_1_reads_as_it_did(tmp_path):
    trace = Trace(FIXTURES / "format-1.pht")
    for question, expected in json.loads((FIXTURES / "format-1.json").read_text()).items():
        assert contains(trace.json(*question.split(), cwd=tmp_path), expected), question


def test_a_trace_from_a_newer_version_is_refused(tmp_path):
    data = bytearray((FIXTURES / "format-1.pht").read_bytes())
    data[8:16] = (99).to_bytes(4, "little") + (~99).to_bytes(4, "little", signed=True)
    (tmp_path / "future.pht").write_bytes(data)
    assert "newer version" in panoheap("summary", tmp_path / "future.pht", status=2).stderr
