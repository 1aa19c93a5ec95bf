"""Never-compressed video from a photograph: layers that move, zoom, turn and hide each other."""

import numpy as np

from segcodec.codec.video import Frame

_SPEEDS = (0.0, 0.3, 1.0, 3.0, 8.0)  # of a layer, in samples a frame


def _mirrored(places: np.ndarray, length: int) -> np.ndarray:
    return np.minimum(places % (2 * length), ~places % (2 * length))


def _sampled(plane: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """By cubic interpolation, which leaves the aliasing of a camera that resolves more than it records."""
    places, weights = [], []
    for position, length in zip((y, x), plane.shape, strict=True):
        whole = np.floor(position)
        t = position - whole
        places.append([_mirrored(whole.astype(np.int32) + tap, length) for tap in range(-1, 3)])
        bend = 0.75 * t * (1 - t)
        smooth = t * t * (3 - 2 * t)
        weights.append([-bend * (1 - t), 1 - smooth + bend * t, smooth + bend * (1 - t), -bend * t])
    result = np.zeros_like(x)
    for row, down in zip(places[0], weights[0], strict=True):
        result += down * sum(
            plane[row, column] * across for column, across in zip(places[1], weights[1], strict=True)
        )
    return result


def _path(length: int, speed: float, random: np.random.Generator) -> np.ndarray:
    """[frame][x, y, log of the zoom, angle], with a velocity that wanders."""
    velocity = random.normal(0, 1, 4) + np.cumsum(random.normal(0, 0.15, (length, 4)), axis=0)
    return np.cumsum(velocity * speed * (1, 0.5, 0.003, 0.0015), axis=0).astype(np.float32)


def animate(picture: Frame, length: int, size: tuple[int, int], random: np.random.Generator) -> list[Frame]:
    """`picture` is 8-bit 4:2:0, and `size` is an even height and width."""
    planes, grid = [plane.astype(np.float32) for plane in picture], np.indices(size, np.float32)
    canvas = [np.zeros((length, size[0] >> shift, size[1] >> shift), np.float32) for shift in (0, 1, 1)]
    for layer in range(random.integers(1, 5)):
        path, scale = _path(length, random.choice(_SPEEDS[layer > 0 :]), random), random.uniform(0.95, 1.4)
        centre, origin = random.random(2) * size, random.uniform(0.3, 0.7, 2) * planes[0].shape
        radii, lobes = random.uniform(0.1, 0.4, 2) * size, random.integers(2, 7)
        for time, (right, down, zoom, angle) in enumerate(path):
            y, x = grid[0] - np.float32(centre[0] + down), grid[1] - np.float32(centre[1] + right)
            cosine, sine = np.exp(zoom) * np.cos(angle), np.exp(zoom) * np.sin(angle)
            y, x = cosine * y + sine * x, cosine * x - sine * y
            outline = 1 + 0.25 * np.sin(lobes * np.arctan2(y, x)) - np.hypot(y / radii[0], x / radii[1])
            cover = np.clip(outline * radii.min() + 0.5, 0, 1) if layer else np.ones(size)
            for index, (plane, frames) in enumerate(zip(planes, canvas, strict=True)):
                step = 2 if index else 1
                share = cover[::step, ::step]
                at = [
                    (np.float32(scale) * axis[::step, ::step][share > 0] + np.float32(start)) / step
                    for axis, start in zip((y, x), origin, strict=True)
                ]
                under = frames[time][share > 0]
                frames[time][share > 0] = under + share[share > 0] * (_sampled(plane, *at) - under)
    return list(zip(*(np.clip(np.round(frames), 0, 255).astype(np.uint8) for frames in canvas), strict=True))
