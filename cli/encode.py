"""segcodec encode"""

from __future__ import annotations

import time
from contextlib import ExitStack
from fractions import Fraction
from typing import TYPE_CHECKING

import click

from segcodec.cli import options
from segcodec.cli.progress import count_frames, show_progress
from segcodec.codec import EncoderSettings, api, create_video, open_video
from segcodec.codec.settings import GOPS, PRESETS
from segcodec.codec.tools import TOOL_NAMES
from segcodec.codec.video.files import open_output
from segcodec.codec.video.paths import check_distinct

if TYPE_CHECKING:
    from segcodec.codec.encoder.sequence import FrameStats


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("-o", "--output", required=True, metavar="OUT.sgc", help="The stream to write; - is a pipe.")
@click.option(
    "--qp", default=EncoderSettings.qp, show_default=True, help="0 to 51; lower is better and larger."
)
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    default=EncoderSettings.preset,
    show_default=True,
    help="Slower presets make smaller streams.",
)
@click.option(
    "--gop",
    type=click.Choice(GOPS),
    default=EncoderSettings.gop,
    show_default=True,
    help="How frames are predicted from each other.",
)
@click.option(
    "--keyint", type=int, metavar="N", help="Frames between key frames; 0 is only one.  [default: 5 s]"
)
@click.option(
    "--prefilter",
    default=EncoderSettings.prefilter,
    show_default=True,
    metavar="auto|off|STRENGTH",
    help="Dering the source first; strengths are 1 to 15.",
)
@click.option("--size", type=options.size, metavar="WxH", help="The size of raw video.")
@click.option(
    "--pix-fmt", metavar="NAME", help="The pixel format of raw video, or one to convert a container to."
)
@click.option(
    "--fps", type=options.rate, metavar="N/D", help="Replaces the input's frame rate and timestamps."
)
@options.frames
@options.seek
@options.threads
@options.model
@options.device
@click.option("--recon", metavar="FILE", help="Also write the video that a decoder will give.")
@click.option("--stats", metavar="FILE", help="Write a line of CSV for each frame.")
@click.option(
    "--disable", multiple=True, metavar="TOOL,...", help=f"Switch off any of: {', '.join(TOOL_NAMES)}."
)
@options.overwrite
def encode(
    *,
    source: str,
    output: str,
    qp: int,
    preset: str,
    gop: str,
    keyint: int | None,
    prefilter: str,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    fps: Fraction | None,
    frames: int | None,
    seek: int,
    threads: int | None,
    model: str | None,
    device: str,
    recon: str | None,
    stats: str | None,
    disable: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Compress a video.

    INPUT is raw YUV, Y4M, numbered images (frame%04d.png), or any video that FFmpeg reads; - is a pipe.
    """
    settings = EncoderSettings(
        qp=qp,
        preset=preset,
        gop=gop,
        keyint=keyint,
        prefilter=int(prefilter) if prefilter.isdecimal() else prefilter,
        disable=frozenset(name.strip() for names in disable for name in names.split(",") if name.strip()),
        threads=threads,
        model=model,
        device=device,
    )
    for read in filter(None, [source, model]):
        check_distinct(read, [output, recon, stats])
    start = time.perf_counter()
    with ExitStack() as stack:
        video = stack.enter_context(
            open_video(source, size=size, pix_fmt=pix_fmt, fps=fps, seek=seek, frames=frames)
        )
        # Opened first, the stream is finished last: it appears only if the other outputs did.
        stream = stack.enter_context(open_output(output, overwrite=overwrite))
        writer = (
            stack.enter_context(create_video(recon, video.format, overwrite=overwrite)) if recon else None
        )
        log = stack.enter_context(open_output(stats, overwrite=overwrite)) if stats else None
        advance = stack.enter_context(show_progress("Encoding", video.frame_count))
        if log:
            log.write(b"frame,kind,layer,qp,bytes\n")

        def on_frame(frame: FrameStats) -> None:
            advance()
            if log:
                log.write(f"{frame.index},{frame.kind},{frame.layer},{frame.qp},{frame.size}\n".encode())

        on_recon = writer.write if writer else None
        info = api.encode(video, video.format, stream, settings, on_recon=on_recon, on_frame=on_frame)
    done = f"{count_frames(info.frames)} in {time.perf_counter() - start:.1f} s"
    click.echo(f"Encoded {done}: {info.size:,} bytes, {info.kbps:,.1f} kbit/s", err=True)
