"""Checking that a log is whole and legal, and erasing text from it."""
