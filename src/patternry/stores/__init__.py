"""Where journals and workspaces are kept."""
