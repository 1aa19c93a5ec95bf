"""segcodec train"""

import importlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click

from segcodec.cli import options
from segcodec.cli.progress import show_progress
from segcodec.codec.errors import SegcodecError
from segcodec.codec.extras import require
from segcodec.codec.video.files import open_output
from segcodec.codec.video.paths import check_distinct

TABLES = {
    "partition": "Train the graph network that prunes the partition search.",
    "entropy": "Train the entropy coder's probabilities and mixer.",
    "secondary": "Train the secondary transforms.",
    "intra": "Train the networks that predict intra blocks.",
    "alf": "Train the fixed Wiener filters.",
}
SIZES = {"light": 1, "strong": 6}  # in stages


@click.group()
def train() -> None:
    """Train a network or a table on clips, or on folders of them. The installed ones stay as they are."""


def _inputs_and_output(command: Callable[..., None]) -> Callable[..., None]:
    clips = click.argument("clips", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
    output = click.option("-o", "output", required=True, metavar="OUT.safetensors", help="The file to write.")
    return clips(output(options.overwrite(command)))


@contextmanager
def _training(
    clips: tuple[Path, ...], output: str, overwrite: bool
) -> Iterator[tuple[list[Path], dict[str, Any]]]:
    """Gives the video files, and a place for the tensors that are then written."""
    from safetensors.numpy import save

    from segcodec.bench.clips import videos_under

    files = [file for path in clips for file in (videos_under(path) if path.is_dir() else [path])]
    if not files:
        raise SegcodecError(f"no video files in {click.format_filename(clips[0])}")
    for file in files:
        check_distinct(file, [output])
    tensors: dict[str, Any] = {}
    with open_output(output, overwrite=overwrite) as target:
        yield files, tensors
        target.write(save({name: table.copy(order="C") for name, table in tensors.items()}))


def _add_table_command(part: str, summary: str) -> None:
    @train.command(part, help=summary)
    @_inputs_and_output
    def command(clips: tuple[Path, ...], output: str, overwrite: bool) -> None:
        if part == "partition":
            require("train partition", "torch", "torch_geometric")
        if part == "intra":
            require("train intra", "torch")
        from segcodec.codec.training.corpus import Corpus

        trainer = importlib.import_module(f"segcodec.codec.training.{part}")
        with (
            _training(clips, output, overwrite) as (files, tensors),
            show_progress("Training", len(files) * trainer.EXCERPTS) as advance,
        ):
            tensors |= trainer.train(Corpus(files, advance))


for _table in TABLES.items():
    _add_table_command(*_table)


@train.command()
@_inputs_and_output
@click.option("--size", type=click.Choice(list(SIZES)), help="[default: that of --start, or light]")
@click.option("--start", metavar="light|strong|FILE", help="Weights to start from.  [default: random ones]")
@click.option("--steps", type=click.IntRange(1), default=40_000, show_default=True, help="Of 8 units each.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 20),
    default=2,
    show_default=True,
    help="Times that the clips are coded afresh.",
)
@click.option(
    "--ms-ssim", type=click.FloatRange(0, 100), default=0.0, help="The weight of MS-SSIM in the loss."
)
@click.option("--attention/--no-attention", default=True, help="Without it, for ablation.")
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for pairs and checkpoints; a run resumes from what is there.  [default: a temporary one]",
)
@options.device
def seda(
    *,
    clips: tuple[Path, ...],
    output: str,
    overwrite: bool,
    size: str | None,
    start: str | None,
    steps: int,
    rounds: int,
    ms_ssim: float,
    attention: bool,
    work: Path | None,
    device: str,
) -> None:
    """Train SEDA, the network in the loop. `encode --model` takes the result."""
    require("train seda", "torch", "pytorch_msssim")
    from segcodec.codec.networks.device import check_device
    from segcodec.codec.networks.model import read_model
    from segcodec.codec.training.seda import Recipe, Trainer

    check_device(device)
    first = read_model(start) if start else None
    recipe = Recipe(SIZES[size] if size else first.stages if first else 1, steps, rounds, ms_ssim, attention)
    with (
        _training(clips, output, overwrite) as (files, tensors),
        nullcontext(work) if work else tempfile.TemporaryDirectory() as folder,
    ):
        trainer = Trainer(recipe, Path(folder), first, device)
        with show_progress("Training", steps - trainer.step) as advance:
            tensors |= trainer.train(files, advance).tensors
