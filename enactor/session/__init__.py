"""What the public objects share and do not show: the open store, its runtimes, and the handle on one run."""
