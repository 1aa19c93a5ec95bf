"""The streams in tests/conformance, which every release must decode to the hashes beside them.

python tests/conformance_streams.py writes those that are not there yet. It never replaces one.
The extreme ones have no recipe: their bins were drawn at random, with long runs of ones in the Golomb codes,
so that vectors, warps, levels and filter coefficients reach their limits.
"""

import hashlib
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from clips import moving_clip, noise_clip, raw_bytes, with_all_metadata

from segcodec.codec import EncoderSettings, TimedFrame, VideoFormat, decode, encode
from segcodec.codec.format.tools import TOOL_NAMES, Tool
from segcodec.codec.video.format import CHROMA_SHIFTS

FOLDER = Path(__file__).with_name("conformance")
MODEL = FOLDER / "own.safetensors"  # one stage with no attention


def decoded_hash(path):
    """The SHA-256 of the frames as a raw planar little-endian file would hold them."""
    with decode(path, model=MODEL) as video:
        return hashlib.sha256(raw_bytes(video)).hexdigest()


def photographed(format, count):
    """scikit-image's astronaut (public domain), turning and fading, under a rigid patch and flat graphics."""
    from scipy import ndimage
    from skimage import color, data

    picture, frames = color.rgb2ycbcr(data.astronaut()).transpose(2, 0, 1) / 256, []
    rows, columns = np.indices((format.height, format.width))
    for time in range(count):
        cosine, sine = np.array([np.cos(0.006 * time), np.sin(0.006 * time)]) * (1.5 + 0.004 * time)
        y, x = (
            30 + cosine * rows - sine * columns + 0.3 * time,
            120 + sine * rows + cosine * columns + 1.3 * time,
        )
        patch = np.hypot(rows - 0.6 * format.height, columns - 10 - 3 * time) < 0.3 * format.height
        place = [np.where(patch, 300 + rows, y), np.where(patch, 150 + columns - 3 * time, x)]
        planes = [ndimage.map_coordinates(plane, place, order=1, mode="mirror") for plane in picture]
        planes[0] *= 1 - 0.012 * time * columns / format.width
        planes[0][:12, :40] = 0.1 + 0.8 * ((rows * 7 + columns * columns + time // 2) % 11 < 3)[:12, :40]
        across, down = (1 << shift for shift in format.chroma_shift)
        planes = [planes[0], *(plane[::down, ::across] for plane in planes[1:])][: len(format.plane_shapes)]
        frames.append(tuple((plane * 2**format.depth).astype(format.dtype) for plane in planes))
    return frames


def jumping(format, count):
    """Strips of one picture, each of which jumps by multiples of four samples."""
    (luma,), random = photographed(VideoFormat(320, 320, "400"), 1)[0], np.random.default_rng(0)
    places = 4 * random.integers(8, size=(count, format.height // 16, 2))
    return [
        (np.vstack([luma[16 * row + y :, x:][:16, : format.width] for row, (y, x) in enumerate(strips)]),)
        for strips in places
    ]


def timed(format, count):
    return [
        TimedFrame(frame, Fraction(index * index + index, 50))
        for index, frame in enumerate(moving_clip(format, count))
    ]


def recipes():
    """By name: how the pictures are made, their format and number, and the settings."""
    usual, small = VideoFormat(136, 88), VideoFormat(70, 41)
    made = {
        "slow": (photographed, usual, 9, {"preset": "slow", "qp": 22}),
        "medium-two-groups": (photographed, small, 37, {"qp": 30, "keyint": 0}),
        "slow-longer": (photographed, VideoFormat(200, 120), 17, {"preset": "slow", "qp": 26}),
        "fast": (photographed, usual, 5, {"preset": "fast", "qp": 27}),
        "far-vectors": (jumping, VideoFormat(64, 96, "400"), 4, {"preset": "slow"}),
        "low-delay": (photographed, small, 18, {"gop": "low-delay", "qp": 27}),
        "intra": (photographed, small, 2, {"gop": "intra", "preset": "slow", "qp": 22}),
        "seda-tiles": (photographed, VideoFormat(328, 264), 3, {"qp": 37}),
        "wide": (photographed, VideoFormat(1100, 260), 5, {"qp": 42}),
        "own-model": (photographed, small, 3, {"model": MODEL}),
        "finest": (noise_clip, VideoFormat(17, 9, "444", 12), 2, {"qp": 0}),
        "coarsest": (photographed, usual, 3, {"qp": 51}),
        "one-pixel": (moving_clip, VideoFormat(1, 1), 2, {}),
        "metadata-and-chunks": (
            timed,
            with_all_metadata(replace(small, depth=10)),
            7,
            {"keyint": 3, "qp": 37},
        ),
        "no-tools": (photographed, small, 5, {"disable": TOOL_NAMES, "qp": 27}),
    }
    for half in range(2):
        names = [tool.name for tool in list(Tool)[half::2] if tool != Tool.LOSSLESS]
        made[f"half-the-tools-{half}"] = photographed, small, 5, {"disable": names, "qp": 27}
    for chroma in CHROMA_SHIFTS:
        for depth in range(8, 13):
            preset = ("medium", "slow")[depth % 2]
            made[f"{chroma}-{depth}"] = (
                photographed,
                replace(small, chroma=chroma, depth=depth),
                3,
                {"preset": preset},
            )
    for chroma, depth in zip(CHROMA_SHIFTS, (12, 8, 10, 9), strict=True):
        made[f"lossless-{chroma}-{depth}"] = (
            photographed,
            VideoFormat(43, 21, chroma, depth),
            4,
            {"lossless": True},
        )
    made["lossless-still"] = lambda *given: photographed(*given)[:1] * 10, small, 1, {"lossless": True}
    return made


if __name__ == "__main__":
    for name, (make, format, count, fields) in recipes().items():
        path = FOLDER / f"{name}.sgc"
        if not path.exists():
            encode(make(format, count), format, path, EncoderSettings(**fields))
            with open(FOLDER / "hashes.txt", "a") as sums:
                print(decoded_hash(path), name, file=sums)
