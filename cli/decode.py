"""segcodec decode"""

import logging
import os
import sys
import time
from contextlib import suppress

import click

from segcodec.cli import options
from segcodec.cli.progress import count_frames, show_progress
from segcodec.codec import StreamError, api, create_video
from segcodec.codec.video.clip import Span
from segcodec.codec.video.paths import check_distinct

log = logging.getLogger(__name__)


@click.command()
@click.argument("source", metavar="IN.sgc")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help=".y4m, .yuv, .mkv or frame%04d.png; - is Y4M on a pipe.",
)
@options.seek
@options.frames
@click.option("--salvage", is_flag=True, help="Skip damage, and keep every frame that is intact.")
@options.threads
@options.model
@options.device
@options.overwrite
def decode(
    *,
    source: str,
    output: str,
    seek: int,
    frames: int | None,
    salvage: bool,
    threads: int | None,
    model: str | None,
    device: str,
    overwrite: bool,
) -> None:
    """Decompress a stream."""
    for read in filter(None, [source, model]):
        check_distinct(read, [output])
    damage = DamageLog()
    start = time.perf_counter()
    with (
        api.decode(
            source,
            threads=threads,
            model=model,
            device=device,
            seek=seek,
            frames=frames,
            on_damage=damage if salvage else None,
        ) as video,
        create_video(output, video.format, overwrite=overwrite) as writer,
        show_progress("Decoding", Span(seek, frames).length(length_for_bar(source))) as advance,
    ):
        for frame in video:
            writer.write(frame)
            advance()
    done = count_frames(writer.frame_count)
    if damage.count:
        raise StreamError(f"the stream is damaged; salvaged {done} into {output}")
    click.echo(f"Decoded {done} in {time.perf_counter() - start:.1f} s", err=True)


class DamageLog:
    """Reports each damaged place, and counts them."""

    count = 0

    def __call__(self, error: StreamError) -> None:
        self.count += 1
        log.warning(error)


def length_for_bar(source: str) -> int | None:
    """A stream gives its length only at its end, so this reads it through, if there is a bar to show."""
    if sys.stderr.isatty() and source != "-" and os.path.isfile(source):
        with suppress(StreamError):  # decoding will report it
            return api.read_info(source).frames
    return None
