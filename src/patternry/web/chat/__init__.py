"""What stands behind /v1/chat/completions and the Chat screen."""
