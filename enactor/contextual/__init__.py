"""Agents written as classes, whose methods are prompts."""
