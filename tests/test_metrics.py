import json
import math
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from click.testing import CliRunner
from clips import real_clip, write_clip
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

from segcodec.bench import metrics
from segcodec.bench.clips import Source, write_video
from segcodec.bench.colours import as_reference
from segcodec.cli.compare import compare
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.pixels import to_picture

STANDARD_SCORES = [score for name in metrics.STANDARD for score in metrics.METRICS[name]]


@pytest.fixture(scope="module")
def footage():
    return real_clip(3, VideoFormat(192, 176), "bigbuckbunny")


def at_depth(footage, depth):
    format = replace(footage[0], depth=depth)
    return format, [tuple(p.astype(format.dtype) << depth - 8 for p in frame) for frame in footage[1]]


def noisy(format, frames, sigma):
    rng = np.random.default_rng(1)
    sigma *= 2 ** (format.depth - 8)
    return [
        tuple((p + rng.normal(0, sigma, p.shape)).clip(0, 2**format.depth - 1).astype(p.dtype) for p in frame)
        for frame in frames
    ]


def flat(format, count, value=100):
    return [tuple(np.full(shape, value, format.dtype) for shape in format.plane_shapes)] * count


def scores(format, first, second, names=metrics.STANDARD):
    return metrics.measure(format, zip(first, second, strict=True), names)


def ffmpeg_scores(name, format, first, second):
    graph = av.filter.Graph()
    size = {"width": format.width, "height": format.height}
    inputs = [graph.add_buffer(**size, format=format.pix_fmt, time_base=1 / format.fps) for _ in range(2)]
    scorer = graph.add(name)
    for index, buffer in enumerate(inputs):
        buffer.link_to(scorer, 0, index)
    scorer.link_to(graph.add("buffersink"))
    graph.configure()
    for buffer, frames in zip(inputs, (first, second), strict=True):
        for index, frame in enumerate(frames):
            picture = to_picture(frame, format)
            picture.pts = index
            buffer.push(picture)
        buffer.push(None)
    return [dict(graph.pull().metadata) for _ in first]


@pytest.mark.parametrize("depth", [8, 10])
def test_psnr_equals_ffmpegs(footage, depth):
    format, frames = at_depth(footage, depth)
    copies = noisy(format, frames, 3)
    ours = scores(format, frames, copies, ["psnr"])
    for row, theirs in zip(ours.per_frame, ffmpeg_scores("psnr", format, copies, frames), strict=True):
        y, u, v = (float(theirs[f"lavfi.psnr.psnr.{plane}"]) for plane in "yuv")
        assert list(row.values()) == pytest.approx([y, u, v, (6 * y + u + v) / 8], abs=1e-4)
    assert ours.means["psnr_y"] == pytest.approx(np.mean([row["psnr_y"] for row in ours.per_frame]))


@pytest.mark.parametrize("depth", [8, 10])
def test_ssim_is_wangs_formula_and_near_ffmpegs(footage, depth):
    format, frames = at_depth(footage, depth)
    copies = noisy(format, frames, 2)
    ours = scores(format, frames, copies, ["ssim"]).per_frame[0]["ssim"]

    def mean(plane):
        return gaussian_filter(plane, 1.5, radius=5)[5:-5, 5:-5]

    a, b = frames[0][0].astype(float), copies[0][0].astype(float)
    c1, c2 = ((k * (2**depth - 1)) ** 2 for k in (0.01, 0.03))
    product, squares = mean(a) * mean(b), mean(a) ** 2 + mean(b) ** 2
    structure = (2 * (mean(a * b) - product) + c2) / (mean(a * a + b * b) - squares + c2)
    assert ours == pytest.approx(((2 * product + c1) / (squares + c1) * structure).mean(), abs=1e-6)
    # FFmpeg's window is a flat 8x8.
    assert ours == pytest.approx(
        float(ffmpeg_scores("ssim", format, copies, frames)[0]["lavfi.ssim.Y"]), abs=0.01
    )


