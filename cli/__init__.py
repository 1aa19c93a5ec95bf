"""The segcodec command."""
