"""Nets, the pure kernel that fires them, their log, and the runtime that enacts them."""
