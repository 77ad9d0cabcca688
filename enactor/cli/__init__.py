"""The `enactor` command. To add to it, see `enactor.cli.commands`."""

import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    try:
        from enactor.cli.program import invoke

        code = invoke(sys.argv[1:])
    except KeyboardInterrupt:  # It came while Python was still loading the program.
        code = 130
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again on its way out, and complain.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)
