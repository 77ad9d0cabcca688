"""A process that writes to a board: `python -m tests.support.board_writer DB NAME UPDATES [KILL_AT]`.

It appends the item NAME and rewords it UPDATES times, each with a key. With KILL_AT, it kills itself at that
point of its first update: `posted` or `owning` the board, or `committed` and not yet answered.
"""

import os
import signal
import sys

from enactor.board import Board
from enactor.storage.store import SqlStore

POINTS = {"posted": "post", "owning": "claim", "committed": "commit"}


def die_after(method):
    real = getattr(SqlStore, method)

    def fatal(*args, **kwargs):
        real(*args, **kwargs)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(SqlStore, method, fatal)


def main(db, name, updates, kill_at=None):
    board = Board("team", db)
    board.append(name, "0", key=name, by=name)
    if kill_at:
        die_after(POINTS[kill_at])
    for number in range(1, int(updates) + 1):
        assert board.update(name, str(number), key=f"{name}-{number}", by=name).content == str(number)


if __name__ == "__main__":
    main(*sys.argv[1:])
