"""Source frames as the lookahead sees them, and the motion between them."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from segcodec.codec.format.pictures import coded_depth, import_plane, picture_of
from segcodec.codec.format.state import Picture
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.motion_field import Field, bridge_fields, halve, match_field
from segcodec.kernels.plane import Plane, extend_borders, new_plane

SMALLEST_LEVEL = 64  # the pyramid ends with a plane whose longer side is below twice this
_KEPT = 20  # lumas and pyramids: those of the frames that the temporal filter blends
Made = TypeVar("Made")


def _new_field(plane: Plane, size: int) -> Field:
    rows, across = -(-plane.height // size), -(-plane.width // size)
    vectors, errors = np.zeros((rows, across, 2), np.int16), np.zeros((rows, across), np.int32)
    return Field(vectors=vectors, errors=errors, size=size, rows=rows, across=across)


class Recent:
    """The planes that were last made from frames. Keeping all would take three times the frames' memory."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Made]) -> Made:
        made = self._made.get(key) or make()
        with self._lock:
            self._made.pop(key, None)
            self._made[key] = made
            if len(self._made) > _KEPT:
                del self._made[next(iter(self._made))]
        return made


class Source:
    def __init__(self, index: int, frame: Frame, video: VideoFormat, recent: Recent) -> None:
        self.index, self.frame, self.video, self.depth = index, frame, video, coded_depth(video)
        self.time = self.seconds = 0.0  # when it is shown, and the time whose bytes are its share
        self.emphasis: np.ndarray | None = None  # how much each 16x16 cell matters, where 1 is usual
        self.filtered: Picture | None = None
        self.is_cut = False
        self._recent, self._fields = recent, dict[int, Field]()

    def plane(self, index: int) -> Plane:
        make = partial(import_plane, self.frame[index], self.video, index)
        return make() if index else self._recent.get((self.index, "luma"), make)

    @property
    def target(self) -> Picture:
        """What the encoder aims for: the frame, or a filtered copy."""
        return self.filtered or picture_of(map(self.plane, range(len(self.frame))))

    @property
    def cell_emphasis(self) -> np.ndarray:
        """`emphasis`, or ones."""
        if self.emphasis is not None:
            return self.emphasis
        return np.ones((-(-self.video.height // 16), -(-self.video.width // 16)), np.float32)

    @property
    def pyramid(self) -> list[Plane]:
        """Luma halved at least once, the largest first."""
        return self._recent.get((self.index, "pyramid"), self._halve)

    def _halve(self) -> list[Plane]:
        levels = [self.plane(0)]
        while len(levels) < 2 or max(levels[-1].width, levels[-1].height) >= 2 * SMALLEST_LEVEL:
            smaller = new_plane(-(-levels[-1].width // 2), -(-levels[-1].height // 2))
            halve(smaller, levels[-1])
            extend_borders(smaller)
            levels.append(smaller)
        return levels[1:]

    def coarse_motion(self, other: "Source") -> Field:
        """Whole-sample motion of 8x8 blocks at half size."""
        field = None
        for plane, reference in zip(self.pyramid[::-1], other.pyramid[::-1], strict=True):
            finer = _new_field(plane, 8)
            match_field(finer, plane, reference, field or finer, 2 if field else 0, 16, self.depth)
            field = finer
        assert field is not None
        return field

    def motion(self, other: "Source", middle: "Source | None" = None) -> Field:
        """Quarter-sample motion of 16x16 blocks. To follow it far, the first call names a frame between."""
        if other.index not in self._fields:
            field = _new_field(self.plane(0), 16)
            if middle:
                bridge_fields(field, middle.motion(self), middle.motion(other))
            match_field(field, self.plane(0), other.plane(0), self.coarse_motion(other), 2, 4, self.depth)
            self._fields[other.index] = field
        return self._fields[other.index]

    def fine_motion(self, other: "Source") -> Field:
        """Eighth-sample motion of 8x8 blocks."""
        field = _new_field(self.plane(0), 8)
        match_field(field, self.plane(0), other.plane(0), self.motion(other), 1, 2, self.depth)
        return field
