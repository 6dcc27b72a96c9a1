"""The `agent_patterns` interface, on Patternry."""
