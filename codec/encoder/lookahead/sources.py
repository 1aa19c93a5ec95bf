"""Source frames as the lookahead sees them, and the motion between them."""

from functools import cached_property

import numpy as np

from segcodec.codec.format.state import Picture
from segcodec.kernels.motion_field import Field, halve, match_field
from segcodec.kernels.plane import Plane, extend_borders, new_plane

SMALLEST_LEVEL = 64  # the pyramid ends with a plane whose longer side is below twice this


def _new_field(plane: Plane, size: int) -> Field:
    rows, across = -(-plane.height // size), -(-plane.width // size)
    vectors, errors = np.zeros((rows, across, 2), np.int16), np.zeros((rows, across), np.int32)
    return Field(vectors=vectors, errors=errors, size=size, rows=rows, across=across)


class Source:
    def __init__(self, index: int, picture: Picture, depth: int, seconds: float = 0.0) -> None:
        self.index, self.depth = index, depth
        self.seconds = seconds  # for which it is shown; known only to rate control
        self.picture = picture
        self.target = picture  # what the encoder aims for: the picture, or a filtered copy
        self.is_cut = False
        self._fields: dict[int, Field] = {}

    @cached_property
    def pyramid(self) -> list[Plane]:
        """Luma at full size, and at least once halved."""
        levels = [self.picture.planes[0]]
        while len(levels) < 2 or max(levels[-1].width, levels[-1].height) >= 2 * SMALLEST_LEVEL:
            smaller = new_plane(-(-levels[-1].width // 2), -(-levels[-1].height // 2))
            halve(smaller, levels[-1])
            extend_borders(smaller)
            levels.append(smaller)
        return levels

    def coarse_motion(self, other: "Source") -> Field:
        """Whole-sample motion of 8x8 blocks at half size."""
        field = None
        for plane, reference in zip(self.pyramid[:0:-1], other.pyramid[:0:-1], strict=True):
            finer = _new_field(plane, 8)
            match_field(finer, plane, reference, field or finer, 2 if field else 0, 16, self.depth)
            field = finer
        assert field is not None
        return field

    def motion(self, other: "Source") -> Field:
        """Quarter-sample motion of 16x16 blocks."""
        if other.index not in self._fields:
            field = _new_field(self.pyramid[0], 16)
            match_field(field, self.pyramid[0], other.pyramid[0], self.coarse_motion(other), 2, 4, self.depth)
            self._fields[other.index] = field
        return self._fields[other.index]

    def fine_motion(self, other: "Source") -> Field:
        """Eighth-sample motion of 8x8 blocks."""
        field = _new_field(self.pyramid[0], 8)
        match_field(field, self.pyramid[0], other.pyramid[0], self.motion(other), 1, 2, self.depth)
        return field
