"""The tables of results as LaTeX."""

import re
from collections.abc import Iterator

from segcodec.bench.benchmark import Results
from segcodec.bench.report.tables import Table, remarks, tables

_ESCAPES = str.maketrans(
    {sign: rf"\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*'`"}  # which would form ligatures, or be options of \\
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def render(results: Results) -> str:
    comments = [r"Needs \usepackage{booktabs}.", results.conditions, *remarks(results)]
    lines = [f"% {line}" for comment in comments for line in comment.splitlines()]
    return "\n".join([*lines, *(line for table in tables(results) for line in _lines(table))]) + "\n"


def _lines(table: Table) -> Iterator[str]:
    yield from ("", r"\begin{table*}", r"\centering", rf"\caption{{{escape(table.title)}}}")
    yield rf"\begin{{tabular}}{{ll{'r' * (len(table.headings) - 2)}}}"
    yield from (r"\toprule", _row(list(map(escape, table.headings))))
    level = None
    for delta, (scope, encoder, *numbers) in table.rows:
        if delta.level != level:
            level = delta.level
            yield r"\midrule"
        yield _row([escape(scope), escape(encoder), *("--" if n == "-" else f"${n}$" for n in numbers)])
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table*}")


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
