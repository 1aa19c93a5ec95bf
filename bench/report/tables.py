"""The tables of results, as text cells that the terminal, the web page and LaTeX share."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from segcodec.bench.benchmark import Results
from segcodec.bench.deltas import PERCEPTUAL, PSNRS, Delta

# Column: (heading, number format).
_BY_PSNR = {f"bd_rate_{name}": (f"{label.removeprefix('PSNR-')} %", "+z.2f") for name, label in PSNRS.items()}
_BY_PSNR["bd_psnr"] = ("BD-PSNR dB", "+z.3f")
_BY_OTHERS = {f"bd_rate_{name}": (f"{label} %", "+z.2f") for name, label in PERCEPTUAL.items()}
_COSTS = {
    side: {
        f"{side}_cpu_seconds": ("CPU s", ".3f"),
        f"{side}_cpu_change": ("change %", "+z.0f"),
        f"{side}_wall_seconds": ("Wall s", ".3f"),
        f"{side}_wall_change": ("change %", "+z.0f"),
        f"{side}_peak_mib": ("Peak MiB", ".0f"),
    }
    for side in ("encode", "decode")
}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]  # the first two columns are names, the rest numbers
    rows: list[tuple[Delta, list[str]]]


def tables(results: Results) -> list[Table]:
    return rate_tables(results) + cost_tables(results)


def rate_tables(results: Results) -> list[Table]:
    others = [delta for delta in results.deltas if delta.encoder != results.anchor]
    title = f"BD-rate against {results.anchor}"
    every = [
        _table(f"{title} by PSNR (negative is smaller)", others, _BY_PSNR, flags=True),
        _table(f"{title} by perceptual metrics", others, _BY_OTHERS),
    ]
    return [table for table in every if table.rows]


def cost_tables(results: Results) -> list[Table]:
    every = [
        _table("Encoding, mean over the rates", results.deltas, _COSTS["encode"]),
        _table("Decoding, mean over the rates", results.deltas, _COSTS["decode"]),
    ]
    return [table for table in every if table.rows]


def _table(
    title: str, deltas: Sequence[Delta], columns: dict[str, tuple[str, str]], flags: bool = False
) -> Table:
    columns = {name: column for name, column in columns.items() if any(name in d.values for d in deltas)}
    rows = []
    for delta in deltas:
        if flags or delta.values.keys() & columns.keys():
            scope = f"class {delta.scope}" if delta.level == "class" else delta.scope
            numbers = [
                format(delta.values[name], spec) if name in delta.values else "-"
                for name, (_, spec) in columns.items()
            ]
            rows.append((delta, [scope, delta.encoder + (" *" if delta.flags else ""), *numbers]))
    return Table(title, ["Clip", "Encoder", *(heading for heading, _ in columns.values())], rows)


def remarks(results: Results) -> list[str]:
    flags = [f"* {d.encoder}, {d.scope}: {'; '.join(d.flags)}" for d in results.deltas if d.flags]
    return [*flags, *results.notes, *(f"Failed: {failure}" for failure in results.outcome.failures)]


def print_results(results: Results, console: Console) -> None:
    for table in tables(results):
        console.print(Text(table.title, "bold"))
        shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, heading in enumerate(table.headings):
            shown.add_column(heading, justify="left" if index < 2 else "right", overflow="fold")
        for delta, cells in table.rows:
            shown.add_row(*map(Text, cells), style=None if delta.level == "clip" else "bold")
        console.print(shown)
    for remark in remarks(results):
        console.print(Text(remark), soft_wrap=True)
