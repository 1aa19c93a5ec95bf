"""segcodec info"""

import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import click

from segcodec.cli.terminal import printable
from segcodec.codec import ContentLight, MasteringDisplay, StreamInfo, Track, read_info
from segcodec.codec.container.index import TrackTotals
from segcodec.codec.networks.names import model_name
from segcodec.codec.video.format import METADATA_LABELS

# The common codes of ITU-T H.273.
_CODE_NAMES = {
    "primaries": {
        1: "BT.709",
        5: "BT.601 625",
        6: "BT.601 525",
        9: "BT.2020",
        11: "DCI-P3",
        12: "Display P3",
    },
    "transfer": {1: "BT.709", 6: "BT.601", 8: "linear", 13: "sRGB", 14: "BT.2020", 16: "PQ", 18: "HLG"},
    "matrix": {0: "identity", 1: "BT.709", 5: "BT.601 625", 6: "BT.601 525", 8: "YCgCo", 9: "BT.2020"},
}


@click.command()
@click.argument("source", metavar="IN.sgc")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--check", is_flag=True, help="Read the whole stream, and check every byte's checksum.")
def info(source: str, as_json: bool, check: bool) -> None:
    """Describe a stream."""
    stream = read_info(source, check=check)
    if as_json:
        click.echo(json.dumps(_record(stream), indent=2))
        return
    rows = [*_rows(stream).items(), *_extra_rows(stream)]
    width = max(len(label) for label, _ in rows)
    click.echo("\n".join(printable(f"{label:<{width}}  {text}") for label, text in rows))


def _record(stream: StreamInfo) -> dict[str, Any]:
    header, format, extras = stream.header, stream.format, stream.extras
    return {
        "width": format.width,
        "height": format.height,
        "pix_fmt": format.pix_fmt,
        "chroma": format.chroma,
        "depth": format.depth,
        "fps": _plain(format.fps),
        "variable_rate": stream.variable_rate,
        "frames": stream.frames,
        "key_frames": stream.key_frames,
        "duration": float(stream.duration),
        "bytes": stream.size,
        "kbps": stream.kbps,
        "metadata": {name: _plain(value) for name, value in format.metadata.items()},
        "version": header.version,
        "tools": _tools(stream),
        "tables": header.tables,
        "networks": header.networks,
        "picture_bytes": stream.picture_size,
        "tracks": list(map(_track_record, extras.tracks, stream.track_totals)),
        "chapters": [
            {"start": float(each.start), "end": float(each.end), "tags": dict(each.tags)}
            for each in extras.chapters
        ],
        "attachments": [
            {"name": each.name, "media_type": each.media_type, "bytes": len(each.data)}
            for each in extras.attachments
        ],
        "tags": dict(extras.tags),
        "video_tags": dict(extras.video_tags),
    }


def _track_record(track: Track, totals: TrackTotals) -> dict[str, Any]:
    names = "id", "kind", "codec", "language", "flags", *("sample_rate", "layout") * (track.kind == "audio")
    counts = {"tags": dict(track.tags), "packets": totals.packets, "bytes": totals.size}
    return {name: getattr(track, name) for name in names} | counts


def _plain(value: Any) -> Any:
    if isinstance(value, Fraction):
        return f"{value.numerator}/{value.denominator}"
    return value._asdict() if isinstance(value, MasteringDisplay | ContentLight) else value


def _tools(stream: StreamInfo) -> list[str]:
    return [str(tool.name).lower() for tool in stream.header.tools]


def _rows(stream: StreamInfo) -> dict[str, str]:
    header, format = stream.header, stream.format
    networks = ", SEDA with " + " and ".join(map(model_name, header.networks)) if header.networks else ""
    picture = f", of which the picture takes {stream.picture_kbps:,.1f}" if stream.extras else ""
    return {
        "size": f"{format.width}x{format.height}",
        "pixel format": format.pix_fmt,
        "frame rate": f"{format.fps} fps" + (", with variable timestamps" if stream.variable_rate else ""),
        "frames": f"{stream.frames:,}",
        "key frames": f"{len(stream.key_frames):,}",
        "duration": f"{float(stream.duration):.3f} s",
        "bytes": f"{stream.size:,}",
        "bit rate": f"{stream.kbps:,.1f} kbit/s" + picture,
        **{METADATA_LABELS[name]: _in_words(name, value) for name, value in format.metadata.items()},
        "tools": ", ".join(_tools(stream)) or "none",
        "format": f"version {header.version}, table set {header.tables}{networks}",
    }


def _extra_rows(stream: StreamInfo) -> Iterator[tuple[str, str]]:
    extras = stream.extras
    for track, totals in zip(extras.tracks, stream.track_totals, strict=True):
        sound = [f"{track.sample_rate} Hz", track.layout] if track.kind == "audio" else []
        words = [track.codec, track.language, *sound, *track.flags, *map(": ".join, track.tags)]
        words.append(f"{totals.size:,} bytes in {totals.packets:,} packet{'s' * (totals.packets != 1)}")
        yield f"{track.kind} {track.id}", ", ".join(filter(None, words))
    for chapter in extras.chapters:
        times = f"{float(chapter.start):.3f} to {float(chapter.end):.3f} s"
        yield "chapter", ", ".join([times, *(value for _, value in chapter.tags)])
    for each in extras.attachments:
        yield "attachment", ", ".join(filter(None, [each.name, each.media_type, f"{len(each.data):,} bytes"]))
    yield from (("tag", ": ".join(tag)) for tag in extras.tags)
    yield from (("picture's tag", ": ".join(tag)) for tag in extras.video_tags)


def _in_words(name: str, value: Any) -> str:
    match name:
        case "aspect":
            return f"{value.numerator}:{value.denominator}"
        case "rotation":
            return f"{value} degrees anticlockwise"
        case "mirrored":
            return "left to right"
        case "content_light":
            return f"MaxCLL {value.max_cll}, MaxFALL {value.max_fall}"
        case "mastering_display":
            return "R({:g}, {:g}) G({:g}, {:g}) B({:g}, {:g}) white({:g}, {:g}), {:g} to {:g} nits".format(
                *value.real
            )
    return _CODE_NAMES.get(name, {}).get(value, str(value))
