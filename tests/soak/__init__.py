"""Real workers on a real database, killed and stopped at their work. `python -m tests.soak --help` runs it."""
