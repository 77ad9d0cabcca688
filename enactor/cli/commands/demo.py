"""The command that shows what Enactor is for."""

from enactor.cli.context import Cli, Exit


def demo(cli: Cli) -> Exit:
    """Watch an agent survive kill -9. It needs no key and no server.

    It works in a scratch folder, which is then removed. With --db, the run is kept in that store.
    """
    from enactor.cli.demo.story import run_demo

    return Exit.DONE if run_demo(cli) else Exit.FAILED
