"""Encoding, decoding and describing streams. The core is imported on first use, as that loads Numba."""
