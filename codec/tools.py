"""The coding tools that can be switched off, for ablation."""

import enum
from collections.abc import Iterable

from segcodec.codec.errors import SegcodecError


class Tool(enum.IntFlag):
    """Tools that change the decoding process. A stream's header says which ones it uses."""

    DEBLOCK = 1 << 0
    CDEF = 1 << 1
    ALF = 1 << 2


class Aid(enum.IntFlag):
    """Tools that only the encoder knows about."""

    TPL = 1 << 0
    MCTF = 1 << 1
    SCENECUT = 1 << 2


TOOL_NAMES = tuple(name.lower() for name in (*Tool.__members__, *Aid.__members__))


def enabled(disabled: Iterable[str]) -> tuple[Tool, Aid]:
    """What is left when the named tools are switched off."""
    names = {name.upper() for name in disabled}
    for name in sorted(names):
        if name.lower() not in TOOL_NAMES:
            raise SegcodecError(f"unknown tool {name.lower()!r}; the tools are {', '.join(TOOL_NAMES)}")
    return (
        Tool(sum(tool for tool in Tool if tool.name not in names)),
        Aid(sum(aid for aid in Aid if aid.name not in names)),
    )
