"""Varied excerpts of the training clips, and coding them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from segcodec.codec.encoder.sequence import encode_groups
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video import Frame, VideoFormat, open_video

CROP = (192, 256)
QPS = (18, 41)
Observer = TypeVar("Observer", bound=Callable[..., None])


@dataclass
class Excerpt:
    frames: list[Frame]
    video: VideoFormat
    qp: int

    def encode(self, preset: str = "fast", gop: str = "random-access") -> int:
        """Codes it on the calling thread, and returns the bytes."""
        settings = EncoderSettings(qp=self.qp, preset=preset, gop=gop, keyint=0, threads=1)
        groups = encode_groups(self.frames, self.video, settings)
        return sum(len(payload) for group, _ in groups for payload in group.payloads)


def excerpts(clips: Sequence[Path], length: int, seed: int = 0) -> Iterator[Excerpt]:
    """Of each clip a crop, at a random QP: sometimes mirrored, at half the frame rate, or with noise."""
    random = np.random.default_rng(seed)
    for path in clips:
        with open_video(path, pix_fmt="yuv420p", frames=2 * length) as reader:
            frames, whole = list(reader), reader.format
        height, width = min(CROP[0], whole.height & ~1), min(CROP[1], whole.width & ~1)
        top, left = random.integers([(whole.height - height) // 2 + 1, (whole.width - width) // 2 + 1]) * 2
        sigma, across, step = random.choice([0, 0, 1, 2]), random.choice([1, -1]), random.choice([1, 1, 2])
        planes = []
        for index, stack in enumerate(zip(*frames[::step][:length], strict=True)):
            shift = int(index > 0)
            crop = np.array(stack)[:, top >> shift : top + height >> shift, left >> shift : left + width >> shift]
            noise = random.standard_normal(crop.shape, np.float32) * (sigma / (1 + shift)) if sigma else 0
            planes.append(np.clip(np.round(crop[..., ::across] + noise), 0, 255).astype(np.uint8))
        video = replace(whole, width=width, height=height)
        yield Excerpt(list(zip(*planes, strict=True)), video, int(random.integers(*QPS)))


@contextmanager
def observing(observers: list[Observer], observer: Observer) -> Iterator[None]:
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)
