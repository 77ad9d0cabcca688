"""What a view needs to know of a mailbox, without decoding every decision in it."""

from sqlalchemy import Connection

from enactor.engine.log.commands import Command, Verb
from enactor.storage import rows
from enactor.storage.base import StoreBase, reading, searchable
from enactor.storage.prepared import Prepared

# A subquery and not a join, for which PostgreSQL might read the offers of every enactment.
_DECIDER = f"""
    SELECT decided_by FROM offers
    WHERE id = workitem AND NOT standing AND ticket_digest IS NULL AND verb <> '{Verb.DELIVER}'
"""
_SAMPLE = Prepared(f"""
    SELECT command FROM commands WHERE enactment = :key AND number IN (
        SELECT min(number)
        FROM (SELECT number, ({_DECIDER}) AS decider FROM commands WHERE enactment = :key) AS mail
        GROUP BY decider, CASE WHEN decider IS NULL THEN number END
    ) ORDER BY number
""")


class MailSummary(StoreBase):
    @reading
    def mail_count(self, connection: Connection, enactment: str) -> int:
        """As `mail(enactment).count`."""
        return int(rows.enactment_row(connection, searchable(enactment)).mail_count)

    @reading
    def mail_sample(self, connection: Connection, enactment: str) -> list[Command]:
        """Its commands, in order. Of the decisions on what it waits for, only each person's first."""
        key = rows.enactment_row(connection, searchable(enactment)).key
        return [rows.command_of(text) for (text,) in _SAMPLE.run(connection, {"key": key}).fetchall()]
