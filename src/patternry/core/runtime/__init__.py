"""The state of one run, and of each agent in it."""
