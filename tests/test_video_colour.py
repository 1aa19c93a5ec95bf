"""Conversions between RGB, grey and YUV, against plain arithmetic."""

import logging
from dataclasses import replace

import av
import numpy as np
import pytest
from clips import moving_clip, noise_clip, read_clip, write_clip
from PIL import Image

from segcodec.codec import SegcodecError, VideoFormat
from segcodec.codec.video.pixels import Unpacker, coded_format
from segcodec.codec.video.rgb import to_rgb

WEIGHTS = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}


def exact_rgb(frame, format):
    """In 0..1, from 4:4:4."""
    y, u, v = np.array(frame, float)
    step, peak = 2 ** (format.depth - 8), 2**format.depth - 1
    if format.color_range == "full":
        y, u, v = y / peak, (u - 128 * step) / peak, (v - 128 * step) / peak
    else:
        y, u, v = (y / step - 16) / 219, (u / step - 128) / 224, (v / step - 128) / 224
    kr, kb = WEIGHTS[format.matrix]
    r, b = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    return np.clip(np.stack([r, (y - kr * r - kb * b) / (1 - kr - kb), b], -1), 0, 1)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("depth", [8, 10, 11, 12])
@pytest.mark.parametrize("color_range", [None, "full"])
@pytest.mark.parametrize("matrix", WEIGHTS)
def test_rgb_is_exact_to_within_rounding(bits, depth, color_range, matrix):
    format = VideoFormat(67, 45, "444", depth, color_range=color_range, matrix=matrix)
    [frame] = noise_clip(format, 1)
    assert np.abs(to_rgb(frame, format, bits) - exact_rgb(frame, format) * (2**bits - 1)).max() < 0.55


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("siting", "x", "y"), [(None, 0, 0.5), ("center", 0.5, 0.5), ("topleft", 0, 0)])
def test_chroma_is_taken_from_where_it_is_sited(bits, siting, x, y):
    def ramps(rows, columns):
        return np.uint8(100 + 4 * columns), np.uint8(100 + 4 * rows)

    format = VideoFormat(16, 16, chroma_siting=siting, matrix=1)
    luma, (rows, columns) = np.full((16, 16), 128, np.uint8), np.indices((8, 8))
    got = to_rgb((luma, *ramps(2 * rows + y, 2 * columns + x)), format, bits) / (2**bits - 1)
    error = 255 * (got - exact_rgb((luma, *ramps(*np.indices((16, 16)))), format))
    # Rounding gives 0.5, and the bicubic filter bends these ramps by 0.3. A wrong siting gives over 3.
    assert np.abs(error[4:-4, 4:-4]).max() < 0.8


def test_subsampled_rgb_says_where_its_chroma_lies(tmp_path):
    image = np.zeros((16, 16, 3), np.uint8)
    image[..., 2] = 16 * np.arange(16)
    Image.fromarray(image).save(tmp_path / "a.png")
    format, [frame] = read_clip(tmp_path / "a.png", pix_fmt="yuv420p")
    assert format.chroma_siting == "left"
    assert np.abs(frame[1][:, 2:-2] - (128 + image[::2, ::2, 2][:, 2:-2] / 2)).max() <= 1


@pytest.mark.parametrize(
    ("pix_fmt", "bits"),
    [
        ("rgb24", 8),
        ("bgr24", 8),
        ("gbrp", 8),
        ("rgba", 8),
        ("gbrp10le", 10),
        ("rgb48be", 16),
        ("rgba64le", 16),
    ],
)
def test_rgb_is_read_to_within_rounding(pix_fmt, bits):
    source = av.VideoFormat(pix_fmt)
    shape = 31, 33, len(source.components)
    image = np.random.default_rng(0).integers(0, 2**bits, shape, np.uint8 if bits == 8 else np.uint16)
    format = coded_format(VideoFormat(33, 31), source)
    frame = Unpacker(format)(av.VideoFrame.from_ndarray(image, pix_fmt))
    r, g, b = np.moveaxis(image[..., :: -1 if pix_fmt == "bgr24" else 1][..., :3], -1, 0) / (2**bits - 1)
    y, peak, middle = 0.2126 * r + 0.7152 * g + 0.0722 * b, 2**format.depth - 1, 2 ** (format.depth - 1)
    exact = [y * peak, middle + (b - y) / 1.8556 * peak, middle + (r - y) / 1.5748 * peak]
    assert np.abs(np.array(frame) - exact).max() < 0.51


@pytest.mark.parametrize(("size", "matrix"), [((1280, 534), 1), ((720, 1280), 1), ((720, 576), 6)])
def test_an_untagged_matrix_goes_by_the_size(tmp_path, caplog, size, matrix):
    caplog.set_level(logging.INFO)
    format = VideoFormat(*size, "444")
    frame = tuple(np.full(size[::-1], value, np.uint8) for value in (100, 90, 180))
    written = np.array(Image.open(write_clip(tmp_path / "a.png", format, [frame])))
    assert np.abs(written - 255 * exact_rgb(frame, replace(format, matrix=matrix))).max() < 0.55
    assert ("taking BT.709" in caplog.text) == (matrix == 1)


def test_a_matrix_without_weights_is_refused():
    format = VideoFormat(4, 4, matrix=14)
    with pytest.raises(SegcodecError, match="colour matrix 14"):
        to_rgb(moving_clip(format, 1)[0], format)


@pytest.mark.parametrize(
    ("color_range", "pix_fmt", "luma"),
    [("limited", "yuv420p", [16, 235]), ("limited", "gray10le", [64, 940]), (None, "yuv444p10le", [64, 943])],
)
def test_grey_keeps_its_range(tmp_path, color_range, pix_fmt, luma):
    grey = VideoFormat(2, 1, "400", color_range=color_range)
    path = write_clip(tmp_path / "a.mkv", grey, [(np.uint8([[16, 235]]),)])
    format, [frame] = read_clip(path, pix_fmt=pix_fmt)
    assert frame[0].tolist() == [luma] and format.color_range == (color_range or "full")
    assert to_rgb(frame, format)[0, :, 1].tolist() == ([0, 255] if color_range else [16, 235])
