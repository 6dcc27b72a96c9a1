"""Errors, JSON data, text, templates and threads."""
