"""Running any network's operations on a tile, in one compiled call."""

from segcodec.codec.networks.operations import FRACTION_BITS, Kind
from segcodec.kernels.attention import Sight, attend_references
from segcodec.kernels.channels import gate_units, multiply_limited, pool_units, take_magnitudes
from segcodec.kernels.convolution import Convolution, convolve
from segcodec.kernels.maps import Map
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import Record

_BAND = 8  # rows that a step makes in its turn


class Step(Record):
    """An operation, bound to its maps."""

    kind: int
    target: Map
    source: Map
    second: Map
    layer: Convolution
    shrink: int  # the target's sides are the tile's, divided by this and rounded up
    lag: int  # rows by which it must stay behind the step before, until that has finished
    margin: int  # rows around those of the result that depend on the target
    whole: bool  # whether it makes all its rows at once
    next_row: int
    end_row: int


class Program(Record):
    steps: Step
    count: int
    result: Map
    sight: Sight


@unit
def start_program(program: Program, width: int, height: int, top: int, bottom: int) -> None:
    """Readies it for inputs of this size. Only these rows of the result are wanted."""
    for index in range(program.count):
        step = program.steps[index]
        step.target.width, step.target.height = -(-width // step.shrink), -(-height // step.shrink)
        step.next_row, step.end_row = max(top - step.margin, 0), min(bottom + step.margin, step.target.height)


@unit
def run_step(program: Program, index: int, top: int, bottom: int) -> None:
    step = program.steps[index]
    if step.kind == Kind.CONVOLVE:
        convolve(step.target, step.source, step.second, step.layer, top, bottom)
    elif step.kind == Kind.MAGNITUDE:
        take_magnitudes(step.target, step.source, top, bottom)
    elif step.kind == Kind.MULTIPLY:
        multiply_limited(step.target, step.source, step.second, FRACTION_BITS, top, bottom)
    elif step.kind == Kind.POOL:
        pool_units(step.target, step.source)
    elif step.kind == Kind.GATE:
        gate_units(step.target, step.source, step.second, top, bottom)
    elif step.kind == Kind.ATTEND:
        attend_references(step.target, step.source, step.second, program.sight)


@inline
def _is_finished(step: Step) -> bool:
    return step.next_row >= step.end_row


@unit
def run_program(program: Program) -> None:
    """The steps take turns, a band of rows each, so that what one writes is in the cache for the next."""
    steps, first = program.steps, 0  # the first that has not finished
    while first < program.count:
        for index in range(first, program.count):
            step = steps[index]
            bottom = step.end_row if step.whole else min(step.next_row + _BAND, step.end_row)
            if index > first:
                bottom = min(bottom, steps[index - 1].next_row - step.lag)
            if bottom > step.next_row:
                run_step(program, index, step.next_row, bottom)
                step.next_row = bottom
            if index == first and _is_finished(step):
                first += 1
