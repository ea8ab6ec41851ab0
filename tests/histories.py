"""What the tests of histories share."""
import json
import os

import pytest

from harness import panoheap


def need_duckdb():
    said = panoheap("export", "/no/trace", "--format=parquet", "-o", "none", status=2).stderr
    if "needs DuckDB" in said:
        (pytest.fail if os.environ.get("PANOHEAP_TEST_DUCKDB") else pytest.skip)(said)


def export(trace, history, *labels, flags=(), **options):
    return panoheap("export", getattr(trace, "path", trace), "--format", "parquet", "-o", history,
                    *(f"--label={label}" for label in labels), *flags, **options)


def trend(history, *arguments, by="commit", **options):
    return json.loads(panoheap("trend", history, "--by", by, "--json", *arguments,
                               **options).stdout)


def steps_of(answer):
    return [(step["label"], step["system"], step["delta_bytes"]) for step in answer["steps"]]


def caveats_of(answer):
    return {caveat["kind"]: caveat["message"] for caveat in answer["caveats"]
            if caveat["kind"] != "few_runs"}
