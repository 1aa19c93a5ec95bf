"""Finding cuts."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, pairwise

from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.tuning import TUNING
from segcodec.codec.scheduler import Scheduler, spread
from segcodec.kernels.motion_field import Field
from segcodec.kernels.native.functions import unit
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import load_rows, madd, pair, total

_MOST_AT_ONCE = 8


@unit
def _share_left(field: Field, half: Plane, depth: int) -> float:
    unexplained = whole = 0
    for cell in range(field.rows * field.across):
        block = load_rows(
            sample_at(half, 8 * (cell % field.across), 8 * (cell // field.across)), 2 * half.stride, 8, 4
        )
        mean = total(madd(block, pair(1, 1))) >> 5
        detail = 2 * total(madd(abs(block - mean), pair(1, 1))) + (64 << depth - 8)
        unexplained, whole = unexplained + min(field.errors[cell], detail), whole + detail
    return unexplained / whole


def _unexplained_share(source: Source, previous: Source) -> float:
    """From 0 to 1: how much of a frame's detail the frame before it fails to predict."""
    return _share_left(source.coarse_motion(previous), source.pyramid[0], source.depth)


def _with_shares(sources: Iterator[Source], scheduler: Scheduler) -> Iterator[tuple[Source, float]]:
    """Each with that of the frame after it. So many are measured at once as there are threads."""
    batch = list(islice(sources, 1))
    while len(batch := [*batch[-1:], *islice(sources, min(scheduler.threads, _MOST_AT_ONCE))]) > 1:
        shares = scheduler.call(
            partial(spread, lambda two: _unexplained_share(*two[::-1]), [*pairwise(batch)])
        )
        yield from zip(batch, shares, strict=False)
    yield from zip(batch, [1.0], strict=False)


def mark_cuts(sources: Iterable[Source], scheduler: Scheduler) -> Iterator[Source]:
    """Sets `is_cut` where prediction fails once. Flashes and turmoil, where it fails again, are no cuts."""
    before, own = 1.0, 0.0
    for source, after in _with_shares(iter(sources), scheduler):
        source.is_cut = own > TUNING.cut_share and own > TUNING.cut_jump * max(before, after)
        before, own = own, after
        yield source
