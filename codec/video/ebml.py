"""The elements of a Matroska file (RFC 8794 and RFC 9559)."""

import struct

from segcodec.codec.errors import SegcodecError

UNKNOWN_SIZE = 2**56 - 1
IDS = {
    "EBML": "1A45DFA3", "DocType": "4282", "DocTypeVersion": "4287", "DocTypeReadVersion": "4285",
    "Segment": "18538067", "SeekHead": "114D9B74", "Seek": "4DBB", "SeekID": "53AB", "SeekPosition": "53AC",
    "Info": "1549A966", "TimestampScale": "2AD7B1", "Duration": "4489", "MuxingApp": "4D80",
    "WritingApp": "5741", "Title": "7BA9", "DateUTC": "4461",

    "Tracks": "1654AE6B", "TrackEntry": "AE", "TrackNumber": "D7", "TrackUID": "73C5", "TrackType": "83",
    "FlagLacing": "9C", "FlagDefault": "88", "FlagForced": "55AA", "FlagHearingImpaired": "55AB",
    "FlagVisualImpaired": "55AC", "FlagTextDescriptions": "55AD", "FlagOriginal": "55AE",
    "FlagCommentary": "55AF", "Name": "536E", "Language": "22B59C", "DefaultDuration": "23E383",
    "CodecID": "86", "CodecPrivate": "63A2", "CodecDelay": "56AA", "SeekPreRoll": "56BB",
    "Audio": "E1", "SamplingFrequency": "B5", "Channels": "9F", "BitDepth": "6264",

    "Video": "E0", "PixelWidth": "B0", "PixelHeight": "BA", "DisplayWidth": "54B0", "DisplayHeight": "54BA",
    "DisplayUnit": "54B2", "FlagInterlaced": "9A", "FieldOrder": "9D", "Colour": "55B0",
    "MatrixCoefficients": "55B1", "ChromaSitingHorz": "55B7", "ChromaSitingVert": "55B8", "Range": "55B9",
    "TransferCharacteristics": "55BA", "Primaries": "55BB", "MaxCLL": "55BC", "MaxFALL": "55BD",
    "MasteringMetadata": "55D0", "RX": "55D1", "RY": "55D2", "GX": "55D3", "GY": "55D4", "BX": "55D5",
    "BY": "55D6", "WhiteX": "55D7", "WhiteY": "55D8", "LuminanceMax": "55D9", "LuminanceMin": "55DA",
    "Projection": "7670", "ProjectionType": "7671", "ProjectionPoseYaw": "7673", "ProjectionPoseRoll": "7675",

    "Cluster": "1F43B675", "Timestamp": "E7", "SimpleBlock": "A3", "BlockGroup": "A0", "Block": "A1",
    "BlockDuration": "9B", "DiscardPadding": "75A2", "Cues": "1C53BB6B", "CuePoint": "BB", "CueTime": "B3",
    "CueTrackPositions": "B7", "CueTrack": "F7", "CueClusterPosition": "F1",

    "Chapters": "1043A770", "EditionEntry": "45B9", "ChapterAtom": "B6", "ChapterUID": "73C4",
    "ChapterTimeStart": "91", "ChapterTimeEnd": "92", "ChapterDisplay": "80", "ChapString": "85",
    "ChapLanguage": "437C", "Attachments": "1941A469", "AttachedFile": "61A7", "FileDescription": "467E",
    "FileName": "466E", "FileMediaType": "4660", "FileData": "465C", "FileUID": "46AE", "Tags": "1254C367",
    "Tag": "7373", "Targets": "63C0", "TagTrackUID": "63C5", "TagChapterUID": "63C4",
    "TagAttachmentUID": "63C6", "SimpleTag": "67C8", "TagName": "45A3", "TagString": "4487",
}  # fmt: skip


def opening(name: str, size: int) -> bytes:
    return bytes.fromhex(IDS[name]) + (1 << 56 | size).to_bytes(8)


def elements(**values: bytes | str | float | None) -> bytes:
    """Those that are None are left out. Numbers take eight bytes."""
    parts = []
    for name, value in values.items():
        if isinstance(value, str):
            # Some readers stop at bytes that are not UTF-8, so those are spelt out.
            value = value.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace").encode()
        if isinstance(value, bytes):
            parts += [opening(name, len(value)), value]
        elif value is not None:
            if abs(value) >= 2**63:
                raise SegcodecError(f"Matroska cannot hold a {name} of {value}")
            number = struct.pack(">d" if isinstance(value, float) else ">q", value)
            parts += [bytes.fromhex(IDS[name]), b"\x88", number]
    return b"".join(parts)
