"""segcodec poses"""

from collections.abc import Iterator
from pathlib import Path

import click

from segcodec.cli import options
from segcodec.cli.compare import pix_fmt_option, size_option
from segcodec.cli.progress import count_frames, show_progress
from segcodec.codec import open_video
from segcodec.codec.extras import require
from segcodec.codec.regions.masks import shown_shape
from segcodec.codec.regions.poses import Person, write_poses
from segcodec.codec.video.paths import check_distinct, is_pipe


@click.command()
@click.argument("source", metavar="VIDEO")
@click.option(
    "-o", "--output", required=True, metavar="PATH", help="A folder for a file a frame, or one .json file."
)
@size_option
@pix_fmt_option
@options.frames
@options.overwrite
def poses(
    source: str,
    output: str,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    frames: int | None,
    overwrite: bool,
) -> None:
    """Find a person's body, hands and face, for --poses.

    Writes OpenPose's JSON, with the points that MediaPipe finds for the most prominent person.
    """
    require("segcodec poses", "mediapipe")
    from segcodec.codec.regions.detection import detect_poses

    check_distinct(source, [output])
    counts: list[int] = []
    with (
        open_video(source, size=size, pix_fmt=pix_fmt, frames=frames) as video,
        show_progress("Finding poses", video.frame_count) as advance,
    ):

        def counted() -> Iterator[list[Person]]:
            for people in detect_poses(video):
                counts.append(len(people))
                advance()
                yield people

        (height, width), name = shown_shape(video.format), "frame" if is_pipe(source) else Path(source).stem
        write_poses(counted(), (width, height), output, name, overwrite)
    click.echo(f"Found a person in {sum(counts):,} of {count_frames(len(counts))}", err=True)
