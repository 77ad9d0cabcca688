"""Agents as nets: their colours and the fragments they are built from."""
