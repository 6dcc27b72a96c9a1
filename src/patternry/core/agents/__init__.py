"""`Agent`, its `Context`, and a run's life cycle."""
