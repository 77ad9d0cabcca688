import pytest

from benchmarks import waiting


@pytest.mark.thorough
def test_it_fills_a_store_that_passes_audits_and_takes_every_figure(tmp_path):
    figures = waiting.measure(str(tmp_path / "store.db"), waiting=5, approvals=1, idle_seconds=0.05)
    assert {"inbox_page_ms", "approval_median_ms", "worker_idle_cpu_percent", "worker_mb"} <= figures.keys()
