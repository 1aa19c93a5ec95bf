"""Options that several commands share."""

import re
from fractions import Fraction

import click

from segcodec.codec.regions.masks import Regions
from segcodec.codec.settings import DEVICES
from segcodec.codec.video.rawname import parse_rate


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)[xX](\d+)", text)
    if not match:
        raise click.BadParameter(f"{text!r} is not a size such as 416x240")
    return int(match[1]), int(match[2])


def rate(text: str) -> Fraction:
    if not re.fullmatch(r"\d+(\.\d+|[/:]0*[1-9]\d*)?", text) or not parse_rate(text):
        raise click.BadParameter(f"{text!r} is not a rate such as 25, 29.97 or 30000/1001")
    return parse_rate(text)


def qp(text: str) -> float:
    """A whole number stays one, so that it is shown and recorded as it was given."""
    if not re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?", str(text)):
        raise click.BadParameter(f"{text!r} is not a number such as 27 or 27.5")
    return int(float(text)) if float(text).is_integer() else float(text)


def regions(roi: tuple[str, ...], poses: str | None) -> Regions:
    """From the values of the two options below."""
    boxes = [each for each in roi if re.fullmatch(r"[-+\d\s.]*,[-+\d\s.,]*", each)]
    masks = tuple(each for each in roi if each not in boxes)
    for each in boxes:
        if not re.fullmatch(",".join([r"\s*-?\d{1,9}\s*"] * 4), each):
            raise click.UsageError(f"--roi {each} is not X,Y,W,H in whole pixels, such as 160,40,320,240")
    if "-" in (*masks, poses):
        raise click.UsageError("--roi and --poses need files, not a pipe")
    numbers = (map(int, each.split(",")) for each in boxes)
    return Regions(tuple((x, y, across, down) for x, y, across, down in numbers), masks, poses)


roi = click.option(
    "--roi",
    multiple=True,
    metavar="X,Y,W,H|MASK",
    help="A region that matters: a box, or the white parts of a picture or video. Repeatable.",
)
poses = click.option(
    "--poses", metavar="PATH", help="OpenPose's JSON, whose hands and faces are such regions."
)
seek = click.option(
    "--seek", type=click.IntRange(0), default=0, metavar="N", help="Start at frame N, from 0."
)
frames = click.option("--frames", type=click.IntRange(1), metavar="N", help="Stop after N frames.")
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Never changes the result.  [default: every core]"
)
overwrite = click.option("-y", "overwrite", is_flag=True, help="Replace existing outputs.")
model = click.option(
    "--model",
    metavar="light|strong|FILE",
    help="A shipped SEDA model, or a file from `segcodec train seda`, which its streams then need to decode.",
)
device = click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="cpu",
    show_default=True,
    help="Where SEDA runs. Never changes the result.",
)
