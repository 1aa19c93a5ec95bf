"""Meeting a bit rate."""