@pytest.mark.parametrize(
    ("width", "height", "window"), [(170, 140, 11), (11, 12, 11), (30, 10, 9), (4, 6, 3), (1, 2, 1)]
)
def test_ssim_equals_scikit_images(width, height, window):
    format, frames = real_clip(1, VideoFormat(width, height, "400"))
    copies = noisy(format, frames, 5)
    options = {"win_size": window, "gaussian_weights": True, "use_sample_covariance": False}
    theirs = structural_similarity(frames[0][0], copies[0][0], data_range=255, **options)
    assert scores(format, frames, copies, ["ssim"]).means["ssim"] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize(
    ("width", "height", "depth", "window"),
    [(192, 176, 8, 11), (177, 163, 10, 11), (99, 70, 12, 5), (33, 41, 8, 3)],
)
def test_ms_ssim_equals_pytorch_msssims(width, height, depth, window):
    library, torch = map(pytest.importorskip, ("pytorch_msssim", "torch"))
    format, frames = real_clip(1, VideoFormat(width, height, "400", depth), "bigbuckbunny")
    inverted = [(2**depth - 1 - frames[0][0],)]
    for copies in (noisy(format, frames, 1), noisy(format, frames, 20), flat(format, 1), inverted):
        pair = (torch.from_numpy(clip[0][0].astype(np.float32))[None, None] for clip in (frames, copies))
        theirs = float(library.ms_ssim(*pair, 2**depth - 1, win_size=window))
        assert scores(format, frames, copies, ["ms-ssim"]).means["ms_ssim"] == pytest.approx(theirs, abs=2e-5)


def test_every_score_falls_with_noise_and_ignores_depth(footage):
    means = {}
    for depth, sigma in [(8, 4), (8, 12), (9, 12), (12, 12)]:
        format, frames = at_depth(footage, depth)
        means[depth, sigma] = scores(format, frames, noisy(format, frames, sigma)).means
    assert all(means[8, 4][name] > means[8, 12][name] for name in STANDARD_SCORES)
    assert means[9, 12] == pytest.approx(means[8, 12], rel=0.01)
    assert means[12, 12] == pytest.approx(means[8, 12], rel=0.01)


def test_vmaf_knows_which_clip_is_the_reference(footage):
    format, frames = footage
    blurred = [tuple(gaussian_filter(plane, 2) for plane in frame) for frame in frames]
    lost = scores(format, frames, blurred, ["vmaf"]).means["vmaf"]
    sharpened = scores(format, blurred, frames, ["vmaf"]).means["vmaf"]
    assert lost < 80 < sharpened


def test_more_contrast_raises_vmaf_but_not_vmaf_neg(footage):
    format, frames = footage
    harder = [((1.2 * y - 0.2 * y.mean()).clip(0, 255).astype(np.uint8), u, v) for y, u, v in frames]
    same, enhanced = (scores(format, frames, other, ["vmaf", "vmaf-neg"]).means for other in (frames, harder))
    assert enhanced["vmaf_neg"] < same["vmaf_neg"] == pytest.approx(same["vmaf"], abs=0.01)
    assert enhanced["vmaf"] > same["vmaf"]
    assert scores(format, frames, harder, ["vmaf"]).means["vmaf"] == enhanced["vmaf"]


def test_temporal_psnr_tells_flicker_from_a_steady_error():
    format = VideoFormat(8, 8)
    steady = scores(format, flat(format, 4), flat(format, 4, 102)).means
    flicker = scores(format, flat(format, 4), (flat(format, 1, 102) + flat(format, 1, 98)) * 2).means
    assert steady["psnr_y"] == flicker["psnr_y"]
    assert steady["temporal_psnr"] == 100
    assert flicker["temporal_psnr"] == pytest.approx(20 * math.log10(255 / 4))


@pytest.mark.parametrize(
    ("format", "absent"),
    [
        (VideoFormat(1, 1), {"ms_ssim", "vmaf", "vmaf_neg"}),
        (VideoFormat(16, 16, "444", 12), {"ms_ssim", "vmaf", "vmaf_neg"}),
        (VideoFormat(200, 2, "422", 10), {"ms_ssim", "vmaf", "vmaf_neg"}),
        (VideoFormat(36, 36), {"vmaf", "vmaf_neg"}),
        (VideoFormat(66, 48), {"vmaf", "vmaf_neg"}),
        (VideoFormat(37, 39, "400", 11), {"psnr_u", "psnr_v"}),
        (VideoFormat(161, 160, "422"), set()),
    ],
    ids=lambda value: metrics.layout(value) if isinstance(value, VideoFormat) else "",
)
def test_small_frames_get_a_stated_treatment(format, absent):
    frames = noisy(format, flat(format, 2), 20)
    result = scores(format, frames, frames)
    assert set(STANDARD_SCORES) - set(result.means) == absent
    assert (result.means["psnr_yuv"], result.means["ssim"]) == (100, pytest.approx(1))
    assert any("MS-SSIM" in note for note in result.notes)
    assert any("VMAF" in note for note in result.notes) == ("vmaf" in absent)


