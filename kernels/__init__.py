"""Sample-level routines on explicit vectors. Nothing here knows the bitstream."""
