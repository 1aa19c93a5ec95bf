"""SEDA's integer weights: the shipped ones, and users' own."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from segcodec.codec.container.header import Header, unknown
from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.names import FIRST_CUSTOM_ID, SHIPPED, model_name, shipped_id
from segcodec.codec.networks.operations import (
    Graph,
    Kind,
    NetworkError,
    Shape,
    operations_text,
    parse_operations,
)
from segcodec.codec.networks.seda import INPUTS, MAX_STAGES, RESULT, seda_graph
from segcodec.codec.video.files import open_input
from segcodec.codec.video.paths import StrPath
from segcodec.codec.weights import weights_path
from segcodec.kernels.convolution import MAX_WEIGHT

MAX_SHIFT = 14
MAX_BIAS = 1 << 22
MAX_FILE_BYTES = 5 << 20
_LISTING = "operations"


class Weights(NamedTuple):
    """An output is (bias + the sum of weights times inputs) / 2**shift, rounded."""

    weights: np.ndarray  # int8 [output, input, row, column]
    bias: np.ndarray  # int32
    shifts: np.ndarray  # int32


@dataclass(eq=False)
class Model:
    graph: Graph
    layers: dict[str, Weights]  # of each convolution
    listing: bytes = b""  # the operations as its file has them; version 1's files have none
    shipped_id: int = 0

    @classmethod
    def listed(cls, graph: Graph, layers: dict[str, Weights]) -> "Model":
        return cls(graph, layers, operations_text(graph.operations))

    @property
    def stages(self) -> int:
        return self.graph.count(Kind.MULTIPLY)

    @property
    def attends(self) -> bool:
        return self.graph.count(Kind.ATTEND) > 0

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        listing = {_LISTING: np.frombuffer(self.listing, np.uint8)} if self.listing else {}
        return listing | {
            f"{name}.{part}": values
            for name, layer in self.layers.items()
            for part, values in layer._asdict().items()
        }

    @cached_property
    def id(self) -> int:
        """A user's model is known by a hash of its weights and operations."""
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


def _parse_model(data: bytes) -> Model:
    try:
        tensors = load(data)
    except (SafetensorError, KeyError, ValueError):  # the latter two for types and shapes that NumPy lacks
        raise NetworkError(f"it is not a safetensors file of at most {MAX_FILE_BYTES >> 20} MB") from None
    listing = tensors.pop(_LISTING).tobytes() if _LISTING in tensors else b""
    names = {key.partition(".")[0] for key in tensors}
    if listing:
        graph = Graph(INPUTS, parse_operations(listing))
    elif 0 < (stages := sum(name.startswith("weigh") for name in names)) <= MAX_STAGES:
        graph = seda_graph(stages, "query" in names)
    else:
        raise NetworkError("it lists no operations")
    if graph.result != RESULT:
        raise NetworkError("its last operation does not make corrections")
    if not names <= graph.shapes.keys():
        raise NetworkError("it has weights that no operation uses")
    layers = {
        name: Weights(*(tensors.get(f"{name}.{part}", np.empty(0)) for part in Weights._fields))
        for name in graph.shapes
    }
    for name, shape in graph.shapes.items():
        if not _fits(layers[name], shape):
            raise NetworkError(f"the weights of {name} are missing, or of the wrong shape, type or range")
    return Model(graph, layers, listing)


def read_model(path: StrPath) -> Model:
    """From a file, or by the name of a shipped model."""
    if number := shipped_id(path):
        return shipped_model(number)
    with open_input(path) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        return _parse_model(data)
    except NetworkError as error:
        raise SegcodecError(f"{Path(path)} is not a model that this release can run: {error}") from None


@cache
def shipped_model(number: int) -> Model:
    return replace(read_model(weights_path(SHIPPED[number])), shipped_id=number)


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
