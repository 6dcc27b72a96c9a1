"""Comparing and optimising from the page: data files, the work itself, and its reports."""
