"""A run's records: storing, reading and writing them."""