@pytest.mark.parametrize(
    ("format", "count", "message"),
    [
        (VideoFormat(8, 6), 3, "is 8x8 yuv420p, but .* is 8x6 yuv420p"),
        (VideoFormat(8, 8, depth=10), 3, "is 8x8 yuv420p10le"),
        (VideoFormat(8, 8), 5, "has 3 frames, but .* has 5"),
        (VideoFormat(8, 8), 1, "has 3 frames, but .* has 1"),
    ],
)
def test_clips_that_differ_get_a_message(tmp_path, format, count, message):
    write_video(tmp_path / "a.y4m", VideoFormat(8, 8), flat(VideoFormat(8, 8), 3))
    write_video(tmp_path / "b.y4m", format, flat(format, count))
    with pytest.raises(SegcodecError, match=message) as raised:
        metrics.compare(Source(tmp_path / "a.y4m"), Source(tmp_path / "b.y4m"))
    assert str(raised.value).startswith(str(tmp_path / "a.y4m") + " ")


@pytest.mark.parametrize("depth", [8, 10])
@pytest.mark.parametrize("order", [("limited", "full"), ("full", "limited")])
def test_one_picture_in_two_ranges_scores_as_the_same(tmp_path, depth, order):
    peak, unit = 2**depth - 1, 2 ** (depth - 8)
    samples = {
        "limited": [(16 * unit, 235 * unit), (128 * unit, 240 * unit), (128 * unit, 128 * unit)],
        "full": [(0, peak), (128 * unit, peak), (128 * unit, 128 * unit)],
    }
    for name in order:
        format = VideoFormat(2, 1, "444", depth, color_range=name)
        write_video(
            tmp_path / f"{name}.y4m", format, [tuple(np.array([p], format.dtype) for p in samples[name])]
        )
    result = metrics.compare(*(Source(tmp_path / f"{name}.y4m") for name in order), ["psnr"])
    assert result.means["psnr_yuv"] == 100
    assert result.notes == [
        "the reference has {} range, so the other video was converted from {}".format(*order)
    ]


@pytest.mark.parametrize(
    ("first", "second", "note"),
    [
        ({"color_range": "full"}, {}, "does not say"),
        ({"color_range": "limited"}, {}, None),
        ({"matrix": 1}, {"matrix": 6}, "colour matrices"),
        ({"matrix": 5}, {"matrix": 6}, None),
    ],
)
def test_colours_that_may_differ_get_a_note_and_keep_their_samples(first, second, note):
    frames = flat(VideoFormat(8, 8), 1)
    same, notes = as_reference(VideoFormat(8, 8, **first), VideoFormat(8, 8, **second), frames)
    assert same is frames
    assert [note in text for text in notes] == [True] * bool(note)


def test_a_stream_scores_as_its_decoded_video(segcodec):
    write_clip(Path("a.y4m"), *real_clip(2, VideoFormat(48, 48)))
    segcodec("encode", "a.y4m", "-o", "a.sgc", "--preset", "fast", "--recon", "b.y4m")
    stream, decoded = (segcodec("compare", "a.y4m", name, "--json").stdout for name in ("a.sgc", "b.y4m"))
    assert stream == decoded and 25 < json.loads(stream)["psnr_y"] < 60


def test_command_compares_raw_with_y4m(tmp_path):
    format = VideoFormat(8, 8)
    write_video(tmp_path / "a.yuv", format, flat(format, 2))
    write_video(tmp_path / "b.y4m", format, flat(format, 2, 101))
    arguments = [str(tmp_path / "a.yuv"), str(tmp_path / "b.y4m"), "--size", "8x8"]
    report = json.loads(CliRunner().invoke(compare, [*arguments, "--json"]).stdout)
    assert report["psnr_y"] == report["psnr_yuv"] == pytest.approx(20 * math.log10(255))
    assert report["vmaf"] is None
    assert [row["temporal_psnr"] for row in report["per_frame"]] == [None, 100]
    table = CliRunner().invoke(compare, [*arguments, "--metrics", "psnr"]).stdout.splitlines()
    assert table[-1].split() == ["mean", *["48.131"] * 4]
