"""The tools that come with Enactor: files, search, a shell and the web."""
