"""What a Matroska file says before its first block: its tracks, chapters, attachments and tags."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from segcodec.codec.video.ebml import IDS, elements
from segcodec.codec.video.extras import Extras, Tags, Track
from segcodec.codec.video.format import COLOR_RANGES, VideoFormat
from segcodec.codec.video.sound import channel_count

TICKS = 1_000_000  # a second
NANOSECONDS = 1_000_000_000
PICTURE_TRACK = 1  # the others follow it
# Horizontally and vertically: 1 is on the luma sample, 2 is half way to the next.
SITINGS = {"left": (1, 2), "center": (2, 2), "topleft": (1, 1), "top": (2, 1)}

_FIELD_ORDERS = {"top-first": 1, "bottom-first": 6}
_MASTERING = ("RX", "RY", "GX", "GY", "BX", "BY", "WhiteX", "WhiteY", "LuminanceMin", "LuminanceMax")
_TRACK_TYPES = {"video": 1, "audio": 2, "subtitle": 17}
_CODEC_IDS = {
    "aac": "A_AAC", "ac3": "A_AC3", "alac": "A_ALAC", "dts": "A_DTS", "eac3": "A_EAC3", "flac": "A_FLAC",
    "mlp": "A_MLP", "mp1": "A_MPEG/L1", "mp2": "A_MPEG/L2", "mp3": "A_MPEG/L3", "opus": "A_OPUS",
    "truehd": "A_TRUEHD", "vorbis": "A_VORBIS",
    **dict.fromkeys(("pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_s32le"), "A_PCM/INT/LIT"),
    **dict.fromkeys(("pcm_s16be", "pcm_s24be", "pcm_s32be"), "A_PCM/INT/BIG"),
    **dict.fromkeys(("pcm_f32le", "pcm_f64le"), "A_PCM/FLOAT/IEEE"),
    "ass": "S_TEXT/ASS", "dvb_subtitle": "S_DVBSUB", "dvd_subtitle": "S_VOBSUB",
    "hdmv_pgs_subtitle": "S_HDMV/PGS", "subrip": "S_TEXT/UTF8", "webvtt": "D_WEBVTT/SUBTITLES",
}  # fmt: skip
_FLAGS = {
    "forced": "FlagForced",
    "hearing_impaired": "FlagHearingImpaired",
    "visual_impaired": "FlagVisualImpaired",
    "descriptions": "FlagTextDescriptions",
    "original": "FlagOriginal",
    "comment": "FlagCommentary",
}
_FLAC_START = b"fLaC\x80\0\0\x22"  # the only metadata block follows: 34 bytes of stream information
_ALAC_BOX_HEADER = 12  # bytes
_OPUS_PRE_ROLL = 80_000_000  # nanoseconds
_EPOCH = datetime(2001, 1, 1, tzinfo=UTC)


def holds_track(track: Track) -> bool:
    """Whether its packets can be stored as they are."""
    return track.codec in _CODEC_IDS and (track.codec != "aac" or bool(track.extradata))


def segment_info(extras: Extras, duration: float | None, cues: int | None) -> bytes:
    """Its length does not depend on the two numbers, so that it can be written again at the end."""
    seek = elements(Seek=elements(SeekID=bytes.fromhex(IDS["Cues"]), SeekPosition=cues))
    tags = dict(extras.tags)
    info = elements(
        TimestampScale=NANOSECONDS // TICKS,
        Duration=duration,
        Title=tags.get("title"),
        DateUTC=_date(tags.get("creation_time", "")),
        MuxingApp="segcodec",
        WritingApp="segcodec",
    )
    return elements(SeekHead=None if cues is None else seek, Info=info)


def segment_contents(format: VideoFormat, extras: Extras, delays: dict[int, Fraction]) -> bytes:
    """`delays` has, by track id, the seconds of sound that are decoded but not played."""
    video_tags = tuple(pair for pair in extras.video_tags if pair[0] != "language")
    picture = _entry(PICTURE_TRACK, "video", dict(extras.video_tags).get("language"), video_tags) + elements(
        DefaultDuration=max(1, round(NANOSECONDS / format.fps)), CodecID="V_FFV1", Video=_video(format)
    )
    entries = [picture]
    tags = [_tags(extras.tags), _tags(video_tags, TagTrackUID=PICTURE_TRACK)]
    for number, track in enumerate(extras.tracks, PICTURE_TRACK + 1):
        entries.append(
            _entry(number, track.kind, track.language, track.tags) + _track(track, delays[track.id])
        )
        tags.append(_tags(track.tags, TagTrackUID=number))
    tags += [_tags(each.tags, TagChapterUID=number) for number, each in enumerate(extras.chapters, 1)]
    tags += [_tags(each.tags, TagAttachmentUID=number) for number, each in enumerate(extras.attachments, 1)]
    return elements(
        Tracks=_each("TrackEntry", entries),
        Chapters=_chapters(extras) if extras.chapters else None,
        Attachments=_attachments(extras) or None,
        Tags=b"".join(tags) or None,
    )


def _each(name: str, bodies: Iterable[bytes]) -> bytes:
    return b"".join(elements(**{name: body}) for body in bodies)


def _date(text: str) -> int | None:
    """Nanoseconds from Matroska's epoch."""
    with suppress(ValueError, TypeError):  # then it is only a tag
        count = (datetime.fromisoformat(text) - _EPOCH) // timedelta(microseconds=1) * 1000
        return count if abs(count) < 2**63 else None
    return None


