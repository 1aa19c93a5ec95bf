"""The Wiener filter's kernels against plain statements of them, the search, and both filters' syntax."""

import numpy as np
import pytest
from clips import real_clip
from filter_frames import apply_filters, coded_frame, plane_of, planes_of, samples_of, window_on

from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.filters.alf import coarse_covariances, new_stage, unit_errors
from segcodec.codec.encoder.filters.chain import FilterSearch
from segcodec.codec.encoder.filters.options import choose_units, new_goal
from segcodec.codec.encoder.filters.wiener import error_change
from segcodec.codec.format.adjustments import GAIN, TAP_GROUPS, Adjustment, component_of
from segcodec.codec.format.filters import Choice, LoopFilters
from segcodec.codec.format.pictures import import_frame
from segcodec.codec.format.state import Mode
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.filters.alf import View, Wiener, filter_view, trained_wiener
from segcodec.codec.recon.filters.classes import TABLES
from segcodec.codec.syntax.coder import finish_writing, new_reader, new_writer
from segcodec.codec.syntax.filters import code_filters
from segcodec.codec.video import VideoFormat
from segcodec.kernels import texture
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.wiener import SLOTS, tile_features
from segcodec.kernels.window import HALO, WINDOW_AREA, WINDOW_CORNER, Place, load_shrunk_window, load_window

KINDS = pytest.mark.parametrize("kind", ["natural", "extreme"])
FORMATS = [
    VideoFormat(136, 72),
    VideoFormat(72, 136, "422", 10),
    VideoFormat(100, 70, "444", 12),
    VideoFormat(72, 40, "400"),
]
MODES = (Mode.INTRA, Mode.VECTOR, Mode.MERGE)


def moved(samples, y, x):
    """Each sample's neighbour, with the borders repeated."""
    return np.pad(samples, 16, "edge")[16 + y :, 16 + x :][: len(samples), : samples.shape[1]]


def plain_features(planes, component, steps):
    features = []
    for samples, (taps, narrowing) in zip(planes, TAP_GROUPS[component], strict=True):
        limit = 4 * steps.astype(int).repeat(2) >> narrowing
        for y, x in taps:
            gaps = [moved(samples, sign * y, sign * x) - samples for sign in (1, -1)]
            features.append(np.clip(gaps, -limit, limit).sum(axis=0))
    return np.stack(features, axis=-1)


@KINDS
@pytest.mark.parametrize("component", TAP_GROUPS)
def test_tile_features_and_filter(kind, component):
    random, plane = np.random.default_rng(0), int(component == "chroma")
    *planes, wanted = (samples_of(kind, (12, 32), 12, seed).astype(np.int16) for seed in range(4))
    planes = planes if plane else planes[:1] * 3
    steps = np.array([0, 4095, *random.integers(4096, size=14)], np.int16)
    expected, taps = plain_features(planes, component, steps), trained_wiener(Tables())[plane].taps
    view, count = View(), expected.shape[-1]
    view.windows, view.place = [window_on(each)[:WINDOW_AREA] for each in planes], Place(width=32, height=12)
    for y in range(0, 12, 2):
        features = np.empty((2, 32, SLOTS), np.int16)
        tile_features(features, view.windows[0][WINDOW_CORNER + y * STRIDE :], taps, steps, wanted[y:], 32)
        np.testing.assert_array_equal(features[..., :count], expected[y : y + 2])
        np.testing.assert_array_equal(features[..., -1], (wanted - planes[0])[y : y + 2])

    # Each cell of a row takes its own filter, as the adjustment of its coarse class.
    filters, target = random.integers(-200, 200, (16, SLOTS), np.int16), np.zeros((12, 32), np.int16)
    view.cells.steps[:, :16], view.classes.rows[TABLES, :, :16] = steps, range(16)
    filter_view(
        target, 32, view, Wiener(plane=plane, taps=taps, fixed=np.zeros(SLOTS, np.int16)), filters, 12
    )
    sums = (expected * filters[:, :count].repeat(2, axis=0)).sum(axis=-1)
    np.testing.assert_array_equal(target, np.clip(planes[0] + ((sums + 512) >> 10), 0, 4095))


