"""Writing a benchmark's output folder."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from segcodec.bench.benchmark import Results
from segcodec.bench.contestants.base import Contestant, Task
from segcodec.bench.deltas import QUALITIES
from segcodec.bench.means import mean_curve, scopes
from segcodec.bench.metrics import SCORES
from segcodec.bench.points import write_csv
from segcodec.bench.report import latex, page, plots

# Our rates, scores and times, by their names in CompressAI's results.
_COMPRESSAI_NAMES = {
    "kbps": "bitrate",
    "bpp": "bpp",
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
    write_csv(folder / "means.csv", _mean_rows(results))
    _write_json(folder / "results.json", _everything(results))

    (folder / "compressai").mkdir(exist_ok=True)
    for stale in (folder / "compressai").glob("*.json"):
        stale.unlink()
    for index, content in enumerate(_compressai(results), 1):
        name = re.sub(r"[^A-Za-z0-9]+", "-", content["name"]).strip("-")[:80]
        _write_json(folder / "compressai" / f"{index}-{name}.json", content)

    (folder / "tables.tex").write_text(latex.render(results), encoding="utf-8")
    shown = {}
    for name, title, plot in _plots(results):
        for format in plots.FORMATS:
            if plot:
                (folder / f"{name}.{format}").write_bytes(plot[format])
                shown[title] = plot["svg"]
            else:
                (folder / f"{name}.{format}").unlink(missing_ok=True)
    (folder / "report.html").write_text(page.render(results, shown), encoding="utf-8")


def _plots(results: Results) -> Iterator[tuple[str, str, plots.Plot]]:
    """Each one's file name and title, in the page's order."""
    for quality, label in QUALITIES.items():
        yield f"mean-{quality}", f"{label}, mean curves", plots.mean_curves(results, quality)
        yield f"rd-{quality}", label, plots.rd_curves(results, quality)
        if quality == "psnr_yuv":
            yield "speed", "Speed against BD-rate", plots.speed_plot(results)


def _mean_rows(results: Results) -> list[dict[str, object]]:
    return [
        {"level": level, "scope": scope, "encoder": encoder, "setting": setting}
        | {name: means.get(name) for name in ("kbps", "bpp", *SCORES)}
        for level, scope, clips in scopes(results.clips)
        for encoder in results.encoders
        for setting, means in mean_curve(clips, results.points, encoder).items()
    ]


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
    names = ", ".join(clip.name for clip in results.clips)
    for encoder in results.encoders:
        if rows := list(map(_compressai_row, mean_curve(results.clips, results.points, encoder).values())):
            yield {
                "name": encoder,
                "description": f"{results.plan.structure}; mean of {names}",
                "results": {name: [row[name] for row in rows] for name in rows[0]},
            }


def _compressai_row(means: dict[str, float]) -> dict[str, float]:
    row = {theirs: means[ours] for ours, theirs in _COMPRESSAI_NAMES.items() if ours in means}
    if "psnr-u" in row:
        row["psnr-yuv"] = (4 * row["psnr-y"] + row["psnr-u"] + row["psnr-v"]) / 6  # their weights, not ours
    return row
