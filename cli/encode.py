"""segcodec encode"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from segcodec.cli import options
from segcodec.cli.decode import no_audio_option, no_tags_option
from segcodec.cli.progress import count_frames, show_progress
from segcodec.codec import EncoderSettings, SegcodecError, create_video, open_video
from segcodec.codec.api import encoding
from segcodec.codec.format.tools import TOOL_NAMES
from segcodec.codec.settings import GOPS, PRESETS, TUNES
from segcodec.codec.video.files import check_writable, open_output
from segcodec.codec.video.format import planar_layout
from segcodec.codec.video.paths import check_distinct, is_special

if TYPE_CHECKING:
    from segcodec.codec.encoder.frame import FrameStats

_CONFLICTS = (
    ("qp", "bitrate"),
    ("qp", "lossless"),
    ("bitrate", "lossless"),
    ("bitrate", "scheduler"),
    ("resume", "recon"),  # which would lack the frames that are already done
    ("resume", "stats"),
)


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("-o", "--output", required=True, metavar="OUT.sgc", help="The stream to write; - is a pipe.")
@click.option(
    "--qp", default=EncoderSettings.qp, show_default=True, help="0 to 51; lower is better and larger."
)
@click.option("--bitrate", type=float, metavar="KBPS", help="The mean rate to aim for, in place of --qp.")
@click.option(
    "--passes",
    type=click.IntRange(1, 2),
    default=1,
    show_default=True,
    help="Two meet --bitrate more closely.",
)
@click.option("--lossless", is_flag=True, help="Keep every sample as it is.")
@click.option(
    "--tune",
    type=click.Choice(TUNES),
    default=EncoderSettings.tune,
    show_default=True,
    help="The measure of quality to spend bits on.",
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
@no_audio_option
@no_tags_option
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
@click.option("--resume", is_flag=True, help="Go on from the last chunk that the same command finished.")
@click.option("--scheduler", metavar="ADDRESS", help="Encode chunks on the workers of this Dask scheduler.")
@options.overwrite
def encode(
    *,
    source: str,
    output: str,
    qp: int,
    bitrate: float | None,
    passes: int,
    lossless: bool,
    tune: str,
    preset: str,
    gop: str,
    keyint: int | None,
    prefilter: str,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    fps: Fraction | None,
    no_audio: bool,
    no_tags: bool,
    frames: int | None,
    seek: int,
    threads: int | None,
    model: str | None,
    device: str,
    recon: str | None,
    stats: str | None,
    disable: tuple[str, ...],
    resume: bool,
    scheduler: str | None,
    overwrite: bool,
) -> None:
    """Compress a video.

    INPUT is raw YUV, Y4M, numbered images (frame%04d.png), or any video that FFmpeg reads; - is a pipe.
    """
    settings = EncoderSettings(
        qp=qp,
        bitrate=bitrate,
        lossless=lossless,
        tune=tune,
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
    _check_combination(click.get_current_context())
    encoding.check_stream_name(output)
    check_writable(output, overwrite)
    start = time.perf_counter()
    opened = partial(open_video, source, size=size, pix_fmt=pix_fmt, fps=fps, seek=seek, frames=frames)
    with opened() as video, ExitStack() as others:
        if lossless and not video.exact and not (pix_fmt and planar_layout(pix_fmt)):
            stored = video.format.pix_fmt
            advice = "convert it first" if pix_fmt or size else f"add --pix-fmt {stored} to accept that"
            raise SegcodecError(
                f"{source}: converting its pixels to {stored} would not be lossless; {advice}"
            )
        writer = (
            others.enter_context(create_video(recon, video.format, overwrite=overwrite)) if recon else None
        )
        log = others.enter_context(open_output(stats, overwrite=overwrite)) if stats else None
        costs: encoding.FirstPass = ()
        if passes == 2:
            with _quietly(), opened() as again, show_progress("First pass", video.frame_count) as advance:
                costs = encoding.first_pass(again, video.format, settings, on_frame=lambda frame: advance())
        advance = others.enter_context(show_progress("Encoding", video.frame_count))
        if log:
            log.write(b"frame,kind,layer,qp,bytes\n")

        def on_frame(frame: FrameStats) -> None:
            advance()
            if log:
                log.write(f"{frame.index},{frame.kind},{frame.layer},{frame.qp},{frame.size}\n".encode())

        info = encoding.encode(
            video,
            video.format,
            output,
            settings,
            extras=video.extras.without(audio=no_audio, tags=no_tags),
            overwrite=overwrite,
            resume=resume,
            scheduler=scheduler,
            first_pass=costs,
            on_recon=writer.write if writer else None,
            on_frame=on_frame,
            on_finish=others.close,  # so that the stream appears only if the other outputs did
        )
    done = f"{count_frames(info.frames)} in {time.perf_counter() - start:.1f} s"
    click.echo(f"Encoded {done}: {info.size:,} bytes, {info.kbps:,.1f} kbit/s", err=True)


def _check_combination(context: click.Context) -> None:
    given = {name for name in context.params if context.get_parameter_source(name) != ParameterSource.DEFAULT}
    for pair in _CONFLICTS:
        if given >= set(pair):
            raise click.UsageError("--{} cannot be combined with --{}".format(*pair))
    source = context.params["source"]
    if context.params["passes"] == 2 and "bitrate" not in given:
        raise click.UsageError("--passes 2 needs --bitrate")
    if context.params["passes"] == 2 and (source == "-" or is_special(source)):
        raise click.UsageError("--passes 2 reads the input twice, so it needs a file and not a pipe")


@contextmanager
def _quietly() -> Iterator[None]:
    """What there is to say about the input is said once, by the other pass."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
