"""The real runtime and store under a seeded scheduler and clock. `python -m tests.simulation --help` runs it."""
