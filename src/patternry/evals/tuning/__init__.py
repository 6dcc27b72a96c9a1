"""Better prompts, found against a data set."""
