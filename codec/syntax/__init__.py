"""Each syntax element, described once over a coder that writes, reads or counts."""
