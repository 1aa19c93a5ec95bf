"""Training pairs for SEDA: units as the network sees them in the loop, and their errors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from segcodec.codec.encoder.observer import Observer
from segcodec.codec.format.state import CTU, FrameState, Picture
from segcodec.codec.networks.inputs import QUANTA, Layer, Tile, gather_tile, new_tile
from segcodec.codec.networks.seda import INPUTS
from segcodec.codec.training.corpus import Corpus
from segcodec.codec.video.files import open_output
from segcodec.kernels.maps import ZERO, channels_of

SIDE = CTU // 2
PAIR = np.dtype(
    [
        ("features", np.int8, (SIDE, SIDE, sum(form.count for form in INPUTS.values()))),
        ("luma", np.int16, (3, CTU, CTU)),  # current and references, at 10 bits
        ("errors", np.float16, (6, SIDE, SIDE)),  # in quanta: the four luma phases, U and V
        ("quantum", np.float32),
        ("frame_errors", np.float32, 3),  # the tile's mean squares, by plane
        ("layer", np.int32),  # -1 in a key frame
        ("interest", np.float32),  # how often to draw it: flat units teach little
    ]
)
# The share of its units that a frame gives, by layer: each layer matters about as much as the others.
_PRESET_SHARES = (0.7, 0.3, 0)
_SHARES = (1, 1, 1, 1, 0.55, 0.3)


def tile_pairs(
    tile: Tile, frame: FrameState, source: Picture, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """From a gathered 4:2:0 tile at the frame's corner."""
    height, width, quantum = tile.samples.height, tile.samples.width, QUANTA[frame.qp] / 64
    features = np.dstack([channels_of(getattr(tile, name)) for name in INPUTS]) - ZERO
    luma = np.array([tile.planes[0][layer].origin for layer in range(Layer.RESIDUAL)])
    y, u, v = (
        source.planes[plane].origin[: height * scale, : width * scale]
        - tile.planes[plane][Layer.CURRENT].origin[: height * scale, : width * scale]
        for plane, scale in enumerate((2, 1, 1))
    )
    errors = np.array([y[::2, ::2], y[::2, 1::2], y[1::2, ::2], y[1::2, 1::2], u, v]) / quantum
    means = [np.square(plane / quantum).mean() for plane in (y, u, v)]
    for top in range(0, height - SIDE + 1, SIDE):
        for left in range(0, width - SIDE + 1, SIDE):
            if random.random() < _SHARES[frame.layer]:
                rows, columns = slice(top, top + SIDE), slice(left, left + SIDE)
                samples = luma[:, 2 * top : 2 * top + CTU, 2 * left : 2 * left + CTU]
                layer = -1 if frame.is_key else frame.layer
                own = features[rows, columns]
                interest = (2 + np.minimum(abs(own[..., :4]), 40).mean()) * (1.5 if frame.is_key else 1)
                yield np.array(
                    (own, samples, errors[:, rows, columns], quantum, means, layer, interest), PAIR
                )


def make_pairs(corpus: Corpus, path: Path, length: int, seed: int, model: Path | None) -> None:
    """Codes an excerpt of each clip, with this model in the loop or with none."""
    tile, random = new_tile(), np.random.default_rng(seed)

    def keep(frame: FrameState, source: Picture) -> None:
        gather_tile(tile, frame, 0, 0)
        for pair in tile_pairs(tile, frame, source, random):
            file.write(pair.tobytes())

    with open_output(path, overwrite=True) as file:
        for excerpt in corpus.excerpts(length, 1, _PRESET_SHARES, seed):
            excerpt.encode(
                observer=Observer(before_seda=keep), model=model, disable=frozenset() if model else {"seda"}
            )


def open_pairs(path: Path) -> np.ndarray:
    return np.memmap(path, PAIR, "r") if path.stat().st_size else np.empty(0, PAIR)
