"""Whatever is done to a stored event or value, an audit names the first event that is no longer as it was."""

import sqlite3
from contextlib import closing

import pytest

from enactor import Agent, Scripted, call, connect
from enactor.engine.log.events import tombstone
from enactor.storage.rows import payload_of, values_of
from tests.support.agents import Shop
from tests.support.samples.random_nets import seeded
from tests.support.sizes import thorough

KEY, SEQ, KIND, AT_MS, ACTOR, BODY, HASH, PAYLOAD = range(8)


def change_a_field(rows, random):
    row = random.choice(rows)
    column = random.choice([each for each in range(KIND, 8) if row[each] is not None])
    if column == AT_MS:
        row[column] += random.choice([-1, 1])
        return
    old, at = row[column], random.choice([0, len(row[column]) - 1, random.randrange(len(row[column]))])
    other = bytes([old[at] ^ 1]) if column == HASH else chr(ord(old[at]) ^ 1)
    row[column] = old[:at] + random.choice([other, other + old[at : at + 1], old[:0]]) + old[at + 1 :]


def change_the_values(rows, random):
    row = random.choice([each for each in rows if len(values_of(each[PAYLOAD])) > 1])
    values = list(values_of(row[PAYLOAD]))
    one, other = random.sample(range(len(values)), 2)
    match random.choice(["remove", "insert", "reorder", "bury"]):
        case "remove":
            del values[one]
        case "insert":
            values.insert(one, values[other])
        case "reorder":
            values[one], values[other] = values[other], values[one]
        case "bury":
            values[one] = tombstone(values[one], '"something else"')
    row[PAYLOAD] = payload_of(values)


def remove_an_event(rows, random):
    gone = rows.pop(random.randrange(len(rows)))
    if random.random() < 0.5:
        for row in rows:
            row[SEQ] -= row[KEY] == gone[KEY] and row[SEQ] > gone[SEQ]


def insert_an_event(rows, random):
    key, seq = random.choice(rows)[:2]
    seq += random.randrange(2)
    for row in rows:
        row[SEQ] += row[KEY] == key and row[SEQ] >= seq
    rows.append([key, seq, *random.choice(rows)[KIND:]])


def swap_two_events(rows, random):
    one, other = random.sample(rows, 2)
    one[:KIND], other[:KIND] = other[:KIND], one[:KIND]


@pytest.mark.parametrize("seeds", [6, *thorough(60)])
@pytest.mark.parametrize(
    "tamper", [change_a_field, change_the_values, remove_an_event, insert_an_event, swap_two_events]
)
def test_tampering_is_caught_at_the_first_event_that_it_touches(tamper, seeds):
    script = Scripted([call("find_order", order="17"), call("refund", order="17", cents=500), "Done."])
    parent = Agent(script, tools=Shop().tools).run("Go")
    fork = parent.fork().wait()
    fork.waiting[0].approve()
    assert fork.wait().audit(witness=False).ok
    point = parent.summary.seq

    def seen(rows):
        return {row[SEQ]: list(row) for row in rows if (row[KEY] == 1) == (row[SEQ] <= point)}

    with closing(sqlite3.connect(connect().path)) as connection:
        connection.execute("PRAGMA synchronous=OFF")
        stored = connection.execute("SELECT * FROM events").fetchall()
        for seed in range(seeds):
            with seeded(seed) as random:
                tamper(rows := [list(row) for row in stored], random)
                with connection:
                    connection.execute("DELETE FROM events")
                    connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
                was, now = seen(stored), seen(rows)
                if touched := [seq for seq in was.keys() | now.keys() if was.get(seq) != now.get(seq)]:
                    assert fork.audit(witness=False).first_bad_event == min(touched)
                else:  # It was put after the point of the fork, where only the parent has it.
                    assert parent.audit(witness=False).first_bad_event == point + 1
