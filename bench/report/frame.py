"""Drawing how one frame was coded."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from segcodec.codec.decoder.inspection import Inspection
from segcodec.codec.format.state import Mode, Tree

_MODES = {
    Mode.INTRA: ("intra", "#d55e00"),
    Mode.VECTOR: ("coded vector", "#0072b2"),
    Mode.AFFINE: ("coded affine", "#56b4e9"),
    Mode.MERGE: ("merge", "#009e73"),
    Mode.OFFSET: ("merge with offset", "#f0e442"),
    Mode.WEDGE: ("wedge", "#cc79a7"),
    Mode.SUBBLOCK: ("affine merge", "#e69f00"),
}
_LIST_COLOURS = ("#00e5ff", "#ff9100")
_DPI = 100
_PANEL_SIDES = (640, 1920)  # the least and the most pixels on a panel's longer side
_MOST_ARROWS = 60  # across a panel


def _outlines(blocks: np.ndarray, **style: Any) -> PolyCollection:
    x, y, width, height = (blocks[name].astype(float) for name in ("x", "y", "width", "height"))
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
    return PolyCollection(list(corners.transpose(2, 0, 1)), **style)


def _draw_modes(axes: Any, blocks: np.ndarray) -> None:
    colours = [_MODES[mode][1] for mode in blocks["mode"]]
    axes.add_collection(_outlines(blocks, facecolors=colours, edgecolors="black", linewidths=0.3, alpha=0.55))
    entries = [Patch(color=_MODES[mode][1], label=_MODES[mode][0]) for mode in np.unique(blocks["mode"])]
    axes.legend(
        handles=entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False, fontsize=8
    )


def _draw_motion(axes: Any, motion: np.ndarray) -> None:
    step = -(-max(motion.shape) // _MOST_ARROWS)
    y, x = np.indices(motion.shape)[:, ::step, ::step] * 8 + 4
    for side, colour in enumerate(_LIST_COLOURS):
        cells = motion[::step, ::step]
        used = cells["reference"][..., side] >= 0
        if used.any():
            across, down = cells["vector"][used, side].T / 16
            axes.quiver(
                x[used],
                y[used],
                across,
                down,
                color=colour,
                angles="xy",
                scale_units="xy",
                scale=1,
                width=0.002,
            )
    entries = [Patch(color=colour, label=f"list {side}") for side, colour in enumerate(_LIST_COLOURS)]
    axes.legend(
        handles=entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize=8
    )


def _bit_density(seen: Inspection) -> np.ndarray:
    density = np.zeros(2 * np.array(seen.motion.shape))
    for x, y, width, height, bits in seen.blocks[["x", "y", "width", "height", "bits"]].tolist():
        density[y // 4 : (y + height) // 4, x // 4 : (x + width) // 4] += bits / (width * height)
    return density


def draw_frame(seen: Inspection) -> Figure:
    height, width = seen.luma.shape
    scale = np.clip(max(width, height), *_PANEL_SIDES) / max(width, height) / _DPI
    figure = Figure((3 * max(width * scale, 4) + 0.6, 2 * (height * scale + 1.1)), _DPI, layout="constrained")
    picture, partitions, modes, motion, bits, change = panels = figure.subplots(2, 3).ravel()
    extent, blocks = (0, width, height, 0), seen.blocks[seen.blocks["tree"] != Tree.CHROMA]
    for axes in (picture, partitions, modes, motion):
        axes.imshow(seen.luma, "gray", vmin=0, vmax=255, extent=extent)
    partitions.add_collection(_outlines(blocks, facecolors="none", edgecolors="#ffeb3b", linewidths=0.5))
    _draw_modes(modes, blocks)
    _draw_motion(motion, seen.motion)
    density, reach = _bit_density(seen), max(float(np.percentile(np.abs(seen.seda_change), 99.9)), 1)
    whole = 0, 4 * density.shape[1], 4 * density.shape[0], 0
    images = (
        bits.imshow(np.maximum(density, 1e-3), "magma", LogNorm(1e-3, 8), extent=whole),
        change.imshow(seen.seda_change, "RdBu_r", vmin=-reach, vmax=reach, extent=extent),
    )
    for image in images:
        figure.colorbar(image, cax=image.axes.inset_axes((0.2, -0.06, 0.6, 0.03)), orientation="horizontal")
    titles = (
        f"Frame {seen.index}: {'key frame' if seen.is_key else f'layer {seen.layer}'}, QP {seen.qp}",
        f"Partitions: {len(blocks):,} blocks",
        "Modes",
        "Motion" + ": none in a key frame" * seen.is_key,
        f"Bits per pixel ({seen.blocks['bits'].sum():,} bits in all)",
        "What SEDA changed, in 8-bit levels" if seen.seda_change.any() else "SEDA changed no luma",
    )
    for axes, title in zip(panels, titles, strict=True):
        axes.set(title=title, xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    return figure
