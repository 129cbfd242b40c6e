"""Tables with one line a row, however narrow the terminal, so that grep and awk work."""

from collections.abc import Sequence

from perennial.cli.terminal import Part, say


def print_table(headings: Sequence[str], alignments: str, rows: Sequence[Sequence[Part]]) -> None:
    """`alignments` has a < or a > for each column."""
    lines = [[(heading, "bold") for heading in headings]]
    lines += [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(len(text) for text, _ in column) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            (f"{text:{align}{width}}  ", style)
            for (text, style), align, width in zip(line, alignments, widths, strict=True)
        ]
        while len(cells) > 1 and cells[-1][0].isspace():
            cells.pop()
        say(*cells[:-1], (cells[-1][0].rstrip(), cells[-1][1]))


def ago(time: int, now: int) -> str:
    return f"{span(now - time)} ago"


def span(milliseconds: int) -> str:
    seconds = max(milliseconds, 0) // 1000
    for unit, length in ("d", 86_400), ("h", 3600), ("m", 60):
        if seconds >= length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"
