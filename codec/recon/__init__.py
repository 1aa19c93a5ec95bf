"""Reconstruction, shared by the encoder and the decoder."""
