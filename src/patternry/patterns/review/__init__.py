"""An executor and an isolated critic, over a workspace."""
