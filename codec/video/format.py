"""What a video is: its frames, their layout, and the metadata that says how to show them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from segcodec.codec.errors import SegcodecError

Frame = tuple[np.ndarray, ...]
"""(Y,) or (Y, U, V). Samples are uint8 at 8 bits, else uint16. Chroma sizes are rounded up."""

MAX_SIDE = 16384
MAX_AREA = 8192 * 8192
MAX_RATIO_TERM = 2**31 - 1
UNSPECIFIED = 2  # ITU-T H.273's code for unknown primaries, transfer or matrix

# Streams store the position of a value in each of these, so new values go last.
CHROMA_SHIFTS = {"400": (0, 0), "420": (1, 1), "422": (1, 0), "444": (0, 0)}
COLOR_RANGES = (None, "limited", "full")
CHROMA_SITINGS = (None, "left", "center", "topleft", "top", "bottomleft", "bottom")
FIELD_ORDERS = ("progressive", "top-first", "bottom-first")
ROTATIONS = (0, 90, 180, 270)

MASTERING_UNITS = (50_000,) * 8 + (10_000,) * 2


class TimedFrame(tuple[np.ndarray, ...]):
    """A frame shown at `time` seconds. A plain frame is shown at its index divided by the frame rate.

    A frame stays until the next. The last one stays for its `duration`, or else for one period of the rate.
    """

    time: Fraction
    duration: Fraction | None

    def __new__(cls, planes: Frame, time: Fraction, duration: Fraction | None = None) -> Self:
        frame = super().__new__(cls, planes)
        frame.time = Fraction(time)
        frame.duration = None if duration is None else Fraction(duration)
        return frame

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self), self.time, self.duration


class MasteringDisplay(NamedTuple):
    """SMPTE ST 2086. Chromaticities are in units of 1/50,000, luminances of 1/10,000 cd/m²."""

    red_x: int
    red_y: int
    green_x: int
    green_y: int
    blue_x: int
    blue_y: int
    white_x: int
    white_y: int
    min_luminance: int
    max_luminance: int

    @property
    def real(self) -> tuple[float, ...]:
        """The values as plain chromaticities and cd/m²."""
        return tuple(value / unit for value, unit in zip(self, MASTERING_UNITS, strict=True))


class ContentLight(NamedTuple):
    """CTA-861.3's brightest pixel and brightest frame average, in cd/m²."""

    max_cll: int
    max_fall: int


@dataclass(frozen=True)
class VideoFormat:
    """The layout of a video's frames. The fields after `fps` are metadata, which coding ignores."""

    width: int
    height: int
    chroma: str = "420"
    depth: int = 8
    fps: Fraction = Fraction(30)
    aspect: Fraction | None = None  # a pixel's width over its height
    color_range: str | None = None
    chroma_siting: str | None = None
    field_order: str = "progressive"
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = UNSPECIFIED
    rotation: int = 0  # degrees anticlockwise by which a player turns the picture
    mirrored: bool = False  # flipped left to right, after the rotation
    mastering_display: MasteringDisplay | None = None
    content_light: ContentLight | None = None

    def __post_init__(self) -> None:
        for name in ("width", "height", "depth", "primaries", "transfer", "matrix", "rotation"):
            if isinstance(value := getattr(self, name), np.integer):  # which would overflow in arithmetic
                object.__setattr__(self, name, int(value))
        check_choice("width", self.width, range(1, MAX_SIDE + 1))
        check_choice("height", self.height, range(1, MAX_SIDE + 1))
        if self.width * self.height > MAX_AREA:
            raise SegcodecError(f"the area must be at most 8192x8192, not {self.width}x{self.height}")
        check_choice("chroma format", self.chroma, CHROMA_SHIFTS)
        check_choice("bit depth", self.depth, range(8, 13))
        check_choice("colour range", self.color_range, COLOR_RANGES)
        check_choice("chroma siting", self.chroma_siting, CHROMA_SITINGS)
        check_choice("field order", self.field_order, FIELD_ORDERS)
        check_choice("rotation", self.rotation, ROTATIONS)
        check_choice("primaries code", self.primaries, range(256))
        check_choice("transfer code", self.transfer, range(256))
        check_choice("matrix code", self.matrix, range(256))
        for value in (*(self.mastering_display or ()), *(self.content_light or ())):
            check_choice("HDR metadata value", value, range(2**31))
        object.__setattr__(self, "fps", frame_rate(self.fps))
        if self.aspect is not None:
            object.__setattr__(self, "aspect", _ratio("aspect ratio", self.aspect))

    @property
    def chroma_shift(self) -> tuple[int, int]:
        """(x, y): log2 of the chroma subsampling."""
        return CHROMA_SHIFTS[self.chroma]

    @property
    def plane_shapes(self) -> tuple[tuple[int, int], ...]:
        """(height, width) of each plane."""
        luma = (self.height, self.width)
        if self.chroma == "400":
            return (luma,)
        x, y = self.chroma_shift
        chroma = ((self.height + y) >> y, (self.width + x) >> x)
        return (luma, chroma, chroma)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.depth == 8 else np.uint16)

    @property
    def pix_fmt(self) -> str:
        """The name in FFmpeg's style, such as yuv420p or gray10le."""
        return planar_name(self.chroma, self.depth)

    @property
    def frame_bytes(self) -> int:
        return sum(height * width for height, width in self.plane_shapes) * self.dtype.itemsize

    @property
    def metadata(self) -> dict[str, Any]:
        """The metadata fields that differ from their defaults."""
        values = {name: getattr(self, name) for name in METADATA_DEFAULTS}
        return {name: value for name, value in values.items() if value != METADATA_DEFAULTS[name]}

    def check_frame(self, frame: Frame, index: int) -> None:
        """Refuse a frame whose planes, types or samples do not fit this format."""
        if len(frame) != len(self.plane_shapes):
            raise SegcodecError(
                f"frame {index} has {len(frame)} planes, but {self.pix_fmt} has {len(self.plane_shapes)}"
            )
        for name, plane, shape in zip("YUV", frame, self.plane_shapes, strict=False):
            where = f"plane {name} of frame {index}"
            if not isinstance(plane, np.ndarray):
                raise SegcodecError(f"{where} is a {type(plane).__name__}, not a NumPy array")
            if plane.shape != shape or plane.dtype != self.dtype:
                raise SegcodecError(f"{where} is {plane.dtype} {plane.shape}, not {self.dtype} {shape}")
            if self.depth > 8 and (peak := int(plane.max())) >> self.depth:
                raise SegcodecError(
                    f"{where} has a sample of {peak}, above the {self.depth}-bit maximum of "
                    f"{2**self.depth - 1}; is the bit depth right?"
                )

    def time_of(self, frame: Frame, index: int) -> Fraction:
        """When a frame is shown, in seconds."""
        return frame.time if isinstance(frame, TimedFrame) else index / self.fps

    def time_after(self, previous: Fraction | None, frame: Frame, index: int) -> Fraction:
        """`time_of`, refusing a time that does not follow the previous frame's or cannot be stored."""
        time = self.time_of(frame, index)
        if not 0 <= time < 2**32 or (previous is not None and time <= previous):
            raise SegcodecError(f"frame {index} is at {float(time):g} s, but times must rise from 0 or later")
        if not 0 < (duration := self.duration_of(frame)) < 2**32:
            raise SegcodecError(f"frame {index} cannot last {float(duration):g} s")
        return time

    def duration_of(self, frame: Frame) -> Fraction:
        """How long a frame is shown if it is the last, in seconds."""
        duration = frame.duration if isinstance(frame, TimedFrame) else None
        return 1 / self.fps if duration is None else duration

    def shown_at(self, frame: Frame, index: int, time: Fraction, duration: Fraction | None = None) -> Frame:
        """The frame, timed only if its index and the rate do not say it all. Its duration is the default."""
        duration = duration or self.duration_of(frame)
        if duration * self.fps != 1:
            return TimedFrame(frame, time, duration)
        return tuple(frame) if time == index / self.fps else TimedFrame(frame, time)


