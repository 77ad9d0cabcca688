"""Benchmarks. `make bench` compares Enactor with its peers; docs/performance.md holds the current figures."""
