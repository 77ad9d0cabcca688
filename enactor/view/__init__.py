"""The one view of an enactment, which the notebook widget and the console both show. None of it is public.

`diagram.svg(structure, counts=None, *, marked=(), styled=True)` draws a net.
"""
