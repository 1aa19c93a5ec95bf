"""Writing a benchmark's output folder."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from segcodec.bench.benchmark import Results
from segcodec.bench.clips import Clip
from segcodec.bench.contestants.base import Contestant, Task
from segcodec.bench.deltas import QUALITIES
from segcodec.bench.points import Point, write_csv
from segcodec.bench.report import page, plots

# Our scores and times, by their names in CompressAI's results.
_COMPRESSAI_NAMES = {
    "psnr_y": "psnr-y",
    "psnr_u": "psnr-u",
    "psnr_v": "psnr-v",
    "ms_ssim": "ms-ssim-y",
    "vmaf": "vmaf",
    "encode_wall_seconds": "encoding_time",
    "decode_wall_seconds": "decoding_time",
}


def write_results(results: Results, folder: Path) -> None:
    write_csv(folder / "points.csv", [point.row() for point in results.points])
    write_csv(folder / "summary.csv", [delta.row() for delta in results.deltas])
    _write_json(folder / "results.json", _everything(results))

    (folder / "compressai").mkdir(exist_ok=True)
    for stale in (folder / "compressai").glob("*.json"):
        stale.unlink()
    for index, content in enumerate(_compressai(results), 1):
        name = re.sub(r"[^A-Za-z0-9]+", "-", content["name"]).strip("-")[:80]
        _write_json(folder / "compressai" / f"{index}-{name}.json", content)

    drawn = [(f"rd-{name}", label, plots.rd_curves(results, name)) for name, label in QUALITIES.items()]
    drawn.insert(1, ("speed", "Speed against BD-rate", plots.speed_plot(results)))
    for name, _, svg in drawn:
        if svg:
            (folder / f"{name}.svg").write_bytes(svg)
        else:
            (folder / f"{name}.svg").unlink(missing_ok=True)
    html = page.render(results, {title: svg for _, title, svg in drawn if svg})
    (folder / "report.html").write_text(html, encoding="utf-8")


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2, default=str) + "\n")


def _everything(results: Results) -> dict[str, Any]:
    clip = results.clips[0]
    commands = {
        encoder.label: [
            str(word)
            for word in encoder.encode_command(Task.of(clip, results.plan.structure, encoder.settings[0]))
        ]
        for encoder in results.plan.encoders
        if isinstance(encoder, Contestant)
    }
    return {
        "anchor": results.anchor,
        "conditions": results.conditions,
        "encoders": [
            {"name": name, "version": results.outcome.versions.get(name), "first_command": commands.get(name)}
            for name in results.encoders
        ],
        "clips": [
            {"name": clip.name, "class": clip.group, "frames": clip.frames, "sha256": clip.digest}
            | {name: getattr(clip.format, name) for name in ("width", "height", "pix_fmt", "fps")}
            for clip in results.clips
        ],
        "points": [point.row() for point in results.points],
        "summary": [delta.row() for delta in results.deltas],
        "notes": results.notes,
        "failures": results.outcome.failures,
    }


def _compressai(results: Results) -> Iterator[dict[str, Any]]:
    """For each encoder, the mean over the clips at each setting that all of them have."""
    clips = {clip.name: clip for clip in results.clips}
    for encoder in results.encoders:
        by_setting: dict[str, list[dict[str, float]]] = {}
        for point in results.points:
            if point.encoder == encoder:
                by_setting.setdefault(point.setting, []).append(_compressai_row(point, clips[point.clip]))
        complete = [rows for rows in by_setting.values() if len(rows) == len(clips)]
        if complete:
            names = [name for name in complete[0][0] if all(name in row for rows in complete for row in rows)]
            complete.sort(key=lambda rows: fmean(row["bpp"] for row in rows))
            yield {
                "name": encoder,
                "description": f"{results.plan.structure}; mean of {', '.join(clips)}",
                "results": {name: [fmean(row[name] for row in rows) for rows in complete] for name in names},
            }


def _compressai_row(point: Point, clip: Clip) -> dict[str, float]:
    row = {"bitrate": clip.kbps(point.bytes), "bpp": clip.bpp(point.bytes)}
    row |= {theirs: point.values[ours] for ours, theirs in _COMPRESSAI_NAMES.items() if ours in point.values}
    if "psnr-u" in row:
        row["psnr-yuv"] = (4 * row["psnr-y"] + row["psnr-u"] + row["psnr-v"]) / 6  # their weights, not ours
    return row
