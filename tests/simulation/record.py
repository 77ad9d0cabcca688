"""The outside record: what drivers did and what people were told, in the order in which it happened.

| Note | Says that |
|---|---|
| `enqueued` | A caller was told that its enactment exists |
| `began`, `returned` | A driver began a job, which is its effect unless it `fails`; and gave its receipt |
| `stopped` | A driver that had begun raised, or was cancelled |
| `sent`, `accepted`, `refused` | Someone sent a decision, under a name used for no other; and was told its fate |
| `heard`, `answered` | A subscriber heard of an event; a caller was told how its run stands |
| `claimed`, `wrote` | A process took a lease; it changed what only the owner may |
| `died` | A process is gone, with whatever it held |

A note's `head` is the last event that was committed at that instant. Only a simulation can know it.
"""

from collections import defaultdict


class Note(dict):
    """Its facts read as attributes, and those that it lacks as None."""

    __getattr__ = dict.get

    def __str__(self):
        return " ".join(f"{name}={fact}" if name != "what" else fact for name, fact in self.items() if fact is not None)


class Record(list):
    def note(self, what, **facts):
        self.append(Note(what=what, **facts))

    def by_enactment(self):
        grouped = defaultdict(list)
        for note in self:
            if note.enactment:
                grouped[note.enactment].append(note)
        return grouped
