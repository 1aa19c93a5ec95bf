"""SEDA's integer weights: the shipped ones, and users' own."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from segcodec.codec.container.header import Header, unknown
from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.layers import MAX_STAGES, Shape, layer_shapes
from segcodec.codec.networks.names import FIRST_CUSTOM_ID, SHIPPED, model_name, shipped_id
from segcodec.codec.video.files import open_input
from segcodec.codec.video.paths import StrPath
from segcodec.codec.weights import weights_path
from segcodec.kernels.convolution import MAX_WEIGHT

MAX_SHIFT = 14
MAX_BIAS = 1 << 22
MAX_FILE_BYTES = 5 << 20


class Weights(NamedTuple):
    """An output is (bias + the sum of weights times inputs) / 2**shift, rounded."""

    weights: np.ndarray  # int8 [output, input, row, column]
    bias: np.ndarray  # int32
    shifts: np.ndarray  # int32


@dataclass(eq=False)
class Model:
    layers: dict[str, Weights]
    shipped_id: int = 0

    @property
    def stages(self) -> int:
        return sum(name.startswith("weigh") for name in self.layers)

    @property
    def attends(self) -> bool:
        return "query" in self.layers

    @property
    def shapes(self) -> dict[str, Shape]:
        return layer_shapes(self.stages, self.attends)

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{name}.{part}": values
            for name, layer in self.layers.items()
            for part, values in layer._asdict().items()
        }

    @cached_property
    def id(self) -> int:
        """A user's model is known by a hash of its weights."""
        content = b"".join(values.tobytes() for _, values in sorted(self.tensors.items()))
        return self.shipped_id or FIRST_CUSTOM_ID + int.from_bytes(
            hashlib.sha256(content).digest()[:4], "little"
        )


def _fits(layer: Weights, shape: Shape) -> bool:
    limits = (-MAX_WEIGHT, MAX_WEIGHT), (-MAX_BIAS, MAX_BIAS), (0, MAX_SHIFT)
    forms = (np.int8, shape.weights), (np.int32, shape.weights[:1]), (np.int32, shape.weights[:1])
    return all(
        (values.dtype, values.shape) == form and low <= values.min() and values.max() <= high
        for values, form, (low, high) in zip(layer, forms, limits, strict=True)
    )


def read_model(path: StrPath) -> Model:
    """From a file, or by the name of a shipped model."""
    if number := shipped_id(path):
        return shipped_model(number)
    with open_input(path) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        tensors = load(data)
        names = sorted({key.partition(".")[0] for key in tensors})
        model = Model(
            {name: Weights(*(tensors[f"{name}.{part}"] for part in Weights._fields)) for name in names}
        )
    except (SafetensorError, KeyError):
        model = Model({})
    known = 0 < model.stages <= MAX_STAGES and model.layers.keys() == model.shapes.keys()
    if not known or not all(_fits(model.layers[name], shape) for name, shape in model.shapes.items()):
        raise SegcodecError(f"{Path(path)} is not a model that `segcodec train seda` wrote")
    return model


@cache
def shipped_model(number: int) -> Model:
    return Model(read_model(weights_path(SHIPPED[number])).layers, number)


def models_for(header: Header, given: Model | None) -> list[Model]:
    """The models that decode a stream. One that the user gave counts only if the stream names it."""
    if len(header.networks) not in ((1, 2) if Tool.SEDA in header.tools else (0,)):
        raise unknown("a combination of tools and networks")
    return [_named_model(number, given) for number in header.networks]


def _named_model(number: int, given: Model | None) -> Model:
    if given and given.id == number:
        return given
    if number >= FIRST_CUSTOM_ID:
        advice = f"the given one is {model_name(given.id)}" if given else "name its file with --model"
        raise SegcodecError(
            f"the stream needs the SEDA model {model_name(number)} that it was encoded with; {advice}"
        )
    if number not in SHIPPED:
        raise unknown(f"network {number}")
    return shipped_model(number)
