"""OpenPose's JSON, and where it puts hands and faces."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.files import naming, open_output, partial_name, reporting
from segcodec.codec.video.paths import StrPath, is_special

Box = tuple[int, int, int, int]  # x, y, width, height
Person = dict[str, np.ndarray]  # by part: [point](x, y, confidence), in pixels

PARTS = ("pose", "face", "hand_left", "hand_right")
# These points are the same in OpenPose's BODY_25, COCO and MPI.
_NOSE, _NECK, _SHOULDERS = 0, 1, (2, 5)
_FOREARMS = {"hand_right": (3, 4), "hand_left": (6, 7)}  # elbow and wrist
_SURE = 0.1  # the least confidence of a point that counts
_FEWEST = 5  # points that outline a part
_MARGIN = 0.12  # around them, as a share of their longer side. Points lie on bones, not on the outline
_FOREHEAD = 0.2  # likewise, above the brows
# For a part with no points of its own, in shoulder widths.
_FACE_SIDE, _HAND_SIDE = 0.6, 0.5
_HAND_REACH = 0.3  # of the forearm, from the wrist to the hand's middle
_FARTHEST = 1e6  # pixels
_NAME = re.compile(r"(.*?)(\d+)(?:_keypoints)?\.json", re.IGNORECASE)


def read_poses(path: StrPath, size: tuple[int, int]) -> Iterator[list[Person]]:
    """The people in each frame, from a folder with a file for each, or from a file with one or a list."""
    if not os.path.isdir(path):
        yield from _read_file(Path(path), size)
        return
    with reporting("read", path):
        found = [match for name in os.listdir(path) if name[0] != "." and (match := _NAME.fullmatch(name))]
    if len(videos := sorted({match[1] for match in found})) != 1:
        cause = (
            f"poses of several videos, such as {videos[0]} and {videos[1]}"
            if videos
            else "no numbered .json files"
        )
        raise SegcodecError(f"{path} has {cause}")
    files = sorted({int(match[2]): Path(path, match[0]) for match in found}.items())
    for (number, file), (following, _) in pairwise([*files, (files[-1][0] + 1, files[-1][1])]):
        people = next(_read_file(file, size))
        yield from (people for _ in range(following - number))  # a frame with no file is like the last


def _read_file(path: Path, size: tuple[int, int]) -> Iterator[list[Person]]:
    with naming(path):
        try:
            data = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise SegcodecError(f"it is not JSON: {error}") from None
        for frame in data if isinstance(data, list) and data else [data]:
            try:
                yield _people(frame, size)
            except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError):
                raise SegcodecError(
                    'it is not as OpenPose writes: "people", each with lists of x, y and confidence'
                ) from None


def _people(frame: Any, size: tuple[int, int]) -> list[Person]:
    """Releases before 1.3 had no _2d in their keys. The canvas, if it is named, is stretched to the video."""
    canvas = frame.get("canvas_width", size[0]), frame.get("canvas_height", size[1])
    people = []
    for each in frame["people"]:
        lists = (each.get(f"{part}_keypoints_2d") or each.get(f"{part}_keypoints") or [] for part in PARTS)
        points = [np.array(values, float).reshape(-1, 3) for values in lists]
        for part in points:
            part[~(np.abs(part) < _FARTHEST).all(axis=1)] = 0
        sure = np.concatenate([_sure(part) for part in points])
        if len(sure) >= _FEWEST and np.abs(sure).max() < 2:
            raise SegcodecError("its points are not in pixels; run OpenPose with --keypoint_scale 0")
        scale = size[0] / canvas[0], size[1] / canvas[1], 1
        people.append({name: part * scale for name, part in zip(PARTS, points, strict=True)})
    return people


def _sure(points: np.ndarray) -> np.ndarray:
    return points[points[:, 2] >= _SURE, :2]


def hands_and_faces(people: Iterable[Person]) -> Iterator[Box]:
    """A part whose own points are missing, as in a blurred hand, is placed by the body's."""
    for person in people:
        for part in PARTS[1:]:
            if len(points := _sure(person[part])) >= _FEWEST:
                low, high = points.min(axis=0), points.max(axis=0)
                side = (high - low).max()
                yield _box(
                    low - side * np.array([_MARGIN, _FOREHEAD if part == "face" else _MARGIN]),
                    high + side * _MARGIN,
                )
            else:
                yield from _guessed(person["pose"], part)


def _guessed(body: np.ndarray, part: str) -> Iterator[Box]:
    known = {number: point[:2] for number, point in enumerate(body) if point[2] >= _SURE}
    # Shoulders seen from the side say little of a body's size, and then the neck does.
    spans = ((*_SHOULDERS, 1), (_NOSE, _NECK, 1.4))
    size = max(
        (gain * np.hypot(*known[a] - known[b]) for a, b, gain in spans if {a, b} <= {*known}), default=0
    )
    start, end = _FOREARMS.get(part, (_NOSE, _NOSE))
    if end in known and size:
        middle = known[end] + _HAND_REACH * (known[end] - known.get(start, known[end]))
        half = size * (_FACE_SIDE if part == "face" else _HAND_SIDE) / 2
        yield _box(middle - half, middle + half)


def _box(low: np.ndarray, high: np.ndarray) -> Box:
    (left, top), (right, bottom) = np.floor(low).astype(int).tolist(), np.ceil(high).astype(int).tolist()
    return left, top, right - left, bottom - top


def _as_json(people: list[Person], size: tuple[int, int]) -> bytes:
    listed = [
        {"person_id": [-1]} | {f"{part}_keypoints_2d": each[part].round(2).ravel().tolist() for part in PARTS}
        for each in people
    ]
    frame = {"version": 1.3, "canvas_width": size[0], "canvas_height": size[1], "people": listed}
    return json.dumps(frame, separators=(",", ":")).encode()


def write_poses(
    frames: Iterable[list[Person]], size: tuple[int, int], path: StrPath, name: str, overwrite: bool = False
) -> None:
    """To a .json file or a pipe as one list, or else to a folder, in files that start with `name`."""
    if is_special(path) or Path(path).suffix.lower() == ".json":
        with open_output(path, overwrite=overwrite) as file:
            file.write(b"[")
            for number, people in enumerate(frames):
                file.write(b",\n" * bool(number) + _as_json(people, size))
            file.write(b"]\n")
        return
    partial = partial_name(path)
    with reporting("write", path):
        old = [each for each in os.listdir(path) if _NAME.fullmatch(each)] if os.path.exists(path) else []
        if others := [
            each for each in old if not re.fullmatch(rf"{re.escape(name)}_\d+_keypoints\.json", each)
        ]:
            raise SegcodecError(
                f"{path} has other numbered files, such as {others[0]}; use a folder for each video"
            )
        if old and not overwrite:
            raise SegcodecError(f"{path} has poses already; use -y to replace them")
        try:
            partial.mkdir()
            for number, people in enumerate(frames):
                (partial / f"{name}_{number:012d}_keypoints.json").write_bytes(_as_json(people, size))
            Path(path).mkdir(exist_ok=True)
            for each in old:
                Path(path, each).unlink()
            for new in partial.iterdir():
                shutil.move(new, path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
