"""One file for each effect that an agent can have."""
