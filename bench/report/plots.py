"""Rate-distortion curves and the plot of speed against BD-rate, as SVG and PDF."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from segcodec.bench.benchmark import Results
from segcodec.bench.deltas import QUALITIES, curve, on_scale, select
from segcodec.bench.means import mean_curve, scopes
from segcodec.bench.perceptual import NAMES as DISTANCES

_STYLE: Any = {
    "text.parse_math": False,  # names are the user's, and may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "segcodec",  # the same results give the same file
    "pdf.fonttype": 42,  # TrueType, as publishers refuse Type 3
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MARKERS = "osD^vPX"
_COLUMNS = 3
_TITLE_LENGTH = 40
FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # and the metadata to leave out

Plot = dict[str, bytes]  # a file in each of FORMATS, or none if there is nothing to draw
_Panels = list[tuple[str, dict[str, list[tuple[float, float]]]]]  # a title, and each encoder's line


def rd_curves(results: Results, quality: str) -> Plot:
    """A panel for each clip."""
    panels: _Panels = []
    for clip in results.clips:
        curves = {name: curve(select(results.points, clip.name, name), quality) for name in results.encoders}
        lines = {name: [(clip.kbps(size), score) for size, score in pairs] for name, pairs in curves.items()}
        panels.append((clip.name, lines))
    return _draw_panels(results, panels, "kbit/s", quality)


def mean_curves(results: Results, quality: str) -> Plot:
    """A panel for each class and for all the clips, unless that would repeat another panel."""
    panels: _Panels = []
    drawn = [[clip] for clip in results.clips]
    for _, scope, clips in scopes(results.clips):
        if clips not in drawn:
            drawn.append(clips)
            means = {name: mean_curve(clips, results.points, name).values() for name in results.encoders}
            lines = {
                name: [(row["bpp"], on_scale(quality, row[quality])) for row in rows if quality in row]
                for name, rows in means.items()
            }
            panels.append((f"{scope}, mean of {len(clips)} clips", lines))
    return _draw_panels(results, panels, "Bits per pixel", quality)


def _draw_panels(results: Results, panels: _Panels, rate_label: str, quality: str) -> Plot:
    panels = [(title, lines) for title, lines in panels if any(lines.values())]
    if not panels:
        return {}
    columns, rows = min(_COLUMNS, len(panels)), math.ceil(len(panels) / _COLUMNS)
    shown = [name for name in results.encoders if any(lines[name] for _, lines in panels)]
    with _styled():
        figure = Figure((max(6, 3.6 * columns), 3 * rows + 0.6), layout="constrained")
        for index, (title, lines) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, index)
            for name in shown:
                axes.plot(*zip(*lines[name], strict=True), **_look(results, name))
            title = title if len(title) <= _TITLE_LENGTH else "…" + title[-_TITLE_LENGTH:]
            axes.set(title=title, xlabel=rate_label, ylabel=_axis_label(quality))
            _log_x(axes)
        return _files(figure, results, shown)


def _axis_label(quality: str) -> str:
    if quality in DISTANCES:
        return f"-10 log10 {QUALITIES[quality]}"
    return QUALITIES[quality] + ("" if quality.startswith("vmaf") else " (dB)")


def speed_plot(results: Results) -> Plot:
    """Each encoder that has an overall BD-rate and a time on every clip."""
    pixels = fmean(clip.frames * clip.format.width * clip.format.height for clip in results.clips)
    places = {}
    for delta in results.deltas:
        if delta.level == "overall" and delta.clips == len(results.clips):
            rate = 0.0 if delta.encoder == results.anchor else delta.values.get("bd_rate_psnr_yuv")
            if rate is not None and (seconds := delta.values.get("encode_cpu_seconds")):
                places[delta.encoder] = (pixels / seconds / 1e6, rate)
    if len(places) < 2:
        return {}
    with _styled():
        figure = Figure((7, 4.4), layout="constrained")
        axes = figure.add_subplot()
        for name, place in places.items():
            axes.plot(*place, **_look(results, name, size=9))
        axes.set(xlabel="Encoding speed (Mpixel per CPU second)", ylabel="BD-rate on PSNR-YUV (%)")
        axes.set_title("Lower and further right is better")
        _log_x(axes)
        return _files(figure, results, list(places))


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the viewer's fonts draw the text
        yield


def _look(results: Results, encoder: str, size: int = 4) -> dict[str, Any]:
    index = results.encoders.index(encoder)
    look = {
        "color": f"C{index % 10}",
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": size,
        "linewidth": 1.3,
    }
    stored = any(point.stored for point in results.points if point.encoder == encoder)
    return look | {"linestyle": "--", "markerfacecolor": "none"} if stored else look


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _files(figure: Figure, results: Results, encoders: list[str]) -> Plot:
    handles = [Line2D([], [], **_look(results, name)) for name in encoders]
    fitting = int(figure.get_figwidth() / (0.07 * max(map(len, encoders)) + 0.6))
    figure.legend(handles, encoders, loc="outside lower center", ncols=max(1, fitting), frameon=False)
    files = {}
    for format, metadata in FORMATS.items():
        figure.savefig(file := io.BytesIO(), format=format, metadata=metadata)
        figure.set_layout_engine("none")  # the layout takes most of the time, and serves every format
        files[format] = file.getvalue()
    return files
