"""The internal objects behind the public ones. Nothing here imports a public object.

A `Database` wraps a `Session`, and a `Run` wraps a `Handle`. Enactor's other modules get at them with
`session_of(database)` and `handle_of(run)`, so the public classes have no attribute that users should not rely on.
"""
