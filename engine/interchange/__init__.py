"""Nets to and from other tools: PNML files and SNAKES."""
