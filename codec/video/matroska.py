"""Writes lossless FFV1 in Matroska (RFC 9559).

The elements are written here because PyAV's muxer cannot be given an aspect ratio or HDR metadata.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import BinaryIO

from segcodec.codec.video.format import COLOR_RANGES, Frame, VideoFormat
from segcodec.codec.video.pixels import intra_codec, to_picture

_TICKS = 1_000_000  # a second
_NANOSECONDS = 1_000_000_000
_UNKNOWN_SIZE = 2**56 - 1
_FIELD_ORDERS = {"top-first": 1, "bottom-first": 6}
# Horizontally and vertically: 1 is on the luma sample, 2 is half way to the next.
_SITINGS = {"left": (1, 2), "center": (2, 2), "topleft": (1, 1), "top": (2, 1)}
_MASTERING = ("RX", "RY", "GX", "GY", "BX", "BY", "WhiteX", "WhiteY", "LuminanceMin", "LuminanceMax")
_IDS = {
    "EBML": "1A45DFA3", "DocType": "4282", "DocTypeVersion": "4287", "DocTypeReadVersion": "4285",
    "Segment": "18538067", "SeekHead": "114D9B74", "Seek": "4DBB", "SeekID": "53AB", "SeekPosition": "53AC",
    "Info": "1549A966", "TimestampScale": "2AD7B1", "Duration": "4489", "MuxingApp": "4D80",
    "WritingApp": "5741", "Tracks": "1654AE6B", "TrackEntry": "AE", "TrackNumber": "D7", "TrackUID": "73C5",
    "TrackType": "83", "FlagLacing": "9C", "Language": "22B59C", "DefaultDuration": "23E383", "CodecID": "86",
    "Video": "E0", "PixelWidth": "B0", "PixelHeight": "BA", "DisplayWidth": "54B0", "DisplayHeight": "54BA",
    "DisplayUnit": "54B2", "FlagInterlaced": "9A", "FieldOrder": "9D", "Colour": "55B0",
    "MatrixCoefficients": "55B1", "ChromaSitingHorz": "55B7", "ChromaSitingVert": "55B8", "Range": "55B9",
    "TransferCharacteristics": "55BA", "Primaries": "55BB", "MaxCLL": "55BC", "MaxFALL": "55BD",
    "MasteringMetadata": "55D0", "RX": "55D1", "RY": "55D2", "GX": "55D3", "GY": "55D4", "BX": "55D5",
    "BY": "55D6", "WhiteX": "55D7", "WhiteY": "55D8", "LuminanceMax": "55D9", "LuminanceMin": "55DA",
    "Projection": "7670", "ProjectionType": "7671", "ProjectionPoseYaw": "7673", "ProjectionPoseRoll": "7675",
    "Cluster": "1F43B675", "Timestamp": "E7", "SimpleBlock": "A3", "Cues": "1C53BB6B", "CuePoint": "BB",
    "CueTime": "B3", "CueTrackPositions": "B7", "CueTrack": "F7", "CueClusterPosition": "F1",
}  # fmt: skip


def matroska_holds(format: VideoFormat) -> set[str]:
    return {"times", *format.metadata} - (set() if format.chroma_siting in _SITINGS else {"chroma_siting"})


@contextmanager
def matroska_writer(file: BinaryIO, format: VideoFormat) -> Iterator[Callable[[Frame, Fraction], None]]:
    codec = intra_codec("ffv1", "w", format, format.pix_fmt)
    codec.options = {"level": "1", "coder": "range_tab"}  # level 3 cannot slice the smallest pictures
    # A pipe cannot be revisited, so it goes without a size, a duration and an index.
    seekable = file.seekable()
    file.write(_elements(EBML=_elements(DocType=b"matroska", DocTypeVersion=4, DocTypeReadVersion=2)))
    start = file.tell() if seekable else 0
    file.write(_start("Segment", _UNKNOWN_SIZE))
    position = file.write(_segment_head(format, 0, 0) if seekable else _segment_head(format, None, None))
    cues = bytearray()
    end = next_cue = Fraction(0)

    def write(frame: Frame, time: Fraction) -> None:
        nonlocal position, end, next_cue
        (packet,) = codec.encode(to_picture(frame, format))
        ticks = round(time * _TICKS)
        if time >= next_cue:
            place = _elements(CueTrack=1, CueClusterPosition=position)
            cues.extend(_elements(CuePoint=_elements(CueTime=ticks, CueTrackPositions=place)))
            next_cue = time + 1
        block = b"\x81\0\0\x80" + bytes(packet)  # track 1, at the cluster's time, a key frame
        position += file.write(_elements(Cluster=_elements(Timestamp=ticks, SimpleBlock=block)))
        end = time + 1 / format.fps

    yield write
    if seekable and cues:
        size = position + file.write(_elements(Cues=bytes(cues)))
        file.seek(start)
        file.write(_start("Segment", size) + _segment_head(format, float(end * _TICKS), position))


def _segment_head(format: VideoFormat, duration: float | None, cues: int | None) -> bytes:
    """Its length does not depend on the two numbers, so that it can be written again at the end."""
    seek = _elements(Seek=_elements(SeekID=bytes.fromhex(_IDS["Cues"]), SeekPosition=cues))
    info = _elements(
        TimestampScale=_NANOSECONDS // _TICKS,
        Duration=duration,
        MuxingApp=b"segcodec",
        WritingApp=b"segcodec",
    )
    track = _elements(
        TrackNumber=1,
        TrackUID=1,
        TrackType=1,
        FlagLacing=0,
        Language=b"und",
        DefaultDuration=max(1, round(_NANOSECONDS / format.fps)),
        CodecID=b"V_FFV1",
        Video=_video(format),
    )
    return _elements(SeekHead=None if cues is None else seek, Info=info, Tracks=_elements(TrackEntry=track))


def _video(format: VideoFormat) -> bytes:
    video = _elements(
        PixelWidth=format.width,
        PixelHeight=format.height,
        FlagInterlaced=1 if format.field_order in _FIELD_ORDERS else 2,
        FieldOrder=_FIELD_ORDERS.get(format.field_order),
        Colour=_colour(format),
    )
    if format.aspect:
        shape = format.aspect * format.width / format.height
        video += _elements(DisplayWidth=shape.numerator, DisplayHeight=shape.denominator, DisplayUnit=3)
    else:
        video += _elements(DisplayUnit=4)  # unknown
    if format.rotation or format.mirrored:
        # Matroska mirrors before it turns, which reverses the angle.
        roll = ((-format.rotation if format.mirrored else format.rotation) + 180.0) % 360 - 180
        pose = _elements(ProjectionType=0, ProjectionPoseYaw=180.0 * format.mirrored, ProjectionPoseRoll=roll)
        video += _elements(Projection=pose)
    return video


def _colour(format: VideoFormat) -> bytes:
    horizontal, vertical = _SITINGS.get(format.chroma_siting or "", (0, 0))
    colour = _elements(
        MatrixCoefficients=format.matrix,
        ChromaSitingHorz=horizontal,
        ChromaSitingVert=vertical,
        Range=COLOR_RANGES.index(format.color_range),
        TransferCharacteristics=format.transfer,
        Primaries=format.primaries,
    )
    if light := format.content_light:
        colour += _elements(MaxCLL=light.max_cll, MaxFALL=light.max_fall)
    if display := format.mastering_display:
        colour += _elements(MasteringMetadata=_elements(**dict(zip(_MASTERING, display.real, strict=True))))
    return colour


def _start(name: str, size: int) -> bytes:
    return bytes.fromhex(_IDS[name]) + (1 << 56 | size).to_bytes(8)


def _elements(**values: bytes | float | None) -> bytes:
    """EBML elements, leaving out those that are None. Numbers take eight bytes."""
    parts = []
    for name, value in values.items():
        if isinstance(value, bytes):
            parts += [_start(name, len(value)), value]
        elif value is not None:
            parts += [
                bytes.fromhex(_IDS[name]),
                b"\x88",
                struct.pack(">d" if isinstance(value, float) else ">Q", value),
            ]
    return b"".join(parts)
