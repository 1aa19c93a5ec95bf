"""The report as one web page that needs no other file."""

import base64
import math
from collections.abc import Mapping
from pathlib import Path

import jinja2

from segcodec.bench.benchmark import Results
from segcodec.bench.clips import Clip
from segcodec.bench.deltas import select
from segcodec.bench.points import Point
from segcodec.bench.report.tables import cost_tables, rate_tables, remarks


def render(results: Results, plots: Mapping[str, bytes]) -> str:
    """`plots` are SVG files by title."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        results=results,
        rate_tables=rate_tables(results),
        cost_tables=cost_tables(results),
        remarks=remarks(results),
        plots=plots,
        crops={clip.name: row for clip in results.clips if (row := _crops(results, clip))},
    )


def _crops(results: Results, clip: Clip) -> list[tuple[str, str, bytes]]:
    """(name, caption, PNG) of the source, then of each encoder at about the same low rate."""
    curves = [select(results.outcome.points, clip.name, encoder) for encoder in results.encoders]
    curves = [points for points in curves if points]
    if not curves:
        return []
    targets = (point.bytes for points in curves for point in points[:2])
    choices = ([_nearest(points, target) for points in curves] for target in targets)
    row = [("Source", "", results.outcome.originals[clip.name].read_bytes())]
    for point in min(choices, key=lambda chosen: max(p.bytes for p in chosen) / min(p.bytes for p in chosen)):
        assert point.crop
        caption = f"{clip.kbps(point.bytes):.0f} kbit/s, {point.values['psnr_yuv']:.2f} dB"
        row.append((point.encoder, caption, point.crop.read_bytes()))
    return row


def _nearest(points: list[Point], size: int) -> Point:
    return min(points, key=lambda point: abs(math.log(point.bytes / size)))
