"""The regions that a user names, as a mask for each frame: 1 inside, 0 outside."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import TypeVar

import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.regions.poses import Box, hands_and_faces, read_poses
from segcodec.codec.regions.weights import stretched
from segcodec.codec.video import open_video
from segcodec.codec.video.format import VideoFormat
from segcodec.codec.video.paths import StrPath

log = logging.getLogger(__name__)

Item = TypeVar("Item")
DEFAULT_WEIGHT = 16.0
_SHAPE_TOLERANCE = 0.03  # between a mask's ratio of sides and the video's


def as_shown(picture: np.ndarray, format: VideoFormat) -> np.ndarray:
    turned = np.rot90(picture, format.rotation // 90)
    return turned[:, ::-1] if format.mirrored else turned


def shown_shape(format: VideoFormat) -> tuple[int, int]:
    return (format.width, format.height) if format.rotation % 180 else (format.height, format.width)


@dataclass(frozen=True)
class Regions:
    """All of them count. They lie on the picture as it is shown, after any rotation."""

    boxes: tuple[Box, ...] = ()
    masks: tuple[StrPath, ...] = ()  # grey pictures or videos
    poses: StrPath | None = None  # OpenPose's JSON

    def __bool__(self) -> bool:
        return bool(self.boxes or self.masks or self.poses)

    def frames(self, format: VideoFormat, seek: int = 0) -> Generator[np.ndarray, None, None]:
        """Without end, in the shape of the luma plane."""
        height, width = shape = shown_shape(format)
        for x, y, across, down in self.boxes:
            if across <= 0 or down <= 0 or not (-across < x < width and -down < y < height):
                raise SegcodecError(
                    f"the region {x},{y},{across},{down} has no part of the {width}x{height} picture"
                )
        with ExitStack() as stack:
            grey = [
                _to_the_end(stack.enter_context(closing(_greys(path, shape))), path, seek)
                for path in self.masks
            ]
            poses = (
                _to_the_end(read_poses(self.poses, (width, height)), self.poses, seek) if self.poses else None
            )
            while True:
                mask = np.zeros((format.height, format.width), np.float32)
                shown, people = as_shown(mask, format), next(poses) if poses else None
                for each in (each for each in map(next, grey) if each is not None):
                    np.maximum(shown, each, out=shown)
                for x, y, across, down in (*self.boxes, *hands_and_faces(people or [])):
                    shown[max(y, 0) : max(y + down, 0), max(x, 0) : max(x + across, 0)] = 1
                yield mask

    def weights(
        self, format: VideoFormat, seek: int = 0, weight: float = DEFAULT_WEIGHT
    ) -> Generator[np.ndarray, None, None]:
        """An error inside counts `weight` times as much as one outside."""
        with closing(self.frames(format, seek)) as masks:
            for mask in masks:
                yield 1 + np.float32(weight - 1) * mask


def _to_the_end(items: Iterator[Item], path: StrPath, seek: int) -> Iterator[Item | None]:
    """From frame `seek` on. A single item serves for every frame."""
    start, count = list(islice(items, 2)), 0
    if len(start) == 1:
        yield from repeat(start[0])
    for count, item in enumerate(chain(start, items), 1):
        if count > seek:
            yield item
    log.warning(f"{path} has only {count} frames, so it marks nothing in the later ones")
    yield from repeat(None)


def _greys(path: StrPath, shape: tuple[int, int]) -> Generator[np.ndarray, None, None]:
    """From black at 0 to white at 1."""
    from segcodec.codec.video.colour import assumed_range, levels

    with open_video(path) as video:
        own, format = shown_shape(video.format), video.format
        if abs(own[0] * shape[1] / (own[1] * shape[0]) - 1) > _SHAPE_TOLERANCE:
            raise SegcodecError(
                f"{path} is {own[1]}x{own[0]}, which is not the shape of the {shape[1]}x{shape[0]} video"
            )
        black, span = (np.float32(each[0]) for each in levels(assumed_range(format), format.depth))
        for frame in video:
            yield stretched(np.clip((as_shown(frame[0], format) - black) / span, 0, 1), shape)
