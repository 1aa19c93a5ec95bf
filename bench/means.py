"""Mean curves: the mean rate and quality of several clips at each of an encoder's settings."""

from collections.abc import Sequence
from statistics import fmean

from segcodec.bench.clips import Clip
from segcodec.bench.points import Point


def scopes(clips: Sequence[Clip]) -> list[tuple[str, str, list[Clip]]]:
    """(level, name, clips) of each class, and then of them all."""
    groups = dict.fromkeys(clip.group for clip in clips if clip.group)
    classes = [("class", group, [clip for clip in clips if clip.group == group]) for group in groups]
    return [*classes, ("overall", "overall", list(clips))]


def mean_curve(clips: Sequence[Clip], points: Sequence[Point], encoder: str) -> dict[str, dict[str, float]]:
    """For each setting that every clip has, by rising rate: kbps, bpp, and the values that all have."""
    by_name = {clip.name: clip for clip in clips}
    by_setting: dict[str, dict[str, dict[str, float]]] = {}
    for point in points:
        if point.encoder == encoder and (clip := by_name.get(point.clip)):
            rates = {"kbps": clip.kbps(point.bytes), "bpp": clip.bpp(point.bytes)}
            by_setting.setdefault(point.setting, {})[clip.name] = {**rates, **point.values}
    complete = {key: list(rows.values()) for key, rows in by_setting.items() if len(rows) == len(clips)}
    every = [row for rows in complete.values() for row in rows]
    names = [name for name in (every[0] if every else ()) if all(name in row for row in every)]
    means = {
        key: {name: fmean(row[name] for row in rows) for name in names} for key, rows in complete.items()
    }
    return dict(sorted(means.items(), key=lambda item: item[1]["bpp"]))
