"""The network's layers. docs/seda.md draws how they connect.

Channels are described by letters that say what mirroring the picture does to them, which training exploits:
p is four channels, one for each corner of a position; w is nine, one for each tap of a window; e is one that
stays as it is; and x and y are one that changes sign with its axis.
"""

from dataclasses import dataclass

FRACTION_BITS = 4  # of the bytes in every map
MAX_STAGES = 8
SAMPLE_GROUPS = 6  # the input groups that hold samples; the others describe blocks
HEADS = 4  # two dilations for each of two references
VALUE_HEADS = 3  # a reference sharpened, as it is, and smoothed
WIDTHS = {"p": 4, "w": 9, "e": 1, "x": 1, "y": 1}

_STATE, _FILTERS, _CORRECTIONS, _POOLED = "p" * 8, "p" * 16, "p" * 4, "p" * 4


@dataclass(frozen=True)
class Shape:
    inputs: str
    outputs: str
    radius: int = 0
    rectified: bool = False  # its output is unsigned
    after_rectifier: bool = False
    adds: bool = False  # to the map that is there

    @property
    def weights(self) -> tuple[int, int, int, int]:
        outputs, inputs = (sum(WIDTHS[kind] for kind in kinds) for kinds in (self.outputs, self.inputs))
        return outputs, inputs, 2 * self.radius + 1, 2 * self.radius + 1


ATTENTION = {
    "query": Shape(_STATE, "xyxy" + "we" * HEADS),
    "integrate": Shape("p" * HEADS, _FILTERS, adds=True),
    "notice": Shape("p" * HEADS, _STATE, adds=True),
}


def layer_shapes(stages: int, attends: bool) -> dict[str, Shape]:
    shapes = {
        "filters": Shape("pppp" + "e" * 8, _FILTERS, 1),
        "blocks": Shape("e" * 8, _STATE),
        "squeeze": Shape(_STATE, _POOLED, rectified=True),
        "excite": Shape(_POOLED, _STATE + "e" * HEADS * VALUE_HEADS, after_rectifier=True),
        "output": Shape(_CORRECTIONS, "peeee", 1),
    }
    for stage in range(stages):
        if stage:
            shapes[f"refilter{stage}"] = Shape(_CORRECTIONS, _FILTERS, 1, adds=True)
        shapes[f"measure{stage}"] = Shape(_FILTERS, _STATE, adds=True)
        for block in (2 * stage, 2 * stage + 1):
            shapes[f"spread{block}"] = Shape(_STATE, _STATE, 1, rectified=True)
            shapes[f"merge{block}"] = Shape(_STATE, _STATE, after_rectifier=True, adds=True)
        shapes[f"weigh{stage}"] = Shape(_STATE, _FILTERS)
        shapes[f"collect{stage}"] = Shape(_FILTERS, _CORRECTIONS, adds=stage > 0)
    return shapes | ATTENTION if attends else shapes
