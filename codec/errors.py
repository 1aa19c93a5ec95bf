"""Faults that the user can act on. The command prints these as one line."""


class SegcodecError(Exception):
    """Bad input, bad settings or an output that cannot be written."""


class StreamError(SegcodecError):
    """A stream that is damaged, or that this release cannot read."""
