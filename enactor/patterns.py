"""The workflow patterns, as `from enactor import patterns`."""

from enactor.nets.patterns import *  # noqa: F403
from enactor.nets.patterns import __all__ as __all__
