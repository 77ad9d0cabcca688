"""A run in the foreground of a terminal: what is printed as it goes, and what is typed."""
