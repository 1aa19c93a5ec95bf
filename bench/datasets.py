"""The standard test sets: JCT-VC classes B to E (JCTVC-L1100) and UVG at 1080p. All are 8-bit 4:2:0."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from segcodec.bench.clips import Clip, Source, videos_under
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.rawname import parse_name

PIX_FMT = "yuv420p"


@dataclass(frozen=True)
class Sequence:
    name: str
    size: tuple[int, int]
    fps: int
    frames: int
    alias: str = ""  # another name that its file goes by

    def matches(self, path: Path) -> bool:
        size, pix_fmt, _ = parse_name(path.name)
        if size not in (None, self.size) or pix_fmt not in (None, PIX_FMT):
            return False
        names = {self.name, self.alias} - {""}
        if not size:
            names.discard("RaceHorses")  # it is in two classes, and only the size tells which
        return re.split(r"[^a-z0-9]", path.stem.lower())[0] in {name.lower() for name in names}


_FULL_HD, _WVGA, _WQVGA, _HD = (1920, 1080), (832, 480), (416, 240), (1280, 720)

DATASETS = {
    "hevc-b": (
        Sequence("Kimono", _FULL_HD, 24, 240, "Kimono1"),
        Sequence("ParkScene", _FULL_HD, 24, 240),
        Sequence("Cactus", _FULL_HD, 50, 500),
        Sequence("BasketballDrive", _FULL_HD, 50, 500),
        Sequence("BQTerrace", _FULL_HD, 60, 600),
    ),
    "hevc-c": (
        Sequence("BasketballDrill", _WVGA, 50, 500),
        Sequence("BQMall", _WVGA, 60, 600),
        Sequence("PartyScene", _WVGA, 50, 500),
        Sequence("RaceHorsesC", _WVGA, 30, 300, "RaceHorses"),
    ),
    "hevc-d": (
        Sequence("BasketballPass", _WQVGA, 50, 500),
        Sequence("BQSquare", _WQVGA, 60, 600),
        Sequence("BlowingBubbles", _WQVGA, 50, 500),
        Sequence("RaceHorsesD", _WQVGA, 30, 300, "RaceHorses"),
    ),
    "hevc-e": (
        Sequence("FourPeople", _HD, 60, 600),
        Sequence("Johnny", _HD, 60, 600),
        Sequence("KristenAndSara", _HD, 60, 600),
    ),
    "uvg": (
        Sequence("Beauty", _FULL_HD, 120, 600),
        Sequence("Bosphorus", _FULL_HD, 120, 600),
        Sequence("HoneyBee", _FULL_HD, 120, 600),
        Sequence("Jockey", _FULL_HD, 120, 600),
        Sequence("ReadySetGo", _FULL_HD, 120, 600, "ReadySteadyGo"),
        Sequence("ShakeNDry", _FULL_HD, 120, 300),
        Sequence("YachtRide", _FULL_HD, 120, 600),
    ),
}


def find_dataset(dataset: str, root: Path, frames: int | None = None) -> tuple[list[Clip], list[str]]:
    """The set's clips under `root`, and a note of whatever keeps them from being the whole set.

    The class is then named "partial", so that its figure cannot pass for the standard one.
    """
    if dataset not in DATASETS:
        raise SegcodecError(f"unknown data set {dataset!r}; the sets are {', '.join(DATASETS)}")
    videos = videos_under(root)
    found = {}
    for sequence in DATASETS[dataset]:
        paths = [path for path in videos if sequence.matches(path)]
        if len(paths) > 1:
            raise SegcodecError(
                f"{paths[0]} and {paths[1]} could both be {sequence.name}; keep one in {root}"
            )
        if paths:
            found[sequence] = _read(sequence, paths[0], frames)
    missing = ", ".join(sequence.name for sequence in DATASETS[dataset] if sequence not in found)
    if not found:
        raise SegcodecError(f"no sequence of {dataset} is in {root}; missing: {missing}")
    notes = [f"{dataset}: missing {missing}"] if missing else []
    notes += [
        f"{dataset}: {clip.name} has {clip.frames} of its {sequence.frames} frames"
        for sequence, clip in found.items()
        if clip.frames < sequence.frames
    ]
    group = f"{dataset} (partial)" if notes else dataset
    return [replace(clip, group=group) for clip in found.values()], notes


def _read(sequence: Sequence, path: Path, frames: int | None) -> Clip:
    count = min(sequence.frames, frames or sequence.frames)
    clip = Clip.read(Source(path, sequence.size, PIX_FMT, Fraction(sequence.fps), count), sequence.name)
    format = clip.format
    if ((format.width, format.height), format.pix_fmt) != (sequence.size, PIX_FMT):
        raise SegcodecError(
            f"{path} is {format.width}x{format.height} {format.pix_fmt}, "
            f"but {sequence.name} is {sequence.size[0]}x{sequence.size[1]} {PIX_FMT}"
        )
    return clip
