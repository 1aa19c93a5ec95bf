"""LPIPS, FID and KID of a clip, from some of its frames."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from segcodec.bench.distributions import frechet_distance, kernel_distance
from segcodec.codec.video import Frame, VideoFormat
from segcodec.codec.video.rgb import to_rgb

NAMES = ("lpips", "fid", "kid")
STRIDE = 5  # frames; odd, so that the samples fall on every layer of a hierarchy
PATCH = 256
MIN_SIDE = 32
FEATURES = 2048  # of a patch
_DISTANCES = {"fid": frechet_distance, "kid": kernel_distance}


def patches(format: VideoFormat) -> Iterator[tuple[slice, slice]]:
    """Squares that do not overlap, centred in the frame. A smaller frame sets their size."""
    side = min(PATCH, format.width, format.height)
    starts = (range(size % side // 2, size - side + 1, side) for size in (format.height, format.width))
    return ((slice(top, top + side), slice(left, left + side)) for top, left in product(*starts))


def treatments(format: VideoFormat, frames: int, metrics: Collection[str]) -> list[str]:
    if set(metrics) & set(NAMES) and min(format.width, format.height) < MIN_SIDE:
        return [f"no LPIPS, FID or KID: they need {MIN_SIDE} samples a side"]
    count = len(range(0, frames, STRIDE)) * len(list(patches(format)))
    if not set(metrics) & set(_DISTANCES) or count >= FEATURES:
        return []
    if count < 2:
        return ["no FID or KID: they need two patches"]
    return [f"FID and KID rest on {count} patches, so compare them only between encodes of this clip"]


class Perceptual:
    """Takes every pair of frames in turn."""

    def __init__(self, format: VideoFormat, metrics: Collection[str]) -> None:
        self._format = format
        self._metrics = set(metrics) & set(NAMES) if min(format.width, format.height) >= MIN_SIDE else set()
        self._distances = {name: distance for name, distance in _DISTANCES.items() if name in self._metrics}
        self._features: tuple[list[np.ndarray], ...] = ([], [])

    def add(self, index: int, reference: Frame, distorted: Frame) -> dict[str, float]:
        """The frame's own scores."""
        if index % STRIDE or not self._metrics:
            return {}
        from segcodec.bench import backbones

        pictures = [to_rgb(frame, self._format) for frame in (reference, distorted)]
        for patch in patches(self._format) if self._distances else ():
            for features, picture in zip(self._features, pictures, strict=True):
                features.append(backbones.inception_features(picture[patch]))
        return {"lpips": backbones.lpips_distance(*pictures)} if "lpips" in self._metrics else {}

    def finish(self) -> dict[str, float]:
        """The scores of the clip as a whole."""
        if len(self._features[0]) < 2:
            return {}
        a, b = (np.array(features, np.float64) for features in self._features)
        return {name: distance(a, b) for name, distance in self._distances.items()}
