"""Everything that only the encoder does."""
