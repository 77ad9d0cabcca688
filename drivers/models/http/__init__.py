"""Talking to a model over HTTP, whatever its protocol."""
