"""Reading and writing uncompressed video."""