def _tags(tags: Tags, **target: int) -> bytes:
    """All but the title, which each thing has a place for."""
    simple = (elements(TagName=name, TagString=value) for name, value in tags if name != "title")
    body = _each("SimpleTag", simple)
    return elements(Tag=elements(Targets=elements(**target)) + body) if body else b""


def _chapters(extras: Extras) -> bytes:
    atoms = []
    for number, chapter in enumerate(extras.chapters, 1):
        start, end = (
            max(0, round((time - extras.start) * NANOSECONDS)) for time in (chapter.start, chapter.end)
        )
        title = dict(chapter.tags).get("title")
        display = None if title is None else elements(ChapString=title, ChapLanguage="und")
        atoms.append(
            elements(ChapterUID=number, ChapterTimeStart=start, ChapterTimeEnd=end, ChapterDisplay=display)
        )
    return elements(EditionEntry=_each("ChapterAtom", atoms))


def _attachments(extras: Extras) -> bytes:
    files = (
        elements(
            FileDescription=dict(each.tags).get("title"),
            FileName=each.name,
            FileMediaType=each.media_type,
            FileData=each.data,
            FileUID=number,
        )
        for number, each in enumerate(extras.attachments, 1)
    )
    return _each("AttachedFile", files)


def _entry(number: int, kind: str, language: str | None, tags: Tags) -> bytes:
    return elements(
        TrackNumber=number,
        TrackUID=number,
        TrackType=_TRACK_TYPES[kind],
        FlagLacing=0,
        Language=language or "und",
        Name=dict(tags).get("title"),
    )


def _track(track: Track, delay: Fraction) -> bytes:
    private = track.extradata
    if track.codec == "flac" and not private.startswith(_FLAC_START[:4]):
        private = _FLAC_START + private
    elif track.codec == "alac":
        private = private[_ALAC_BOX_HEADER:]
    entry = elements(
        FlagDefault=int("default" in track.flags),
        **{_FLAGS[flag]: 1 for flag in track.flags if flag in _FLAGS},
        CodecID=_CODEC_IDS[track.codec],
        CodecPrivate=private or None,
    )
    if track.kind != "audio":
        return entry
    pcm = re.match(r"pcm_\D(\d+)", track.codec)
    audio = elements(
        SamplingFrequency=float(track.sample_rate),
        Channels=channel_count(track),
        BitDepth=int(pcm[1]) if pcm else track.sample_bits or None,
    )
    return entry + elements(
        CodecDelay=round(delay * NANOSECONDS) or None,
        SeekPreRoll=_OPUS_PRE_ROLL if track.codec == "opus" else None,
        Audio=audio,
    )


def _video(format: VideoFormat) -> bytes:
    video = elements(
        PixelWidth=format.width,
        PixelHeight=format.height,
        FlagInterlaced=1 if format.field_order in _FIELD_ORDERS else 2,
        FieldOrder=_FIELD_ORDERS.get(format.field_order),
        Colour=_colour(format),
    )
    if format.aspect:
        shape = format.aspect * format.width / format.height
        video += elements(DisplayWidth=shape.numerator, DisplayHeight=shape.denominator, DisplayUnit=3)
    else:
        video += elements(DisplayUnit=4)  # unknown
    if format.rotation or format.mirrored:
        # Matroska mirrors before it turns, which reverses the angle.
        roll = ((-format.rotation if format.mirrored else format.rotation) + 180.0) % 360 - 180
        pose = elements(ProjectionType=0, ProjectionPoseYaw=180.0 * format.mirrored, ProjectionPoseRoll=roll)
        video += elements(Projection=pose)
    return video


def _colour(format: VideoFormat) -> bytes:
    horizontal, vertical = SITINGS.get(format.chroma_siting or "", (0, 0))
    colour = elements(
        MatrixCoefficients=format.matrix,
        ChromaSitingHorz=horizontal,
        ChromaSitingVert=vertical,
        Range=COLOR_RANGES.index(format.color_range),
        TransferCharacteristics=format.transfer,
        Primaries=format.primaries,
    )
    if light := format.content_light:
        colour += elements(MaxCLL=light.max_cll, MaxFALL=light.max_fall)
    if display := format.mastering_display:
        colour += elements(MasteringMetadata=elements(**dict(zip(_MASTERING, display.real, strict=True))))
    return colour
