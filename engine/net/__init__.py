"""Defining a net: places, colours, arcs and transitions, and the tokens and bindings that it works on."""
