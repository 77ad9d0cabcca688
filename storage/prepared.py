"""Statements that every commit runs, and every load of a log.

Core's own path to the driver costs several times what SQLite takes to run such a statement, so these go straight to
the driver's cursor. Their parameters and rows must be of types that need no conversion. Most are written as SQL,
because Core takes about half a millisecond to compile each, and a process needs some twenty to resume a run.
"""

import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect
from sqlalchemy.engine.interfaces import DBAPICursor

Parameters = Mapping[str, Any]

_PARAMETER = re.compile(r":(\w+)")


class Prepared:
    """SQL that both databases accept, with parameters such as `:id`, or else a statement in Core.

    The parameters that the SQL does not name fill in `{columns}` and `{values}`, as in an INSERT, or `{changes}`, as in
    an UPDATE. A closing FOR UPDATE is left out on SQLite, where a transaction has the whole database to itself.
    The SQL must hold no other colon or brace, and no percent sign: it is not parsed.
    """

    def __init__(self, statement: str | ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, dict[str, Any]]] = {}

    def run(self, connection: Connection, parameters: Parameters) -> DBAPICursor:
        sql, literals = self._compile(connection, parameters)
        cursor = connection.connection.cursor()
        cursor.execute(sql, {**literals, **parameters} if literals else parameters)
        return cursor

    def first(self, connection: Connection, parameters: Parameters) -> Sequence[Any] | None:
        """For a query that finds at most one row."""
        return next(iter(self.run(connection, parameters).fetchall()), None)

    def named_rows(self, connection: Connection, parameters: Parameters) -> list[Any]:
        """Each has its columns as attributes, as Core's rows do."""
        cursor = self.run(connection, parameters)
        names = [column[0] for column in cursor.description]
        return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in cursor.fetchall()]

    def run_many(self, connection: Connection, rows: Sequence[Parameters]) -> None:
        """Once for each of these, which all have the same names."""
        if rows:
            sql, literals = self._compile(connection, rows[0])
            connection.connection.cursor().executemany(sql, [{**literals, **row} for row in rows] if literals else rows)

    def _compile(self, connection: Connection, parameters: Parameters) -> tuple[str, dict[str, Any]]:
        if (found := self._compiled.get(key := (connection.dialect.name, *parameters))) is None:
            found = self._compiled[key] = _render(self._statement, connection.dialect, list(parameters))
        return found


def insert_into(table: str) -> Prepared:
    """It sets the columns that its parameters name."""
    return Prepared(f"INSERT INTO {table} ({{columns}}) VALUES ({{values}})")


def _render(statement: str | ClauseElement, dialect: Dialect, names: list[str]) -> tuple[str, dict[str, Any]]:
    """The SQL for the driver, and the values of the parameters that Core has made of literals."""
    if not isinstance(statement, str):
        compiled = statement.compile(dialect=dialect, column_keys=names, for_executemany=True)
        return str(compiled), {name: value for name, value in compiled.params.items() if name not in names}
    named = _PARAMETER.findall(statement)
    columns = [name for name in names if name not in named]
    sql = statement.format(
        columns=", ".join(columns),
        values=", ".join(f":{name}" for name in columns),
        changes=", ".join(f"{name} = :{name}" for name in columns),
    )
    if dialect.name == "sqlite":
        return sql.removesuffix(" FOR UPDATE"), {}
    return _PARAMETER.sub(r"%(\1)s", sql), {}
