"""Benchmarks. `make bench` compares Enactor with its peers; docs/concepts/performance.md holds the current figures."""
