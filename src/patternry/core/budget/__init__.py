"""The tree of limits."""
