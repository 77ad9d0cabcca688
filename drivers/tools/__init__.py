"""Tools: how they are declared and run, and the ones that come with Enactor."""
