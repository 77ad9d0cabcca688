"""The commands, a module for each group.

A command is a function that takes a `Cli` and then its own Typer parameters; `--db` and `--json` are added
for it. It returns its exit code, or None for success, and raises an EnactorError to refuse. It writes
through `cli.out` and `cli.err`, and under `cli.json` calls `cli.emit` once, as the last thing that can fail.
`cli.respond` makes that choice for a result that has a `json()`.

Each command is named in `program.COMMANDS`. It imports the engine inside its function, so that `enactor --help`
stays quick.
"""
