"""What users and adapters hold: messages, tools, models, limits, results and events."""
