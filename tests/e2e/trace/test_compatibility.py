"""Traces of every released format give the answers that they gave then."""
import json
import re

import pytest

from harness import ROOT, Trace, panoheap, record

FIXTURES = ROOT / "tests" / "fixtures"


def contains(answer, expected):
    """Later releases may add keys, but change none."""
    if isinstance(expected, dict):
        return all(key in answer and contains(answer[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(answer) == len(expected) and all(map(contains, answer, expected))
    return answer == expected


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.pht")), ids=lambda path: path.stem)
def test_a_trace_reads_as_it_did(path, tmp_path):
    for question, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert contains(Trace(path).json(*question.split(), cwd=tmp_path), expected), question


def test_a_trace_from_aarch64_opens_on_any_machine():
    """It is of record/levels.c, with signed return addresses, on a kernel with pages of 16 KiB."""
    trace = Trace(FIXTURES / "machines" / "aarch64.pht")
    assert trace.json("leaks")["unreachable_bytes"] == 4321
    assert re.fullmatch(r"_start;.*;play;load_level;load_mesh;raise;.*;on_signal 4321\n",
                        trace.text("export", "--format", "folded"))
    assert re.search(r"16\.0 KiB +\S+ +thread stacks", trace.text("account"))


def test_every_format_up_to_the_one_that_is_written_has_a_fixture(tmp_path):
    def version_of(path):
        return int.from_bytes(path.read_bytes()[8:12], "little")

    newest = version_of(record(tmp_path, "true", flags=["--sample"]).path)
    assert sorted(map(version_of, FIXTURES.glob("*.pht"))) == list(range(1, newest + 1))


def test_a_trace_from_a_newer_version_is_refused(tmp_path):
    data = bytearray((FIXTURES / "format-1.pht").read_bytes())
    data[8:16] = (99).to_bytes(4, "little") + (~99).to_bytes(4, "little", signed=True)
    (tmp_path / "future.pht").write_bytes(data)
    assert "newer version" in panoheap("summary", tmp_path / "future.pht", status=2).stderr
