"""The temporal pre-filter: frames that many others are predicted from lose what those do not share."""

from collections.abc import Sequence

from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.tuning import TUNING, squared_error_per_bit
from segcodec.codec.format.pictures import new_picture, plane_shifts
from segcodec.codec.format.state import Picture
from segcodec.codec.scheduler import spread
from segcodec.codec.video.format import VideoFormat
from segcodec.kernels.plane import extend_borders
from segcodec.kernels.temporal import Blend, Neighbour, filter_temporally


def filtered_picture(
    source: Source, around: Sequence[Source], layer: int, qp: float, video: VideoFormat
) -> Picture | None:
    """`around` are frames of the same scene. With none near enough, there is no filtered picture."""
    others = [other for other in around if 0 < abs(other.index - source.index) <= TUNING.filter_radii[layer]]
    if not others:
        return None
    picture, fields = new_picture(video), spread(source.fine_motion, others)
    tolerance = TUNING.filter_tolerance * squared_error_per_bit(qp, source.depth)

    def filter_plane(plane: int) -> None:
        neighbours, (shift_x, shift_y) = Neighbour(len(others)), plane_shifts(video)[plane]
        for number, (other, field) in enumerate(zip(others, fields, strict=True)):
            strength = TUNING.filter_strengths[layer] * TUNING.filter_decay ** (
                abs(other.index - source.index) - 1
            )
            neighbours[number] = Neighbour(plane=other.plane(plane), field=field, strength=strength)
        blend = Blend(
            shift_x=shift_x, shift_y=shift_y, depth=source.depth, block_share=TUNING.filter_block_share
        )
        blend.tolerance = tolerance / (TUNING.chroma_weight if plane else 1)
        blend.emphasis = source.cell_emphasis
        filter_temporally(picture.planes[plane], source.plane(plane), neighbours, len(others), blend)
        extend_borders(picture.planes[plane])

    spread(filter_plane, range(len(source.frame)))
    return picture
