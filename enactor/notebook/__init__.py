"""Enactor in Jupyter: how its objects are displayed, and the live widget."""
