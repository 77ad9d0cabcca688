"""The floor under a chain: one small row and one commit for each step, with no engine."""

import sqlite3
from contextlib import closing

from benchmarks.peers.trial import DURABLE, READ_BACK, Trial


def chain(trial: Trial) -> None:
    with closing(sqlite3.connect(trial.path, isolation_level=None)) as connection:
        connection.executescript(f"{DURABLE}; CREATE TABLE steps (count INTEGER)")
        with trial.timed():
            for count in range(trial.size):
                connection.execute("INSERT INTO steps VALUES (?)", (trial.step(count),))
        trial.confirm_durable(connection.execute(READ_BACK).fetchone())
