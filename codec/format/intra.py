"""What a block's intra prediction is made of, beyond its direction."""

import enum
from functools import cache

from segcodec.codec.format.tables import Tables
from segcodec.kernels.learned import HIDDEN_LAYERS, Network, new_layer
from segcodec.kernels.native.memory import Int8, Int16, Record, embed


class IntraKind(enum.IntEnum):
    """How luma is predicted."""

    DIRECTION = 0
    LEARNED = 1
    COPY = 2  # from elsewhere in the picture


DISTANCE_CONTEXTS = 8


class IntraContext(enum.IntEnum):
    """From `Context.INTRA_CHOICE`."""

    LEARNED = 0  # by how many of two neighbours are
    LEARNED_CHROMA = 3
    COPY = 6
    REPEATED = 9  # which neighbour's displacement a copy has, if any
    LEVEL = 11  # whether it has no y
    UPRIGHT = 12  # or no x
    ACROSS = 13
    DOWN = ACROSS + DISTANCE_CONTEXTS


class IntraHint(enum.IntEnum):
    """From `Hint.INTRA_CHOICE`."""

    NEIGHBOURS = 0  # the kinds to the left and above
    KIND = 9
    CHROMA_NEIGHBOURS = 12  # whether those two have learned chroma
    LEARNED_CHROMA = 16


INTRA_CONTEXTS = IntraContext.DOWN + DISTANCE_CONTEXTS
INTRA_HINTS = IntraHint.LEARNED_CHROMA + 1


class IntraChoice(Record):
    kind: Int8
    learned_chroma: bool  # in place of ChromaMode.MODEL
    direction: Int8  # what a learned prediction looks like. It comes from samples, so no syntax may read it
    x: Int16  # a copy's displacement, in luma samples
    y: Int16


class Role(enum.IntEnum):
    """The blocks that a network predicts."""

    SMALL = 0  # luma of up to 8x8
    LARGE = 1
    CHROMA = 2


SIDES = {Role.SMALL: 8, Role.LARGE: 16, Role.CHROMA: 8}
LAYER_NAMES = (*(f"hidden{number}" for number in range(HIDDEN_LAYERS)), "cells", "gates")
LAYER_PARTS = ("weights", "bias", "shifts")


class IntraTables(Record):
    networks: Network = embed(len(Role))


@cache
def intra_tables(tables: Tables) -> IntraTables:
    """The first set has no networks."""
    result = IntraTables()
    for role in Role if tables.id > 1 else ():
        network, tensors = result.networks[role], tables["intra"]
        *hidden, network.cells, network.gates = (
            new_layer(*(tensors[f"{role.name.lower()}/{name}/{part}"] for part in LAYER_PARTS))
            for name in LAYER_NAMES
        )
        network.side = SIDES[role]
        for number, layer in enumerate(hidden):
            network.hidden[number] = layer
    return result
