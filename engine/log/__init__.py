"""The event log: what is written, and the state that folding it gives. Needs no user code."""
