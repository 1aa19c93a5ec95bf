"""Where the encoder and the decoder spend their time: python -m segcodec.bench.stages CLIP."""

import inspect
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import click

from segcodec.bench.replay import Recorder, replay
from segcodec.codec.compiling import announcing_compiles
from segcodec.codec.container import Group
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder.sequence import encode_groups, stream_header
from segcodec.codec.errors import SegcodecError
from segcodec.codec.settings import GOPS, MAX_THREADS, PRESETS, EncoderSettings
from segcodec.codec.video import open_video
from segcodec.kernels.native.functions import Unit

# A call to compiled code belongs to the stage of its own module, or else of its nearest caller that has one.
_MODULES = {
    "Lookahead": ("encoder.lookahead.planning",),
    "Temporal filter": ("encoder.lookahead.temporal_filter",),
    "Partition graph": ("encoder.advice.graph", "encoder.advice.texture"),
    "Search": ("encoder.search.tree",),
    "Block syntax": ("walk",),
    "Reconstruction": ("recon.block",),
    "CDEF search": ("encoder.filters.cdef",),
    "ALF search": ("encoder.filters.alf",),
    "Loop filters": ("recon.filters.chain",),
    "SEDA": ("encoder.filters.seda", "networks.correction"),
    "Filter syntax": ("syntax.filters",),
}
_STAGES = {f"segcodec.codec.{module}": stage for stage, modules in _MODULES.items() for module in modules}
OTHER = "Other kernels"
PYTHON = "Python and NumPy"


def _stage_of(unit: Unit) -> str:
    module, caller = unit.function.__module__, inspect.currentframe()
    while module not in _STAGES and caller:
        module, caller = caller.f_globals.get("__name__"), caller.f_back
    return _STAGES.get(module, OTHER)


def profile(work: Callable[[], object]) -> dict[str, float]:
    """CPU seconds by stage, of work that stays on this thread."""
    seconds: dict[str, float] = defaultdict(float)
    call, own = Unit.__call__, 0.0

    def timed(unit: Unit, *args: Any, **named: Any) -> Any:
        nonlocal own
        start = time.thread_time()
        result = call(unit, *args, **named)
        end = time.thread_time()
        seconds[_stage_of(unit)] += end - start
        own += time.thread_time() - end
        return result

    with patch.object(Unit, "__call__", timed):
        start = time.thread_time()
        work()
        whole = time.thread_time() - start
    return {**seconds, PYTHON: whole - own - sum(seconds.values())}


def _print_table(profiles: dict[str, dict[str, float]], frames: int) -> None:
    totals = [sum(each.values()) for each in profiles.values()]
    click.echo("CPU ms a frame".ljust(18) + "".join(name.rjust(18) for name in profiles))
    rows = {stage: [each.get(stage) for each in profiles.values()] for stage in (*_MODULES, OTHER, PYTHON)}
    rows["Total"] = [*totals]
    for stage, times in rows.items():
        cells = (
            "-" if taken is None else f"{1000 * taken / frames:.2f} {taken / total:6.1%}"
            for taken, total in zip(times, totals, strict=True)
        )
        click.echo(stage.ljust(18) + "".join(cell.rjust(18) for cell in cells))


def _print_speed_ups(side: str, work: Callable[[], object], cores: int) -> None:
    recorder = Recorder(cores)
    with recorder.recording(f"segcodec.codec.{side.lower()}.sequence"):
        work()
    alone, python = (sum(sum(step.times[::stride]) for step in recorder.steps) for stride in (1, 2))
    counts = [*(count for count in (2, 4, 8, 16, 32) if count < cores), cores]
    gains = ", ".join(f"{alone / replay(recorder.steps, count):.1f} on {count}" for count in counts)
    click.echo(f"{side}: {alone:.2f} s, {python / alone:.1%} in Python. Simulated speed-up: {gains}")


def _run(clip: str, count: int, settings: EncoderSettings, cores: int) -> None:
    with open_video(clip, frames=count) as source:
        video, frames = source.format, list(source)
    header, groups = stream_header(video, settings), list[Group]()
    with announcing_compiles():  # so that compiling, linking and loading weights are not measured
        list(Decoder(header, 1).groups([group for group, _ in encode_groups(frames[:1], video, settings)]))
    settings = replace(settings, threads=cores)
    sides: dict[str, Callable[[], object]] = {
        "Encoder": lambda: groups.extend(group for group, _ in encode_groups(frames, video, settings)),
        "Decoder": lambda: sum(1 for _ in Decoder(header, cores).groups(groups)),
    }
    aim = f"{settings.bitrate:g} kbit/s" if settings.bitrate else f"QP {settings.qp}"
    click.echo(f"{video.width}x{video.height}, frames 0 to {len(frames) - 1}, {settings.preset}, {aim}")
    if cores == 1:
        _print_table({side: profile(work) for side, work in sides.items()}, len(frames))
    for side, work in sides.items() if cores > 1 else ():
        _print_speed_ups(side, work, cores)


@click.command()
@click.argument("clip")
@click.option("--preset", type=click.Choice(PRESETS), default=EncoderSettings.preset, show_default=True)
@click.option("--qp", type=int, default=EncoderSettings.qp, show_default=True)
@click.option("--bitrate", type=float, metavar="KBPS", help="In place of --qp.")
@click.option("--gop", type=click.Choice(GOPS), default=EncoderSettings.gop, show_default=True)
@click.option("--frames", type=click.IntRange(1), default=33, show_default=True)
@click.option("--cores", type=click.IntRange(1, MAX_THREADS), default=1, help="Simulate so many instead.")
def main(clip: str, preset: str, qp: int, bitrate: float | None, gop: str, frames: int, cores: int) -> None:
    """Encode and decode the start of a clip on one thread, and time each stage."""
    try:
        _run(clip, frames, EncoderSettings(qp=qp, bitrate=bitrate, preset=preset, gop=gop, threads=1), cores)
    except (SegcodecError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
