"""CDEF on the source, to take out ringing and noise before they cost bits."""

from segcodec.codec.format.pictures import coded_depth, plane_shifts
from segcodec.codec.format.state import Picture
from segcodec.codec.recon.filters.cdef import Directions, analyse_directions, dering_cell
from segcodec.codec.recon.filters.chain import extended_copy
from segcodec.codec.video.format import VideoFormat
from segcodec.kernels.cdef import Strength
from segcodec.kernels.native.functions import unit
from segcodec.kernels.plane import Plane, extend_borders


def prefilter(picture: Picture, video: VideoFormat, setting: str | int, qp: int) -> None:
    """Filters in place, and leaves the margins filled. `setting` is "auto", "off" or 1 to 15.

    "auto" does nothing at any QP: even strength 1 costs more quality than it saves bits, on clean and on
    noisy video (see docs/loop-filters.md).
    """
    if isinstance(setting, str):
        return
    depth = coded_depth(video)
    directions = analyse_directions(picture.planes[0], depth)
    strength = Strength(
        primary=setting << (depth - 8), secondary=setting << (depth - 10), reach=32 << (depth - 8)
    )
    for index in range(len(plane_shifts(video))):
        plane = picture.planes[index]
        _filter_plane(plane, extended_copy(plane), directions, index == 0, strength)
        extend_borders(plane)


@unit
def _filter_plane(
    target: Plane, source: Plane, directions: Directions, is_luma: bool, strength: Strength
) -> None:
    for row in range(directions.rows):
        for column in range(directions.across):
            dering_cell(target, source, directions, row, column, is_luma, strength)
