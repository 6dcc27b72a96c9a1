"""Scorers: what makes an answer right."""
