"""Benchmarks. `make bench` runs them all; docs/performance.md holds the current figures."""
