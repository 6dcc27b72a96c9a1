"""Patterns in which one agent thinks, acts or searches."""
