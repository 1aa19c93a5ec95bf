"""The standard streams: surviving their absence, and keeping other people's text from acting on them."""

import io
import os
import re
import sys
from typing import Any


def printable(text: str) -> str:
    """With escapes in place of control characters, changes of direction, and bytes that were not UTF-8."""
    unsafe = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], text)


class _Messages(io.FileIO):
    """A job is worth more than its messages, so it goes on when nothing reads them."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def guard_standard_streams() -> None:
    # An output would otherwise be given a closed stream's number, and with it any library's messages.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    if sys.stderr is sys.__stderr__:
        encoding = getattr(sys.stderr, "encoding", None)
        file = io.BufferedWriter(_Messages(2, "w", closefd=False))
        sys.stderr = io.TextIOWrapper(file, encoding, "backslashreplace", line_buffering=True)
