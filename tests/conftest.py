"""Lets every test import the harness, and closes the run with one line of totals."""
import os

import pytest

import emulation

pytest.register_assert_rewrite("harness")


def pytest_collection_modifyitems(items):
    for item in items if "PANOHEAP_ARM64" in os.environ else []:
        if reason := emulation.obstacle_to_test(item.nodeid):
            item.add_marker(pytest.mark.skip(reason=reason))


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return
    passed, failed, errors, skipped = (len(reporter.stats.get(outcome, []))
                                       for outcome in ("passed", "failed", "error", "skipped"))
    rest = f", {skipped} skipped" if skipped else ""
    print(f"{passed} passed, {failed + errors} failed{rest}")
