"""segcodec encode"""

import os
import time
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from segcodec.cli import options
from segcodec.cli.decode import no_audio_option, no_tags_option
from segcodec.cli.encode_file import Job
from segcodec.cli.progress import count_frames
from segcodec.codec import EncoderSettings, SegcodecError
from segcodec.codec.api.encoding import check_stream_name
from segcodec.codec.format.tools import TOOL_NAMES
from segcodec.codec.regions.masks import DEFAULT_WEIGHT
from segcodec.codec.regions.weights import MOST_WEIGHT
from segcodec.codec.settings import GOPS, PRESETS, TUNES
from segcodec.codec.video.files import check_writable
from segcodec.codec.video.paths import check_distinct, is_special

_CONFLICTS = (
    ("qp", "bitrate"),
    ("qp", "lossless"),
    ("vmaf", "qp"),
    ("vmaf", "bitrate"),
    ("vmaf", "lossless"),
    ("bitrate", "lossless"),
    ("max_rate", "scheduler"),
    ("resume", "recon"),  # which would lack the frames that are already done
    ("resume", "stats"),
)
_OF_ONE_VIDEO = ("seek", "frames", "recon", "stats", "roi", "poses")
_WITHOUT_EFFECT = ("source", "output", "threads", "device", "resume", "scheduler", "overwrite")  # on a stream


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT.sgc",
    help="The stream to write, or the folder; - is a pipe.",
)
@click.option(
    "--qp",
    type=options.qp,
    metavar="N",
    default=EncoderSettings.qp,
    show_default=True,
    help="0 to 51; lower is better and larger.",
)
@click.option(
    "--vmaf", type=float, metavar="SCORE", help="The quality to aim for, such as 93, in place of --qp."
)
@click.option("--bitrate", type=float, metavar="KBPS", help="The mean rate to aim for, in place of --qp.")
@click.option(
    "--passes",
    type=click.IntRange(1, 2),
    default=1,
    show_default=True,
    help="Two meet --bitrate more closely.",
)
@click.option(
    "--max-rate", type=float, metavar="KBPS", help="Caps the rate by a leaky bucket that drains so fast."
)
@click.option(
    "--buffer", type=float, metavar="KBIT", help="What that bucket holds.  [default: 1 s of --max-rate]"
)
@click.option("--lossless", is_flag=True, help="Keep every sample as it is.")
@options.roi
@options.poses
@click.option(
    "--roi-weight",
    type=click.FloatRange(1, MOST_WEIGHT),
    default=DEFAULT_WEIGHT,
    show_default=True,
    metavar="N",
    help="How many times as much an error counts in those regions.",
)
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
def encode(*, source: str, output: str, prefilter: str, disable: tuple[str, ...], **given: Any) -> None:
    """Compress a video, with its sound, subtitles, chapters and tags.

    INPUT is raw YUV, Y4M, numbered images (frame%04d.png), a stream, or any video that FFmpeg reads; - is a
    pipe. A folder is mirrored: its videos are encoded and checked, and its other files are copied.
    """
    settings = EncoderSettings(
        prefilter=int(prefilter) if prefilter.isdecimal() else prefilter,
        disable=frozenset(name.strip() for names in disable for name in names.split(",") if name.strip()),
        **{each.name: given.pop(each.name) for each in fields(EncoderSettings) if each.name in given},
    )
    regions = options.regions(given["roi"], given["poses"])
    others = {name: value for name, value in given.items() if name not in ("roi", "poses")}
    job, context = Job(settings, regions, **others), click.get_current_context()
    _check_combination(context)
    if source != "-" and os.path.isdir(source):
        from segcodec.cli.encode_folder import encode_folder

        if output == "-" or output.lower().endswith(".sgc"):
            raise SegcodecError(
                f"{source} is a directory, so -o must name one too; "
                "numbered images need a name such as frame%04d.png"
            )
        for name in (name for name in _OF_ONE_VIDEO if given[name]):
            raise click.UsageError(f"--{name} is for one video, not for a folder")
        return encode_folder(Path(source), Path(output), job, _decisive_options(context))
    for read in filter(None, [source, settings.model, *regions.masks, regions.poses]):
        check_distinct(read, [output, job.recon, job.stats])
    check_stream_name(output)
    check_writable(output, job.overwrite)
    start = time.perf_counter()
    info = job.run(source, output)
    done = f"{count_frames(info.frames)} in {time.perf_counter() - start:.1f} s"
    picture = f", of which the picture takes {info.picture_kbps:,.1f}" if info.extras.tracks else ""
    click.echo(f"Encoded {done}: {info.size:,} bytes, {info.kbps:,.1f} kbit/s{picture}", err=True)


def _decisive_options(context: click.Context) -> str:
    """Those that shape a stream and are not at their defaults, in a fixed order."""
    words = []
    for option in sorted(context.command.params, key=lambda option: option.opts):
        value = context.params[str(option.name)]
        if (
            option.name not in _WITHOUT_EFFECT
            and _is_given(context, str(option.name))
            and value != option.default
        ):
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += option.opts if value is True else [*option.opts, text]
    return " ".join(words)


def _is_given(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) != ParameterSource.DEFAULT


def _check_combination(context: click.Context) -> None:
    given = {name for name in context.params if _is_given(context, name)}
    for pair in _CONFLICTS:
        if given >= set(pair):
            raise click.UsageError("--{} cannot be combined with --{}".format(*pair).replace("_", "-"))
    if "roi_weight" in given and not given & {"roi", "poses"}:
        raise click.UsageError("--roi-weight needs --roi or --poses")
    source = context.params["source"]
    if context.params["passes"] == 2 and "bitrate" not in given:
        raise click.UsageError("--passes 2 needs --bitrate")
    if context.params["passes"] == 2 and (source == "-" or is_special(source)):
        raise click.UsageError("--passes 2 reads the input twice, so it needs a file and not a pipe")
    if "vmaf" in given and is_special(source):
        raise click.UsageError("--vmaf samples the input first, so it needs a file and not a pipe")
