"""Changing an enactment from any process, with only a store: decisions, cancels, forks and edits."""
