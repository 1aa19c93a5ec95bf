"""segcodec bench."""

import sys
from fractions import Fraction
from functools import partial
from pathlib import Path

import click

from segcodec.cli import options
from segcodec.cli.compare import metrics_option, pix_fmt_option, size_option
from segcodec.codec.errors import SegcodecError
from segcodec.codec.settings import GOPS, thread_count

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument(
    "paths", metavar="[CLIPS_OR_FOLDER]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="For the reports and the cache. Use it again to resume, or to add encoders.",
)
@click.option(
    "-c",
    "--codec",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="An encoder; repeat for each. The first is the anchor.  [default: x265-medium, segcodec]",
)
@click.option(
    "--points",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="CSV",
    help="Stored points. All their encoders take part, unless some are named as stored:NAME.",
)
@click.option(
    "--dataset", "datasets", multiple=True, metavar="NAME", help="hevc-b, hevc-c, hevc-d, hevc-e or uvg."
)
@click.option("--root", type=_FOLDER, metavar="DIR", help="Where the data sets' files are.")
@click.option("--gop", type=click.Choice(GOPS), default=GOPS[0], show_default=True, help="For every encoder.")
@click.option(
    "--keyint",
    default="0",
    metavar="N|Ns",
    help="Frames between key frames, or seconds: 1s is the common test conditions.  [default: 0, only one]",
)
@metrics_option
@size_option
@pix_fmt_option
@click.option("--fps", type=options.rate, metavar="N/D", help="Replaces the named clips' frame rates.")
@options.frames
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Encodes at once.  [default: one a core]"
)
def bench(
    paths: tuple[Path, ...],
    output: Path,
    specs: tuple[str, ...],
    points: tuple[Path, ...],
    datasets: tuple[str, ...],
    root: Path | None,
    gop: str,
    keyint: str,
    metrics: str,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    fps: Fraction | None,
    frames: int | None,
    jobs: int | None,
) -> None:
    """Compare encoders by BD-rate, time and memory.

    \b
    A SPEC is [LABEL=]KIND[-PRESET][@RATE,...] [ARGUMENT...], such as:
      segcodec-fast       'no CDEF=segcodec --disable cdef'
      x264-slow           'x265-medium@19,24,29,34 ref=5'
      svtav1-6            'vvenc-medium path/to/vvencapp'
      ssf2020@1,3,5,7     'hm path/to/TAppEncoder path/to/encoder.cfg'
      stored:NAME         'ssf2020 a.pth b.pth c.pth d.pth'
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from segcodec.bench.benchmark import Plan, run_benchmark
    from segcodec.bench.clips import Source, find_clips, with_distinct_names
    from segcodec.bench.contestants.base import Structure
    from segcodec.bench.datasets import find_dataset
    from segcodec.bench.metrics import choose_metrics
    from segcodec.bench.points import read_points
    from segcodec.bench.report.files import write_results
    from segcodec.bench.report.tables import print_results
    from segcodec.codec.video.files import reporting

    if not paths and not datasets:
        raise SegcodecError("name some clips, a folder or a --dataset")
    if bool(datasets) != bool(root):
        raise SegcodecError("--dataset and --root go together")
    stored = read_points(points)
    plan = Plan.from_specs(
        specs, Structure.parse(gop, keyint), choose_metrics(metrics), stored, jobs or thread_count(None)
    )
    clips = find_clips(paths, partial(Source, size=size, pix_fmt=pix_fmt, fps=fps, frames=frames))
    notes = []
    for dataset in dict.fromkeys(datasets):
        assert root
        found, gaps = find_dataset(dataset, root, frames)
        clips += found
        notes += gaps
        for gap in gaps:
            click.echo(gap, err=True)

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with reporting("write to", output):
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Starting", total=None)

            def progress(stage: str, done: int, total: int) -> None:
                bar.update(task, description=stage, completed=done, total=total)

            results = run_benchmark(plan, with_distinct_names(clips), output / "cache", progress, notes)
        write_results(results, output)
    # A file or a pipe has no width to wrap at.
    print_results(results, Console(width=None if sys.stdout.isatty() else 200))
    outcome = results.outcome
    click.echo(
        f"{len(outcome.points)} points, {outcome.reused} from the cache. See {output / 'report.html'}",
        err=True,
    )
    if outcome.failures:
        raise SegcodecError(f"{len(outcome.failures)} jobs failed, such as {outcome.failures[0]}")
    if not results.points:
        raise SegcodecError("no encoder has points for these clips")
