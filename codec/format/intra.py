"""What a block's intra prediction is made of, beyond its direction."""

from functools import cache

from segcodec.codec.format.tables import Tables
from segcodec.kernels.native.memory import Int8, Record

INTRA_CONTEXTS = 1
INTRA_HINTS = 1


class IntraChoice(Record):
    kind: Int8


class IntraTables(Record):
    count: int


@cache
def intra_tables(tables: Tables) -> IntraTables:
    return IntraTables()
