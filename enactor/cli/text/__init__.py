"""Runs, events and findings as text for a terminal."""
