"""segcodec decode"""

import logging
import os
import sys
import time
from contextlib import suppress

import click

from segcodec.cli import options
from segcodec.cli.progress import count_frames, show_progress
from segcodec.codec import Packet, StreamError, create_video, read_info
from segcodec.codec.api import decoding
from segcodec.codec.video.clip import Span
from segcodec.codec.video.paths import check_distinct

log = logging.getLogger(__name__)

no_audio_option = click.option("--no-audio", is_flag=True, help="Leave out the sound.")
no_tags_option = click.option(
    "--no-tags", is_flag=True, help="Leave out tags, such as title, date and place."
)
max_memory_option = click.option(
    "--max-memory",
    type=click.IntRange(1),
    metavar="MB",
    help="Refuse a stream that needs more.  [default: what the machine can spare]",
)


@click.command()
@click.argument("source", metavar="IN.sgc")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help=".mp4 to play anywhere, or exact: .mkv, .y4m, .yuv or frame%04d.png. - is Y4M on a pipe.",
)
@options.seek
@options.frames
@click.option("--salvage", is_flag=True, help="Skip damage, and keep every frame that is intact.")
@no_audio_option
@no_tags_option
@max_memory_option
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
    no_audio: bool,
    no_tags: bool,
    max_memory: int | None,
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
        show_progress("Decoding", Span(seek, frames).length(length_for_bar(source))) as advance,
        decoding.decode(
            source,
            threads=threads,
            model=model,
            device=device,
            max_memory=max_memory,
            seek=seek,
            frames=frames,
            on_damage=damage if salvage else None,
        ) as video,
    ):
        extras = video.extras.without(audio=no_audio, tags=no_tags)
        with create_video(output, video.format, extras, overwrite=overwrite) as writer:
            for item in video.with_packets():
                writer.write(item)
                if not isinstance(item, Packet):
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
    """A stream with no index must be read through for its length, so only if there is a bar to show."""
    if sys.stderr.isatty() and source != "-" and os.path.isfile(source):
        with suppress(StreamError):  # decoding will report it
            return read_info(source, check=False).frames
    return None
