"""Varied excerpts of the training clips, and coding them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segcodec.codec.encoder.observer import NOBODY, Observer
from segcodec.codec.encoder.sequence import encode_groups
from segcodec.codec.errors import SegcodecError
from segcodec.codec.settings import PRESETS, EncoderSettings
from segcodec.codec.training.animation import animate
from segcodec.codec.video import Frame, VideoFormat, open_video

CROP = (192, 256)
PRESET_SHARES = (0.45, 0.45, 0.1)  # from `fast` on: their partitions differ, and the tables serve them all
SMALLEST = 32
QPS = (18, 41)
_LATEST_START = 96  # of an excerpt, in frames


@dataclass
class Excerpt:
    frames: list[Frame]
    video: VideoFormat
    qp: int
    preset: str

    def encode(self, gop: str = "random-access", observer: Observer = NOBODY, **options: Any) -> int:
        """Codes it on the calling thread, and returns the bytes."""
        settings = EncoderSettings(qp=self.qp, preset=self.preset, gop=gop, keyint=0, threads=1, **options)
        groups = encode_groups(self.frames, self.video, settings, observer=observer)
        return sum(len(payload) for group, _ in groups for payload in group.payloads)


@dataclass
class Corpus:
    clips: Sequence[Path]
    on_excerpt: Callable[[], None] = lambda: None

    def excerpts(
        self,
        length: int,
        rounds: int,
        shares: Sequence[float] = PRESET_SHARES,
        seed: int = 0,
        crop: tuple[int, int] = CROP,
    ) -> Iterator[Excerpt]:
        """So many of each clip, with at most `length` frames. They are the same on every run."""
        random = np.random.default_rng(seed)
        for path in list(self.clips) * rounds:
            frames, video = _vary(path, length, crop, random)
            yield Excerpt(
                frames,
                video,
                int(random.integers(*QPS)),
                str(random.choice(PRESETS[: len(shares)], p=shares)),
            )
            self.on_excerpt()


def _vary(
    path: Path, length: int, size: tuple[int, int], random: np.random.Generator
) -> tuple[list[Frame], VideoFormat]:
    """A crop of a clip: sometimes mirrored, reversed, at half the frame rate, sharpened, or with noise.

    A single picture is animated.
    """
    sigma, across, step = random.choice([0, 0, 1, 2]), random.choice([1, -1]), random.choice([1, 1, 2])
    sharpening, direction = random.choice([0, 0, 0.1, 0.25]), random.choice([1, 1, -1])
    with open_video(path, pix_fmt="yuv420p", frames=step * length + _LATEST_START) as reader:
        frames, whole = list(reader), reader.format
    start = random.integers(max(len(frames) - step * length, 0) + 1)
    frames = frames[start : start + step * length][:: step * direction]
    height, width = min(size[0], whole.height & ~1), min(size[1], whole.width & ~1)
    if not frames or min(height, width) < SMALLEST:
        raise SegcodecError(f"{path}: a training clip needs frames of at least {SMALLEST}x{SMALLEST}")
    if length > 1 and start + len(frames) == 1:
        frames, whole = animate(frames[0], length, (height, width), random), VideoFormat(width, height)
    top, left = random.integers([(whole.height - height) // 2 + 1, (whole.width - width) // 2 + 1]) * 2
    planes = []
    for index, stack in enumerate(zip(*frames, strict=True)):
        shift = int(index > 0)
        window = slice(top >> shift, top + height >> shift), slice(left >> shift, left + width >> shift)
        crop = np.array([plane[window][:, ::across] for plane in stack], np.float32)
        crop += sharpening * _detail(crop)
        noise = random.standard_normal(crop.shape, np.float32) * (sigma / (1 + shift)) if sigma else 0
        planes.append(np.clip(np.round(crop + noise), 0, 255).astype(np.uint8))
    return list(zip(*planes, strict=True)), VideoFormat(width, height)


def _detail(frames: np.ndarray) -> np.ndarray:
    padded = np.pad(frames, ((0, 0), (1, 1), (1, 1)), "edge")
    return (
        4 * frames - padded[:, :-2, 1:-1] - padded[:, 2:, 1:-1] - padded[:, 1:-1, :-2] - padded[:, 1:-1, 2:]
    )
