"""segcodec train"""

import importlib
from pathlib import Path

import click

from segcodec.cli import options
from segcodec.codec.video.files import open_output
from segcodec.codec.video.paths import check_distinct

PARTS = ("entropy", "secondary", "alf")


@click.command()
@click.argument("part", type=click.Choice(PARTS))
@click.argument("clips", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-o", "output", required=True, metavar="OUT.safetensors", help="The file to write.")
@options.overwrite
def train(part: str, clips: tuple[Path, ...], output: str, overwrite: bool) -> None:
    """Train one of the codec's tables on clips, or on folders of them.

    PART is the entropy coder's probabilities and mixer, the secondary transforms, or the fixed Wiener
    filters. The installed tables stay as they are; docs/training.md says how new ones are shipped.
    """
    from safetensors.numpy import save

    from segcodec.bench.clips import videos_under
    from segcodec.cli.progress import show_progress
    from segcodec.codec.errors import SegcodecError
    from segcodec.codec.training.corpus import Corpus

    files = [file for path in clips for file in (videos_under(path) if path.is_dir() else [path])]
    if not files:
        raise SegcodecError(f"no video files in {click.format_filename(clips[0])}")
    for file in files:
        check_distinct(file, [output])
    trainer = importlib.import_module(f"segcodec.codec.training.{part}")
    with (
        open_output(output, overwrite=overwrite) as target,
        show_progress("Training", len(files) * trainer.EXCERPTS) as advance,
    ):
        tables = trainer.train(Corpus(files, advance))
        target.write(save({name: table.copy(order="C") for name, table in tables.items()}))
