"""CDEF's kernels against plain statements of them, and its use in the loop and on the source."""

import numpy as np
import pytest
from clips import real_clip
from filter_frames import apply_filters, coded_frame, plane_of, planes_of, samples_of, window_on

from segcodec.codec.encoder.lookahead.prefilter import prefiltered
from segcodec.codec.format.filters import Choice, LoopFilters
from segcodec.codec.format.pictures import import_frame
from segcodec.codec.format.state import Mode
from segcodec.codec.video import VideoFormat
from segcodec.kernels.cdef import LINE_OF, TAPS, Strength, analyse_directions, filter_cell
from segcodec.kernels.native.memory import columns
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.window import WINDOW_CORNER


def plain_direction(cell):
    errors = []
    for lines in LINE_OF:
        means = np.bincount(lines, cell.ravel()) / np.bincount(lines)
        errors.append(round(840 * ((cell.ravel() - means[lines]) ** 2).sum()))
    best = np.argmin(errors)
    return best, (errors[best ^ 4] - errors[best]) >> 10


@pytest.mark.parametrize("kind", ["natural", "extreme"])
@pytest.mark.parametrize("depth", [10, 12])
def test_directions_minimise_the_error_about_line_means(kind, depth):
    samples = samples_of(kind, (24, 152), depth)
    samples[:8, :8], samples[:8, 8:16] = 0, (1 << depth) - 1
    angles, variances = analyse_directions(plane_of(samples), depth)
    for row, column in np.ndindex(3, 19):
        cell = samples[row * 8 : row * 8 + 8, column * 8 : column * 8 + 8] >> (depth - 8)
        assert (angles[row, column], variances[row, column]) == plain_direction(cell)


@pytest.mark.parametrize("direction", range(8))
def test_taps_lie_along_the_direction_found(direction):
    y, x = np.indices((8, 8))
    down, right = TAPS[direction][1]
    stripes = 512 + 400 * np.sin((x * down - y * right) / 2)
    assert analyse_directions(plane_of(stripes), 10)[0][0, 0] == direction


def plain_filter(samples, direction, primary, secondary, reach):
    pull, seen = 0, [samples]
    for turn, strength, weights in ((0, primary, (4, 2)), (2, secondary, (2, 1)), (-2, secondary, (2, 1))):
        damping = max(reach.bit_length() - strength.bit_length(), 0)
        for tap, weight in zip(TAPS[(direction + turn) % 8], weights, strict=True):
            for neighbour in (np.roll(samples, sign * tap, (0, 1)) for sign in (1, -1) if strength):
                gap = abs(neighbour - samples)
                pull += weight * np.sign(neighbour - samples) * np.clip(strength - (gap >> damping), 0, gap)
                seen.append(neighbour)
    return np.clip(samples + np.sign(pull) * ((abs(pull) + 8) >> 4), np.min(seen, 0), np.max(seen, 0))


@pytest.mark.parametrize("kind", ["natural", "extreme"])
@pytest.mark.parametrize(("width", "height"), [(8, 8), (4, 8), (4, 4)])
@pytest.mark.parametrize(
    "strengths", [(0, 0, 1), (60, 0, 300), (0, 25, 900), (90, 33, 20), (1023, 1023, 4095)]
)
def test_cell_filter(kind, width, height, strengths):
    samples = samples_of(kind, (16, 16), 12).astype(np.int16)
    strength = Strength(**dict(zip(("primary", "secondary", "reach"), strengths, strict=True)))
    inside = np.s_[4 : 4 + height, 4 : 4 + width]
    for direction in range(8):
        filtered, expected = samples.copy(), samples.copy()
        filter_cell(
            filtered[inside],
            16,
            window_on(samples)[WINDOW_CORNER + 4 * STRIDE + 4 :],
            width,
            height,
            direction,
            strength,
        )
        expected[inside] = plain_filter(samples.astype(int), direction, *strengths)[inside]
        np.testing.assert_array_equal(filtered, expected)


@pytest.mark.parametrize("chroma", ["420", "422", "444"])
def test_skipped_blocks_and_units_that_are_off_stay(chroma):
    video = VideoFormat(128, 64, chroma)
    state = coded_frame(real_clip(1, video)[1][0], video, modes=(Mode.INTRA, Mode.MERGE))
    before = planes_of(state)
    apply_filters(state, LoopFilters(cdef=[Choice((6,), b"\1\0")] * 2))
    allowed = columns(state.blocks)["mode"][state.luma_cells[::2, ::2]] == Mode.INTRA
    allowed[:, 8:] = False
    for old, new in zip(before, planes_of(state), strict=True):
        changed = (old != new).reshape(8, len(old) // 8, 16, -1).any(axis=(1, 3))
        assert changed.any()
        assert not changed[~allowed].any()


def test_prefilter_takes_out_noise():
    video = VideoFormat(96, 64)
    clean = real_clip(1, video)[1][0]
    random = np.random.default_rng(0)
    noisy = tuple(np.clip(each + random.normal(0, 4, each.shape), 0, 255).astype(np.uint8) for each in clean)

    def errors(setting):
        picture, wanted = import_frame(*prefiltered(noisy, video, setting)), import_frame(clean, video)
        return np.array([np.std(picture.planes[i].origin - wanted.planes[i].origin) for i in range(3)])

    assert (errors(8) < errors(2)).all()
    assert (errors(2) < errors("off")).all()
