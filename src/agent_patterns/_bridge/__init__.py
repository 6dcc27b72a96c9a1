"""What connects the agent-patterns interface to Patternry. Nothing here is public."""
