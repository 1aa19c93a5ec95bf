"""Motion fields between source pictures, and the temporal filter."""

from itertools import product

import numpy as np
import pytest
from blocks import assert_block, each_depth, each_kind, random_samples, rms, scratch_block, shifted_texture
from filter_frames import plane_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter, shift

from segcodec.codec import VideoFormat
from segcodec.codec.encoder.lookahead.sources import Recent, Source
from segcodec.kernels.motion_field import Field, displaced_tile, halve
from segcodec.kernels.plane import new_plane
from segcodec.kernels.temporal import Blend, Neighbour, filter_temporally


@each_kind
@pytest.mark.parametrize(("width", "height"), [(2, 2), (8, 8), (37, 5), (72, 16)])
def test_halving(width, height, kind):
    samples, out = random_samples(kind, (height, width), 12), new_plane(-(-width // 2), -(-height // 2))
    halve(out, plane_of(samples))
    squares = np.pad(samples, ((0, height % 2), (0, width % 2)), "edge").reshape(out.height, 2, out.width, 2)
    assert_array_equal(out.origin, np.floor(squares.mean(axis=(1, 3)) + 0.5))


def moved(samples, x, y, width, height):
    """A block at a whole position of the plane extended for ever."""
    return samples.take(y + np.arange(height), 0, mode="clip").take(x + np.arange(width), 1, mode="clip")


@each_depth
@pytest.mark.parametrize("rough", [False, True])
def test_tiles_may_lie_anywhere(rough, depth):
    samples, out = random_samples("extreme", (24, 40), depth), scratch_block()
    plane, places = plane_of(samples), (-1000, -81, -66, -5, 0, 22, 38, 49, 1000)
    for x, y, fraction in product(places, places, (0, 13)):
        expected, near = scratch_block(), plane_of(moved(samples, x - 8, y - 8, 80, 80))
        displaced_tile(out, plane, 32 * x + fraction, 32 * y + fraction, 64, 64, depth, rough)
        displaced_tile(expected, near, 256 + fraction, 256 + fraction, 64, 64, depth, rough)
        assert_array_equal(out, expected)
        if not fraction:
            assert_block(out, moved(samples, x, y, 64, 64))


def source_of(index, samples, depth):
    video = VideoFormat(*samples.shape[::-1], "400", depth)
    return Source(index, (samples.round().clip(0, (1 << depth) - 1),), video, Recent())


@each_depth
@pytest.mark.parametrize(("right", "down"), [(0, 0), (0.25, -0.5), (-3.375, 1.625), (21, -13)])
def test_motion_fields_find_a_known_shift(right, down, depth):
    noise = np.random.default_rng(0).normal(size=(192, 256))
    scene = (0.5 + gaussian_filter(noise, 1.5) / 4 + gaussian_filter(noise, 5)).clip(0, 0.99) * 2**depth
    source = source_of(1, shift(scene, (-down, -right), order=5, mode="nearest"), depth)
    reference = source_of(0, scene, depth)
    for field, step in ((source.motion(reference), 1 / 4), (source.fine_motion(reference), 1 / 8)):
        margin = 32 // field.size
        errors = abs(field.vectors[margin:-margin, margin:-margin] / 16 - [right, down]).max(axis=2)
        assert np.mean(errors <= step) > 0.9


def test_far_motion_is_followed_through_a_frame_between():
    scene = (0.5 + gaussian_filter(np.random.default_rng(0).normal(size=(64, 400)), 1.2)).clip(0, 0.99) * 256

    def found(follows):
        frames = [source_of(time, scene[:, 6 * time :][:, :250], 8) for time in range(17)]

        def motion(own, other):
            middle = (own + other) // 2
            if follows and abs(own - other) > 1:
                motion(middle, own), motion(middle, other)
                return frames[own].motion(frames[other], frames[middle])
            return frames[own].motion(frames[other])

        return (motion(16, 0).vectors[:, :8] == (16 * 96, 0)).all(axis=2).mean()

    assert found(True) > 0.9 and found(False) < 0.1


def test_a_fields_errors_are_the_sad_at_its_vectors():
    samples, others = random_samples("extreme", (2, 32, 48), 12)
    reference, tile = source_of(0, others, 12), scratch_block()
    field = source_of(1, samples, 12).motion(reference)
    for row, column in np.ndindex(field.errors.shape):
        x, y = 32 * 16 * np.array([column, row]) + 2 * field.vectors[row, column]
        displaced_tile(tile, reference.plane(0), x, y, 16, 16, 12, True)
        assert (
            field.errors[row, column]
            == abs(tile[:16, :16] - moved(samples, 16 * column, 16 * row, 16, 16)).sum()
        )


def filtered(samples, others, vectors, strengths, blend):
    """`vectors` are [neighbour][row][column][axis], in 1/16 luma sample."""
    out, neighbours = new_plane(*samples.shape[::-1]), Neighbour(len(others))
    for number, (other, each) in enumerate(zip(others, vectors.astype(np.int16), strict=True)):
        field = Field(vectors=each, size=8, rows=each.shape[0], across=each.shape[1])
        neighbours[number] = Neighbour(plane=plane_of(other), field=field, strength=strengths[number])
    filter_temporally(out, plane_of(samples), neighbours, len(others), blend)
    return out.origin


@each_depth
@each_kind
@pytest.mark.parametrize(("shift_x", "shift_y"), [(0, 0), (1, 0), (1, 1)])
def test_the_temporal_filter_is_a_weighted_mean(shift_x, shift_y, kind, depth):
    width, height, strengths = 8 >> shift_x, 8 >> shift_y, np.array([1.0, 0.4])
    samples, *others = random_samples(kind, (3, 3 * height, 5 * width), depth)
    steps = np.random.default_rng(0).integers(-9, 10, (2, 3, 5, 2))
    blend = Blend(shift_x=shift_x, shift_y=shift_y, depth=depth, tolerance=4.0**depth / 4, block_share=0.6)
    blend.emphasis = emphasis = np.array([[1, 2, 0.5], [4, 1, 0.25]], np.float32)
    out = filtered(samples, others, 16 * steps << [shift_x, shift_y], strengths, blend)
    for row, column in np.ndindex(3, 5):
        corner = np.array([column * width, row * height])
        own = moved(samples, *corner, width, height).astype(float)
        gaps = [moved(others[n], *corner + steps[n, row, column], width, height) - own for n in range(2)]
        errors = 0.6 * np.square(gaps).mean(axis=(1, 2), keepdims=True) + 0.4 * np.square(gaps)
        errors *= emphasis[row // 2, column // 2]
        weights = strengths[:, None, None] / (1 + errors / blend.tolerance) ** 2
        expected = own + (weights * gaps).sum(axis=0) / (1 + weights.sum(axis=0))
        assert_allclose(moved(out, *corner, width, height), expected, 0, 0.51)


def test_the_temporal_filter_removes_noise_along_fractional_motion():
    random, shifts = np.random.default_rng(0), np.array([(0, 0), (0.5, -0.25), (-1.25, 0.75), (0.75, 1.5)])
    samples, *others = (shifted_texture(48, 48, *-each) + random.normal(0, 8, (48, 48)) for each in shifts)
    vectors = np.tile(16 * shifts[1:, None, None], (1, 6, 6, 1))
    blend = Blend(depth=10, tolerance=1e4, block_share=0.5, emphasis=np.ones(9, np.float32))
    out = filtered(samples, others, vectors, [1.0] * 3, blend)
    assert rms((out - shifted_texture(48, 48))[8:-8, 8:-8]) < 0.6 * 8
