"""Data sets, read as people save them."""
