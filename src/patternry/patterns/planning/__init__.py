"""Patterns that plan first and then carry the plan out."""
