"""Reading models' replies and users' types and functions."""
