"""What the encoder learns from the source before it codes a frame."""
