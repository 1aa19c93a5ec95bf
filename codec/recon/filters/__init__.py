"""The loop filters."""
