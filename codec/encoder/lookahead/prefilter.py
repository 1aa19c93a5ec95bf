"""CDEF on the source, to take out ringing and noise before they cost bits."""

from dataclasses import replace

from segcodec.codec.format.pictures import (
    bare_frame_state,
    coded_depth,
    export_frame,
    import_frame,
    new_picture,
)
from segcodec.codec.format.state import FrameState, Picture, units_across, units_down
from segcodec.codec.recon.filters.cdef import Ringing, dering_cell, find_angles, list_cells, load_plane
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.cdef import Strength
from segcodec.kernels.native.functions import unit
from segcodec.kernels.plane import sample_at
from segcodec.kernels.vector import scratch


def prefiltered(source: Frame, video: VideoFormat, setting: str | int) -> tuple[Frame, VideoFormat]:
    """The frame, and its format, which has the coded depth if it is filtered.

    "auto" is off: even strength 1 costs more quality than it saves bits, on clean and on noisy video.
    """
    if isinstance(setting, str):
        return source, video
    frame, filtered, depth = bare_frame_state(video), new_picture(video), coded_depth(video)
    frame.picture = import_frame(source, video)
    strength = Strength(
        primary=setting << (depth - 8), secondary=setting << (depth - 10), reach=32 << (depth - 8)
    )
    _filter_frame(filtered, frame, strength)
    deeper = replace(video, depth=depth)
    return export_frame(filtered, deeper), deeper


@unit
def _filter_frame(target: Picture, frame: FrameState, strength: Strength) -> None:
    seen = scratch(Ringing, 1)
    for index in range(units_across(frame) * units_down(frame)):
        list_cells(seen, frame, index, True)
        for plane in range(frame.plane_count):
            load_plane(seen, frame, frame.picture.planes, plane, index, False)
            if plane == 0:
                find_angles(seen, frame.depth)
            samples, place = target.planes[plane], seen.places[plane]
            for number in range(seen.count):
                dering_cell(
                    sample_at(samples, place.x, place.y), samples.stride, seen, frame, plane, number, strength
                )
