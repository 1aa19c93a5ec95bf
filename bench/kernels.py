"""The speed of the main kernels on this CPU: python -m segcodec.bench.kernels."""

import time

import click
import numpy as np

from segcodec.bench.kernel_loops import DEPTH, Kernel, Operands, repeat_kernel
from segcodec.codec.compiling import announcing_compiles
from segcodec.kernels.native.fingerprint import target_cpu
from segcodec.kernels.plane import BLOCK_AREA, MAX_BLOCK, extend_borders, new_plane

SIDES = (4, 8, 16, 32, 64)
_FEWER_SIDES = {
    Kernel.OPTICAL_FLOW: (8, 16),
    Kernel.AFFINE_OFFSETS: (8,),
    Kernel.DEBLOCK: (8,),  # four lines of 16 samples
}
RUNS = 5


def _operands() -> Operands:
    random, plane = np.random.default_rng(0), new_plane(2 * MAX_BLOCK, 2 * MAX_BLOCK)
    plane.origin[:] = random.integers(1 << DEPTH, size=(plane.height, plane.width))
    extend_borders(plane)
    first, second = random.integers(1 << DEPTH, size=(2, BLOCK_AREA))
    return Operands(plane=plane, first=first, second=second)


def nanoseconds(kernel: Kernel, side: int, seconds: float) -> float:
    """For one call, in the fastest of several runs that each take at least `seconds`."""
    operands, calls = _operands(), 256

    def run() -> float:
        start = time.perf_counter()
        repeat_kernel(kernel, operands, side, calls)
        return time.perf_counter() - start

    run()  # links the code
    while run() < seconds and calls < 1 << 24:  # the empty loop may have been optimised away
        calls *= 2
    return 1e9 * min(run() for _ in range(RUNS)) / calls


@click.command()
@click.option("--milliseconds", type=click.FloatRange(0), default=4.0, help="The least length of a run.")
def main(milliseconds: float) -> None:
    """Print each kernel's nanoseconds a call and, in brackets, its samples a nanosecond."""
    seconds = milliseconds / 1000
    with announcing_compiles():
        overhead = nanoseconds(Kernel.NOTHING, SIDES[0], seconds)
    click.echo(f"ns a call (samples a ns), at {DEPTH} bits, compiled for {target_cpu()[0]}")
    click.echo(" " * 19 + "".join(f"{side}x{side}".rjust(16) for side in SIDES))
    for kernel in list(Kernel)[1:]:
        row = kernel.name.lower().replace("_", " ").ljust(19)
        for side in SIDES:
            cell = ""
            if side in _FEWER_SIDES.get(kernel, SIDES):
                taken = max(nanoseconds(kernel, side, seconds) - overhead, 0.1)
                cell = f"{taken:.1f} ({side * side / taken:.1f})"
            row += cell.rjust(16)
        click.echo(row.rstrip())


if __name__ == "__main__":
    main()
