"""Holding some scenes out of training."""

import re
from collections.abc import Sequence
from pathlib import Path

HELD_OUT = 16  # one scene in so many


def _scene(path: Path) -> str:
    """Files whose names start with the same number are taken to share a source."""
    number = re.match(r"\d+", path.name)
    return number[0] if number else str(path)


def split_scenes(clips: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The clips to train on and those to validate on. A lone scene is not held out."""
    held = sorted(set(map(_scene, clips)))[1::HELD_OUT]
    return [clip for clip in clips if _scene(clip) not in held], [
        clip for clip in clips if _scene(clip) in held
    ]
