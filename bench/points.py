"""Rate-distortion points, and the CSV files that store them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from segcodec.bench.clips import printable
from segcodec.bench.metrics import SCORES, weighted_psnr
from segcodec.bench.process import COSTS
from segcodec.codec.errors import SegcodecError

COST_COLUMNS = tuple(f"{side}_{cost}" for side in ("encode", "decode") for cost in COSTS)
_REQUIRED = ("clip", "frames", "encoder", "setting", "bytes", "psnr_y")
_ALIASES = {"cpu_seconds": "encode_cpu_seconds"}
_FORMULA = re.compile(r"'*\s*[=+\-@]")  # how a cell starts if a spreadsheet would run it


@dataclass(frozen=True)
class Point:
    """One clip, coded by one encoder at one setting."""

    clip: str
    frames: int
    encoder: str
    setting: str
    bytes: int
    values: Mapping[str, float]  # those of SCORES and COST_COLUMNS that are known
    structure: str = ""  # the GOP mode and key-frame interval, if known
    stored: bool = False  # read from a file, so timed on some other day or machine
    crop: Path | None = None  # a PNG of part of a decoded frame

    def row(self) -> dict[str, object]:
        names = ("clip", "frames", "encoder", "structure", "setting", "bytes")
        values = {name: self.values.get(name) for name in (*SCORES, *COST_COLUMNS)}
        return {name: getattr(self, name) for name in names} | values


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Rows that share their keys. Columns that are empty throughout are left out."""
    names = [name for name in (rows[0] if rows else ()) if any(row[name] not in (None, "") for row in rows)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(names)
        writer.writerows([_cell(row[name]) for name in names] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def read_points(paths: Iterable[Path]) -> list[Point]:
    points: dict[tuple[str, int, str, str, str], Point] = {}
    for path in paths:
        records = list(_records(path))
        if not records:
            raise SegcodecError(f"{path} has a header but no points")
        for line, cells in records:
            try:
                point = _point(cells)
                key = (point.clip.casefold(), point.frames, point.encoder, point.structure, point.setting)
                if points.setdefault(key, point) != point:
                    raise ValueError(f"a second, different point for {point.clip} at {point.setting}")
            except ValueError as error:
                raise SegcodecError(f"{path}, line {line}: {error}") from None
    return list(points.values())


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, with its line number."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            names = next((names for row in reader if set(names := _names(row)) >= set(_REQUIRED)), None)
            if names:
                break
        else:
            raise SegcodecError(f"{path} has no header with the columns {', '.join(_lacking(text))}")
        for name in sorted({name for name in names if name and names.count(name) > 1}):
            raise SegcodecError(f"{path} has two {name} columns")
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise SegcodecError(f"{path}, line {reader.line_num}: more cells than the header has")
            if any(cells) and _names(row) != names:
                yield reader.line_num, dict(zip(names, cells, strict=False))
    except OSError as error:
        raise SegcodecError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error):
        raise SegcodecError(f"{path} is not CSV in UTF-8; save it as that") from None


def _lacking(text: str) -> list[str]:
    """The required columns that the line most like a header does not have."""
    lines = (_names(re.split(r'[,;\t"]', line)) for line in text.splitlines())
    return min(
        ([name for name in _REQUIRED if name not in line] for line in lines), key=len, default=[*_REQUIRED]
    )


def _names(row: list[str]) -> list[str]:
    names = (re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in row)
    return [_ALIASES.get(name, name) for name in names]


def _point(cells: dict[str, str]) -> Point:
    for name in _REQUIRED:
        if not cells.get(name):
            raise ValueError(f"{name} is empty")
    values = {name: _number(name, cells[name]) for name in (*SCORES, *COST_COLUMNS) if cells.get(name)}
    if ("psnr_u" in values) != ("psnr_v" in values):
        raise ValueError("give both psnr_u and psnr_v, or neither")
    # Other tools weight the planes otherwise, so a psnr_yuv column is not trusted.
    values["psnr_yuv"] = weighted_psnr(values["psnr_y"], values.get("psnr_u"), values.get("psnr_v"))
    clip, encoder, setting = (_text(cells[name]) for name in ("clip", "encoder", "setting"))
    frames, size = _count("frames", cells["frames"]), _count("bytes", cells["bytes"])
    return Point(clip, frames, encoder, setting, size, values, _text(cells.get("structure", "")), stored=True)


def _text(cell: str) -> str:
    return printable(cell.removeprefix("'") if _FORMULA.match(cell) else cell)


def _count(name: str, cell: str) -> int:
    # A point or a comma before three digits could group them or start the decimals; a space cannot.
    match = re.fullmatch(r"0*([1-9]\d*)(?:[.,]00?)?", re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", cell))
    if not match:
        raise ValueError(f"{name} is {cell!r}; write a whole number above 0, with no separators")
    return int(match[1])


def _number(name: str, cell: str) -> float:
    if name in COST_COLUMNS and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(f"{name} is {cell!r}, which has two readings; write it without the comma")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (value < 0 and name != "kid"):  # which is an estimate, and may dip below 0
        raise ValueError(f"{name} is {cell!r}; write a plain number, 0 or more")
    return value
