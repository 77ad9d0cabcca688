"""Call ids that every server accepts, so that a dialog can move between vendors.

Vendors limit an id's length and alphabet, and some want it unique in the whole dialog. Nine letters and
digits meet every known limit.
"""

import hashlib
import string
from collections import Counter, defaultdict, deque

_ALPHABET = string.ascii_letters + string.digits


def portable_id(*seed: object) -> str:
    """Nine letters and digits that depend only on `seed`."""
    digest = hashlib.blake2b(ascii(seed).encode(), digest_size=9).digest()
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in digest)


class CallIds:
    """Maps stored ids to the ids to send. Pass it one dialog's calls and results, in order.

    Each id depends only on what came before it. So a growing dialog keeps its ids, and the server's
    prompt cache stays warm.
    """

    def __init__(self) -> None:
        self._sent: set[str] = set()
        self._renamings: Counter[str] = Counter()
        self._unanswered: defaultdict[str, deque[str]] = defaultdict(deque)

    def call(self, stored: str, *, own: bool) -> str:
        """A model gets its `own` ids back as it made them, unless it repeated one."""
        sent = stored if own else ""
        while not sent or sent in self._sent:
            self._renamings[stored] += 1
            sent = portable_id(stored, self._renamings[stored])
        self._sent.add(sent)
        self._unanswered[stored].append(sent)
        return sent

    def result(self, stored: str) -> str:
        waiting = self._unanswered[stored]
        return waiting.popleft() if waiting else stored
