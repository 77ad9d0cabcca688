"""Reading the modes of a net that `to_snakes` made."""

from enactor.engine.interchange.to_snakes import Sample, _Rule


def binding_of(petri, transition, mode):
    """A mode in the net's own terms: the tokens on each input arc, and the free binding."""
    rule = next(each for _, each in petri.globals if isinstance(each, _Rule) and each.transition.name == transition)
    drawn = {name: mode[name] for name in rule.variables}
    return rule.bound(drawn), dict(drawn.get("free", Sample(())).free)
