"""Agents as nets: their colours, and the fragments that they are built from."""
