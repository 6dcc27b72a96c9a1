"""Patterns in which code owns the flow."""
