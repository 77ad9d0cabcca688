"""Running a net, with no I/O: what is enabled, what fires, and what becomes of each piece of work."""
