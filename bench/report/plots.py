"""Rate-distortion curves and the plot of speed against BD-rate, as SVG."""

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
from segcodec.bench.deltas import QUALITIES, curve, select

_STYLE: Any = {
    "text.parse_math": False,  # names are the user's, and may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "segcodec",  # the same results give the same file
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MARKERS = "osD^vPX"
_COLUMNS = 3
_TITLE_LENGTH = 40


def rd_curves(results: Results, quality: str) -> bytes | None:
    """A panel for each clip. None if no encoder has that score."""
    curves = {
        clip: {
            name: pairs
            for name in results.encoders
            if (pairs := curve(select(results.points, clip.name, name), quality))
        }
        for clip in results.clips
    }
    curves = {clip: lines for clip, lines in curves.items() if lines}
    if not curves:
        return None
    columns, rows = min(_COLUMNS, len(curves)), math.ceil(len(curves) / _COLUMNS)
    with _styled():
        figure = Figure((max(6, 3.6 * columns), 3 * rows + 0.6), layout="constrained")
        for index, (clip, lines) in enumerate(curves.items(), 1):
            axes = figure.add_subplot(rows, columns, index)
            for name, pairs in lines.items():
                axes.plot(
                    [clip.kbps(size) for size, _ in pairs], [q for _, q in pairs], **_look(results, name)
                )
            title = clip.name if len(clip.name) <= _TITLE_LENGTH else "…" + clip.name[-_TITLE_LENGTH:]
            unit = "" if quality == "vmaf" else " (dB)"
            axes.set(title=title, xlabel="kbit/s", ylabel=QUALITIES[quality] + unit)
            _log_x(axes)
        shown = [name for name in results.encoders if any(name in lines for lines in curves.values())]
        return _svg(figure, results, shown)


def speed_plot(results: Results) -> bytes | None:
    """Each encoder that has an overall BD-rate and a time on every clip."""
    pixels = fmean(clip.frames * clip.format.width * clip.format.height for clip in results.clips)
    places = {}
    for delta in results.deltas:
        if delta.level == "overall" and delta.clips == len(results.clips):
            rate = 0.0 if delta.encoder == results.anchor else delta.values.get("bd_rate_psnr_yuv")
            if rate is not None and (seconds := delta.values.get("encode_cpu_seconds")):
                places[delta.encoder] = (pixels / seconds / 1e6, rate)
    if len(places) < 2:
        return None
    with _styled():
        figure = Figure((7, 4.4), layout="constrained")
        axes = figure.add_subplot()
        for name, place in places.items():
            axes.plot(*place, **_look(results, name, size=9))
        axes.set(xlabel="Encoding speed (Mpixel per CPU second)", ylabel="BD-rate on PSNR-YUV (%)")
        axes.set_title("Lower and further right is better")
        _log_x(axes)
        return _svg(figure, results, list(places))


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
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


def _svg(figure: Figure, results: Results, encoders: list[str]) -> bytes:
    handles = [Line2D([], [], **_look(results, name)) for name in encoders]
    fitting = int(figure.get_figwidth() / (0.07 * max(map(len, encoders)) + 0.6))
    figure.legend(handles, encoders, loc="outside lower center", ncols=max(1, fitting), frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
