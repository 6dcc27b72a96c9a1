"""Patterns in which agents talk to each other."""
