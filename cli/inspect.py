"""segcodec inspect"""

import io
from typing import BinaryIO

import click

from segcodec.cli import options
from segcodec.cli.decode import max_memory_option
from segcodec.cli.progress import show_progress
from segcodec.codec.container import StreamReader
from segcodec.codec.decoder.memory import MemoryBudget
from segcodec.codec.settings import thread_count
from segcodec.codec.video.files import naming, open_input, open_output
from segcodec.codec.video.paths import check_distinct


@click.command()
@click.argument("source", metavar="IN.sgc")
@click.option(
    "--frame", type=click.IntRange(0), default=0, show_default=True, metavar="N", help="Counted from 0."
)
@click.option("-o", "--output", required=True, metavar="OUT.png", help="The picture to write.")
@options.model
@max_memory_option
@options.overwrite
def inspect(
    source: str, frame: int, output: str, model: str | None, max_memory: int | None, overwrite: bool
) -> None:
    """Draw a frame's partitions, modes, motion and bits, and what SEDA changed."""
    from segcodec.bench.report.frame import draw_frame
    from segcodec.codec.decoder.inspection import inspect_frame
    from segcodec.codec.networks.model import read_model

    if output != "-" and not output.lower().endswith(".png"):
        raise click.UsageError(f"the picture is a PNG, so name it .png, not {output}")
    check_distinct(source, [output])
    weights = read_model(model) if model else None
    with open_output(output, overwrite=overwrite) as file, show_progress("Decoding", None):
        with open_input(source) as stream, naming(source):
            stream = stream if stream.seekable() else io.BytesIO(stream.read())
            _check_memory(stream, frame, max_memory)
            inspection = inspect_frame(stream, frame, weights)
        draw_frame(inspection).savefig(file, format="png")


def _check_memory(stream: BinaryIO, frame: int, max_memory: int | None) -> None:
    start, reader = stream.tell(), StreamReader(stream)
    budget = MemoryBudget(reader.header, max_memory, reader.ends.frames)
    for group in reader:
        budget.check(thread_count(None), group.first_frame, len(group.payloads))
        if frame in group.indices:
            break
    stream.seek(start)
