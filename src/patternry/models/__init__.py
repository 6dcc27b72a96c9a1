"""Model adapters, one file for each wire format."""
