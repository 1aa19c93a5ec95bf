"""segcodec play"""

import os

import click

from segcodec.cli import options
from segcodec.cli.decode import max_memory_option
from segcodec.cli.progress import count_frames
from segcodec.cli.terminal import printable
from segcodec.codec import FrameReader, SegcodecError
from segcodec.codec.compiling import announcing_compiles
from segcodec.codec.extras import require


@click.command()
@click.argument("source", metavar="IN.sgc")
@options.seek
@click.option("--paused", is_flag=True, help="Start paused.")
@click.option("--track", type=int, metavar="ID", help="The audio track, as `info` numbers it.")
@click.option("--no-audio", is_flag=True, help="Play the picture only.")
@options.threads
@options.model
@options.device
@max_memory_option
def play(
    *,
    source: str,
    seek: int,
    paused: bool,
    track: int | None,
    no_audio: bool,
    threads: int | None,
    model: str | None,
    device: str,
    max_memory: int | None,
) -> None:
    """Play a stream in a window, with its sound.

    \b
    Space       pause          Left, Right  5 seconds
    , and .     one frame      Down, Up     a minute
    F           full screen    Home         the start
    Q, Escape   leave          Click or drag along the bottom to seek
    """
    require("play", "pygame")
    from segcodec.cli.player.loop import run_player
    from segcodec.cli.player.timeline import choose_track

    reader = FrameReader(source, threads=threads, model=model, device=device, max_memory=max_memory)
    if seek >= len(reader):
        raise SegcodecError(f"there are no frames from {seek} on")
    sound = None if no_audio else choose_track(reader.extras, track)
    with announcing_compiles():
        tally = run_player(reader, printable(os.path.basename(source)), sound, seek, paused)
    click.echo(
        f"Showed {count_frames(tally.shown)} and dropped {tally.dropped:,}; "
        f"waits for the decoder: {tally.stalls:,}",
        err=True,
    )
