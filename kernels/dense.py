"""Fully connected layers and graph convolutions on 16-bit integers."""

import numpy as np

from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I16, I32, Record, table
from segcodec.kernels.vector import (
    clip,
    convert,
    load,
    madd,
    reinterpret,
    round_shift,
    scratch,
    splat,
    store,
)

VALUE_BITS = 8  # fraction bits
WEIGHT_BITS = 10
WIDTH = 16  # of a graph node's features
_DOUBLE = 2 * WIDTH
MAX_DEGREE = 12  # with the node itself
_ROOT_BITS = 7
_INVERSE_ROOTS = table(np.round((1 << _ROOT_BITS) / np.sqrt(np.maximum(np.arange(MAX_DEGREE + 1), 1))))


class Dense(Record):
    weights: I16  # [group of WIDTH outputs][pair of inputs][output][input of the pair]
    bias: I32  # with VALUE_BITS + WEIGHT_BITS fraction bits
    inputs: int
    outputs: int


def new_dense(weights: np.ndarray, bias: np.ndarray) -> Dense:
    """From [output, input]."""
    outputs, inputs = weights.shape
    paired = weights.reshape(-1, WIDTH, inputs // 2, 2).transpose(0, 2, 1, 3)
    return Dense(weights=paired.copy(), bias=bias, inputs=inputs, outputs=outputs)


@unit
def apply_dense(out: I16, values: I16, layer: Dense, floor: int) -> None:
    """A floor of 0 is a ReLU."""
    weights, pairs = layer.weights, reinterpret(values, np.int32)
    for first in range(0, layer.outputs, WIDTH):
        sums = load(layer.bias + first, WIDTH)
        for index in range(layer.inputs >> 1):
            sums += madd(load(weights, _DOUBLE), pairs[index])
            weights += _DOUBLE
        store(out + first, clip(round_shift(sums, WEIGHT_BITS), floor, 32767))


@unit
def convolve_graph(out: I16, values: I16, edges: I32, degrees: I32, count: int, layer: Dense) -> None:
    """ReLU(D^-1/2 (A + I) D^-1/2 X W + b). Row n of `edges` starts with the degrees[n] nodes joined to n."""
    mean = scratch(np.int16, WIDTH)
    for node in range(count):
        sums = splat(np.int32, WIDTH, 0)
        for number in range(degrees[node]):
            other = edges[node * MAX_DEGREE + number]
            sums += convert(load(values + other * WIDTH, WIDTH), np.int32) * _INVERSE_ROOTS[degrees[other]]
        scaled = round_shift(round_shift(sums, _ROOT_BITS) * _INVERSE_ROOTS[degrees[node]], _ROOT_BITS)
        store(mean, clip(scaled, -32767, 32767))
        apply_dense(out + node * WIDTH, mean, layer, 0)
