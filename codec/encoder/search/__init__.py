"""Choosing each unit's blocks, modes and levels."""
