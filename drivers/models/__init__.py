"""The `Model` protocol and the scripted model. `http/` talks to servers, and `providers/` has their formats."""
