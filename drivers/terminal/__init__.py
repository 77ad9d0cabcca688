"""Terminal input and output for a person: a screen that escapes control characters, and two keyboards."""
