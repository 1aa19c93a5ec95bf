"""segcodec verify"""

import click

from segcodec.cli import options
from segcodec.cli.decode import DamageLog, length_for_bar, max_memory_option
from segcodec.cli.progress import count_frames, show_progress
from segcodec.cli.terminal import printable
from segcodec.codec import StreamError, decode


@click.command()
@click.argument("source", metavar="IN.sgc")
@options.threads
@options.model
@options.device
@max_memory_option
def verify(source: str, threads: int | None, model: str | None, device: str, max_memory: int | None) -> None:
    """Decode a stream and check it, without writing anything."""
    damage = DamageLog()
    count = 0
    with (
        decode(
            source, threads=threads, model=model, device=device, max_memory=max_memory, on_damage=damage
        ) as video,
        show_progress("Verifying", length_for_bar(source)) as advance,
    ):
        for _ in video:
            count += 1
            advance()
    if damage.count:
        raise StreamError(f"the stream is damaged; decode --salvage can recover {count_frames(count)}")
    click.echo(f"{printable(source)}: intact, {count_frames(count)}")
