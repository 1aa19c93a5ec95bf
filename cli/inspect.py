"""segcodec inspect"""

import click

from segcodec.cli import options
from segcodec.cli.progress import show_progress
from segcodec.codec.video.files import open_output
from segcodec.codec.video.paths import check_distinct


@click.command()
@click.argument("source", metavar="IN.sgc")
@click.option(
    "--frame", type=click.IntRange(0), default=0, show_default=True, metavar="N", help="Counted from 0."
)
@click.option("-o", "--output", required=True, metavar="OUT.png", help="The picture to write.")
@options.model
@options.overwrite
def inspect(source: str, frame: int, output: str, model: str | None, overwrite: bool) -> None:
    """Draw a frame's partitions, modes, motion and bits, and what SEDA changed."""
    from segcodec.bench.report.frame import draw_frame
    from segcodec.codec.decoder.inspection import inspect_frame
    from segcodec.codec.networks.model import read_model

    if output != "-" and not output.lower().endswith(".png"):
        raise click.UsageError(f"the picture is a PNG, so name it .png, not {output}")
    check_distinct(source, [output])
    with open_output(output, overwrite=overwrite) as file, show_progress("Decoding", None):
        draw_frame(inspect_frame(source, frame, read_model(model) if model else None)).savefig(
            file, format="png"
        )
