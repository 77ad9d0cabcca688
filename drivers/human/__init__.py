"""A person at a terminal: what they are shown, what they type, and what they decide."""
