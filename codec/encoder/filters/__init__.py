"""Choosing each frame's loop filters."""