def assert_window(room, samples, place):
    rows = room[WINDOW_CORNER - HALO * STRIDE - HALO :][: (place.height + 2 * HALO) * STRIDE].reshape(
        -1, STRIDE
    )
    expected = np.pad(samples, HALO, "edge")[place.y :, place.x :][: len(rows), : place.width + 2 * HALO]
    np.testing.assert_array_equal(rows[:, : place.width + 2 * HALO], expected)


@KINDS
@pytest.mark.parametrize(("tall", "wide"), [(2, 2), (1, 2), (1, 1)])
def test_windows_repeat_a_planes_edges(kind, tall, wide):
    samples, room = samples_of(kind, (136, 136), 12), np.zeros(WINDOW_AREA, np.int16)
    means = np.floor(samples.reshape(136 // tall, tall, -1, wide).mean(axis=(1, 3)) + 0.5)
    large, small, pitch, rise = plane_of(samples), plane_of(means), 64 // wide, 64 // tall
    for y, x in np.ndindex(3, 3):
        place = Place(x=x * pitch, y=y * rise, pitch=pitch)
        place.width, place.height = min(small.width - place.x, pitch), min(small.height - place.y, rise)
        load_window(room[WINDOW_CORNER:], small, small, place, HALO, x > 0)
        assert_window(room, means, place)
        shrunk = np.zeros_like(room)
        load_shrunk_window(shrunk[WINDOW_CORNER:], large, small, place, HALO)
        assert_window(shrunk, means, place)


def assert_window_sums(measures, expected, side):
    """For the 64x64 block at (16, 16)."""
    rows = measures.reshape(-1, texture.MEASURES, texture.MEASURE_STRIDE)
    for index, values in enumerate(expected):
        windows = np.lib.stride_tricks.sliding_window_view(values[17 - side :, 17 - side :], (2 * side,) * 2)
        np.testing.assert_array_equal(rows[:32, index, :32], windows[:64:2, :64:2].sum(axis=(2, 3)))


@KINDS
def test_texture_measures(kind):
    own, guide = samples_of(kind, (96, 96), 12), samples_of(kind, (96, 96), 12, 1)
    measures = np.zeros(texture.MEASURE_AREA, np.int32)
    block, directions = window_on(own, 16, 16)[WINDOW_CORNER:], [(0, 1), (1, 0), (1, 1), (1, -1)]

    texture.measure_curvature(measures, block, 64, 64)
    curvatures = [abs(moved(own, y, x) + moved(own, -y, -x) - 2 * own) for y, x in directions]
    assert_window_sums(measures, curvatures, texture.NEAR)

    slopes, leads = (
        np.array([moved(each, y, x) - moved(each, -y, -x) for y, x in directions]) for each in (own, guide)
    )
    texture.measure_slopes(measures, block, 64, 64)
    assert_window_sums(measures, abs(slopes), texture.FAR)

    texture.measure_likeness(measures, block, window_on(guide, 16, 16)[WINDOW_CORNER:], 64, 64, 12)
    slopes, leads = np.clip([slopes[:2] >> 2, leads[:2] >> 2], -texture.MAX_SLOPE, texture.MAX_SLOPE)
    assert_window_sums(measures, np.sum([slopes * leads, leads**2, slopes**2], axis=1), texture.FAR)


def test_a_mirrored_picture_is_filtered_alike():
    video = VideoFormat(64, 64, "400")
    state = coded_frame(real_clip(1, video)[1][0], video)
    luma = state.picture.planes[0].origin
    coded, results = luma.copy(), []
    for mirror in (np.asarray, np.transpose, np.fliplr):
        luma[:] = mirror(coded)
        apply_filters(state, LoopFilters(alf=[Choice((Adjustment(Tables(), "luma", 0),), b"\1")]))
        results.append(mirror(luma).copy())
    assert np.mean(results[0] != coded) > 0.5
    # Cells that no mirroring changes may be classed either way.
    assert all(abs(each - results[0]).mean() < 0.3 * abs(coded - results[0]).mean() for each in results)


@pytest.mark.parametrize("plane", [0, 1])
def test_covariances_predict_the_filtered_error(plane):
    video, random = FORMATS[0], np.random.default_rng(0)
    frame = real_clip(1, video)[1][0]
    state, source = coded_frame(frame, video, modes=MODES), import_frame(frame, video).planes[plane]
    weights = random.random((9, 17), np.float32)
    stage, target = new_stage(state, Tables(), plane, new_goal(source, weights)), state.picture.planes[plane]
    covariances = coarse_covariances(stage, 1)
    levels = np.pad(random.integers(-4, 5, (12, GAIN + 1), np.int8), ((0, 0), (0, 1)))
    option, filters = Adjustment(Tables(), component_of(plane), 5, 3, 3, levels.tobytes()), LoopFilters()
    before, after = unit_errors(stage, [option])
    filters.alf[plane] = Choice((option,), b"\1" * 6)
    apply_filters(state, filters)
    squares = (target.origin - source.origin.astype(float)) ** 2
    assert after.sum() == pytest.approx((squares * np.kron(weights, np.ones((8 >> plane,) * 2))).sum())
    predicted = error_change(covariances, option.rows)
    assert after.sum() - before.sum() == pytest.approx(predicted, rel=0.05)


def test_units_take_only_options_that_pay():
    errors = np.array([[50, 50, 50, 50], [10, 10, 90, 90], [90, 90, 10, 90], [49, 49, 49, 49]], float)
    assert choose_units(["a", "b", "c"], [5, 5, 5], errors, (2, 2)) == Choice(("a", "b"), b"\1\1\2\0")
    assert choose_units(["a", "b", "c"], [500, 500, 5], errors, (2, 2)) == Choice()


def prepared(coder):
    coder.model.state.counters[:] = 1 << 14
    return coder


def search(video, weight, inherited=(), effort=1, **options):
    """Checks that a decoder gets the encoder's picture; returns the filters, their bytes and both errors."""
    frame = real_clip(1, video)[1][0]
    state, decoded = (coded_frame(frame, video, modes=MODES, **options) for _ in range(2))
    source = import_frame(frame, video)

    def error():
        return sum(np.std(each - source.planes[i].origin) for i, each in enumerate(planes_of(state)))

    before, weights = error(), np.full((3, state.height // 8, state.width // 8), weight, np.float32)
    filters, writer = (
        FilterSearch(state, Tables(), source, weights, Effort(filter_effort=effort)).run(list(inherited)),
        prepared(new_writer(9999)),
    )
    assert code_filters(writer, state, Tables(), filters, list(inherited)) == filters
    payload = finish_writing(writer)
    assert code_filters(prepared(new_reader(payload)), decoded, Tables(), None, list(inherited)) == filters
    apply_filters(decoded, filters, rows_at_once=1)
    for ours, theirs in zip(planes_of(state), planes_of(decoded), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    return filters, len(payload), before, error()


@pytest.mark.parametrize("video", FORMATS, ids=lambda video: video.pix_fmt)
@pytest.mark.parametrize("effort", range(2))
def test_the_decoder_gets_the_encoders_better_picture(video, effort):
    _, _, before, after = search(video, 0.02, effort=effort)
    assert after < 0.97 * before


def test_coded_filters_are_inherited_for_a_few_bits():
    first, first_size, _, _ = search(FORMATS[0], 0.02, effort=0)
    idle, idle_size, _, _ = search(FORMATS[0], 1e-9, [first])
    third, third_size, _, _ = search(FORMATS[0], 0.02, [idle], effort=0)
    assert not idle.any_on
    assert idle_size <= 1
    assert any(option.levels and option in third.alf[0].options for option in first.alf[0].options)
    assert third_size < first_size / 2


def test_disabled_tools_stay_off():
    assert not any(choice.options for choice in search(FORMATS[0], 0.02, tools=Tool.ALF)[0].cdef)
    assert not any(choice.options for choice in search(FORMATS[0], 0.02, tools=Tool.CDEF)[0].alf)


@pytest.mark.parametrize("video", [*FORMATS, VideoFormat(2, 2)], ids=lambda video: video.pix_fmt)
@pytest.mark.parametrize("qp", [0, 63])
def test_any_bytes_give_safe_filters(video, qp):
    random, inherited = np.random.default_rng(qp), []
    state = coded_frame(real_clip(1, video)[1][0], video, qp, MODES)
    for payload in [b"", b"\xff" * 4000, *(b"\xf0" + random.bytes(300) for _ in range(20))]:
        filters = code_filters(prepared(new_reader(payload)), state, Tables(), None, inherited)
        apply_filters(state, filters)
        assert all(each.min() >= 0 and each.max() < 1 << state.depth for each in planes_of(state))
        inherited = [filters]
