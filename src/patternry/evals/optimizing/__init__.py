"""From cases to the cheapest agent that is as good: cascades and votes, composed from stored answers."""
