"""Tables and paragraphs for a terminal. All text passes through `printable` here."""

from collections.abc import Sequence
from itertools import zip_longest

import wcwidth

from prefixwatch_cli._report._wording import printable

WIDTH = 120

_NARROWEST_NAME = 16


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column holds names and is folded to fit. A heading has a line for each of its words."""
    words = [heading.split() for heading in headings]
    height = max(map(len, words))
    head = list(zip(*([""] * (height - len(column)) + column for column in words), strict=True))
    body = [[printable(cell) for cell in row] for row in rows]
    name_width, *widths = (max(map(wcwidth.width, column)) for column in zip(*head, *body, strict=True))
    room = WIDTH - sum(widths)
    gap = "  " if name_width + 2 * len(widths) <= room else " "
    name_width = min(name_width, max(_NARROWEST_NAME, room - len(gap) * len(widths)))
    rule = ["-" * width for width in (name_width, *widths)]

    lines = []
    for name, *cells in (*head, rule, *body):
        figures = gap.join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        for part, rest in zip_longest(wcwidth.wrap(name, name_width), [figures], fillvalue=""):
            lines.append(f"{wcwidth.ljust(part, name_width)}{gap}{rest}".rstrip())
    return lines


def paragraph(text: str, bullet: str = "") -> list[str]:
    indent = " " * len(bullet)
    lines = wcwidth.wrap(printable(text), WIDTH - len(bullet), break_on_hyphens=False)
    return [f"{indent if number else bullet}{line}" for number, line in enumerate(lines)]
