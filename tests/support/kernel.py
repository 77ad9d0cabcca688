"""Playing the token game on the kernel alone: no log, no store and no clock."""

from enactor.engine.kernel.agenda import Agenda
from enactor.engine.kernel.firing import bind_constants, bind_free, fire, initial_marking
from enactor.engine.net.definition import seal
from enactor.engine.net.marking import Token
from enactor.engine.net.places import Tokens


class Game:
    def __init__(self, net, tokens=None, constants=None):
        self.agenda = Agenda(seal(net), bind_constants(net, constants or {}))
        self.marking, self.now_ms = self.agenda.marking, 0
        self._seq, self._keys = 0, {}
        self._move((), initial_marking(net, tokens or Tokens()))

    @property
    def choices(self):
        """By key. It knows only the keys that the agenda has announced."""
        self._keys |= dict.fromkeys(self.agenda.changed_choices())
        choices = {key: choice for key in self._keys if (choice := self.agenda.choice(key))}
        self._keys = dict.fromkeys(choices)
        return choices

    def offered(self, transition):
        return [choice[transition] for choice in self.choices.values() if transition in choice]

    def put(self, tokens):
        self._move((), [(place.name, place.colour.write(each, "put")) for place, values in tokens for each in values])

    def fire(self, binding, **free):
        self._move(binding.taken, fire(binding, bind_free(binding.transition, free)))

    def settle(self):
        """Fire automatic transitions until none is enabled, and give their names."""
        fired = []
        while binding := self.agenda.next_automatic():
            self.fire(binding)
            fired.append(binding.transition.name)
        return fired

    def _move(self, taken, produced):
        self._seq += 1
        self.agenda.move(taken, [Token(self._seq, index, *each, self.now_ms) for index, each in enumerate(produced)])
