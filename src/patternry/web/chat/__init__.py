"""What stands behind /v1/chat/completions."""
