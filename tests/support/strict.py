"""A pytest plugin under which a skipped test fails, so that a missing server cannot pass for success."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"It may not be skipped here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A module that skips as a whole never shows its markers."""
    report = yield
    if report.skipped and f"mark.{collector.config.option.markexpr}" in collector.path.read_text():
        report.outcome, report.longrepr = "failed", f"It may not be skipped here: {report.longrepr}"
    return report
