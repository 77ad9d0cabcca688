"""Between a simulated process and the one real database: delays, outages, and faults around each commit."""

from functools import cache
from typing import NamedTuple
from unittest.mock import patch

from enactor.engine.errors import StoreBusy
from enactor.engine.log.store import Status
from enactor.storage import store
from enactor.storage.database import ConnectionLost, Database
from enactor.storage.schema import metadata

_PENDING = "SELECT EXISTS (SELECT 1 FROM commands), EXISTS (SELECT 1 FROM offers WHERE state = 'open' AND NOT standing)"


class Standing(NamedTuple):
    status: str = ""
    seq: int = 0
    due_ms: int | None = None
    owner: str | None = None
    epoch: int = 0
    lease_until_ms: int = 0


class Server:
    """The database, emptied for each seed, and a watch on who changes what in it."""

    def __init__(self, world):
        self._world, self.sqlite = world, _shared().database
        self.is_remote, self.commit = world.rng.random() < 0.5, None
        self.listeners = {}
        self._raw = self.sqlite.read(lambda connection: connection.connection.driver_connection)
        for table in (*metadata.tables, "sqlite_sequence"):
            self._raw.execute(f"DELETE FROM {table}")
        self.down_until = 0.0
        self.standings = {}
        self.is_settled = self.has_open_offers = False

    def store(self, *, direct=False):
        """A real store. The judge's is `direct`: it takes no time and meets no fault."""
        if direct:
            return _shared()
        wire = Wire(self, self._world)
        with patch.object(store, "open_database", lambda *_, **__: wire):
            return store.SqlStore(":memory:")

    def watch(self):
        """Note what the running process has just committed."""
        world = self._world
        for id, *row in self._raw.execute(f"SELECT id, {', '.join(Standing._fields)} FROM enactments").fetchall():
            was, now = self.standings.get(id, Standing()), Standing(*row)
            self.standings[id] = now
            if now.epoch > was.epoch:
                holder = was.owner and world.scheduler.processes[int(was.owner.split()[0])]
                is_held = holder and holder.alive and was.owner != now.owner and was.lease_until_ms > world.now_ms
                world.note("claimed", enactment=id, robbed=holder.name if is_held else None)
                world.injected["takeover"] += bool(holder) and holder is not world.scheduler.process
            if (now.seq, now.due_ms, now.owner) != (was.seq, was.due_ms, was.owner):
                world.note("wrote", enactment=id)
        has_mail, self.has_open_offers = self._raw.execute(_PENDING).fetchone()
        self.is_settled = not has_mail and all(Status(each.status).ended for each in self.standings.values())


class Wire(Database):
    """One process's connection. The waiting, the retries and the numbering of writes are the real ones.

    A seed's database behaves either as a file does or as a server does. Only a server can lose an acknowledgement,
    or notify other processes, and it never answers at once.
    """

    poll_seconds = 0.25

    def __init__(self, server, world):
        super().__init__("in the simulation", read_only=False)
        self._server, self._sqlite, self._world = server, server.sqlite, world
        self.may_lose_acknowledgements = server.is_remote

    def real_ms(self):
        return self._world.now_ms

    def write_transient(self, action):
        self.write(action)

    def watch(self, wakeup):
        super().watch(wakeup)
        self._server.listeners[self] = self._world.scheduler.process

    def _attempt(self, action, wait):
        world, server = self._world, self._server
        if server.is_remote and not wait:
            raise StoreBusy("The store is a round trip away.")
        world.sleep(world.latency())
        if world.scheduler.now < server.down_until:
            world.injected["query turned away"] += 1
            raise (ConnectionLost if server.is_remote else StoreBusy)("The store is down.")
        server.commit = None
        try:
            answer = self._sqlite._attempt(action, wait=True)
        except _Struck as struck:
            struck.blow()
            raise StoreBusy("The transaction was rolled back.") from None
        if commit := server.commit:
            self._committed(commit)
        world.sleep(world.latency())
        return answer

    def _commit(self, connection, notify):
        """No other thread may run in the middle of a transaction, so a blow falls once this one is rolled back."""
        if blow := self._world.blow("before a commit"):
            raise _Struck(blow)
        if self._server.is_remote and self._world.strikes("lost commit"):
            raise ConnectionLost("The connection broke before the commit had arrived.")
        self._sqlite._commit(connection, notify)
        self._server.commit = _Commit(notify)

    def _committed(self, commit):
        world, server = self._world, self._server
        server.watch()
        for wire, process in server.listeners.items() if commit.notifies and server.is_remote else ():
            if process.alive and not world.strikes("lost notification"):
                wire._notify_watchers()
        if blow := world.blow("after a commit"):
            blow()
        if server.is_remote and world.strikes("lost acknowledgement"):
            raise ConnectionLost("The connection broke after the commit had arrived.")

    def _begin_reading(self, connection):
        self._sqlite._begin_reading(connection)

    def _begin_writing(self, connection):
        self._sqlite._begin_writing(connection)

    def _roll_back(self, connection):
        self._sqlite._roll_back(connection)

    def _disconnect(self):
        pass

    def close(self):
        """The garbage collector calls this, at a time that no seed decides."""

    shrink = wipe = _disconnect


class _Commit(NamedTuple):
    notifies: bool


class _Struck(Exception):
    def __init__(self, blow):
        self.blow = blow


@cache
def _shared():
    """One for all seeds: making it, and compiling its statements, takes longer than a seed does."""
    return store.SqlStore(":memory:")
