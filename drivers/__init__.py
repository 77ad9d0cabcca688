"""Drivers do a net's work in the outside world: they call models, run tools and ask people."""