METADATA_DEFAULTS = {field.name: field.default for field in fields(VideoFormat)[5:]}
METADATA_LABELS = {name: name.replace("_", " ") for name in METADATA_DEFAULTS} | {
    "aspect": "pixel aspect ratio",
    "color_range": "colour range",
    "primaries": "colour primaries",
    "transfer": "transfer function",
    "matrix": "colour matrix",
    "mirrored": "mirroring",
    "content_light": "content light level",
}


def planar_name(chroma: str, depth: int) -> str:
    base = "gray" if chroma == "400" else f"yuv{chroma}p"
    return base if depth == 8 else f"{base}{depth}le"


def planar_layout(pix_fmt: str) -> tuple[str, int] | None:
    """(chroma, depth) of a name such as yuv420p, yuv422p10le or gray12; None for any other kind."""
    match = re.fullmatch(r"(?:gray|yuvj?(400|420|422|444)p)(?:(9|10|11|12)(?:le)?)?", pix_fmt)
    return (match[1] or "400", int(match[2] or 8)) if match else None


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Refuse a value that is not among those allowed."""
    if isinstance(allowed, range):
        if not isinstance(value, int | np.integer) or int(value) not in allowed:
            raise SegcodecError(f"the {name} must be from {allowed[0]} to {allowed[-1]}, not {value!r}")
    elif value not in allowed:
        raise SegcodecError(f"the {name} must be one of {', '.join(map(str, allowed))}, not {value!r}")


def frame_rate(value: Fraction | float) -> Fraction:
    """A valid rate. Floats such as 29.97 and 23.976 stand for their exact NTSC rates."""
    rate = _ratio("frame rate", value)
    return snap_to_ntsc(rate, 0.005) if isinstance(value, float | np.floating) else rate


def snap_to_ntsc(rate: Fraction, tolerance: float) -> Fraction:
    ntsc = round(rate) * Fraction(1000, 1001)
    return ntsc if ntsc and rate.denominator > 1 and abs(rate - ntsc) < tolerance else rate


def _ratio(name: str, value: Any) -> Fraction:
    try:
        ratio = Fraction(str(value))  # through text, so that 0.1 is 1/10
    except (ValueError, ZeroDivisionError):
        ratio = Fraction(0)
    if isinstance(value, float | np.floating):
        ratio = ratio.limit_denominator(10**6)
    if ratio <= 0 or max(ratio.numerator, ratio.denominator) > MAX_RATIO_TERM:
        raise SegcodecError(f"the {name} must be a ratio of positive 31-bit numbers, not {value}")
    return ratio
