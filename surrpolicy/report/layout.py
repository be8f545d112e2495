"""What a table holds, as unescaped text, whatever it is rendered to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

INDENT = GAP = "  "
WIDTH = 78


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Rows of text under a header. The first ``labels`` columns label the rows.

    A row may start with `INDENT`. One with only its first cell filled is a heading. ``groups`` is a
    second header above the first, with an entry for each column. Equal neighbours are merged.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    groups: Sequence[str] = ()
    labels: int = 1

    @property
    def aligns(self) -> str:
        """``l`` or ``r`` for each column."""
        return "l" * self.labels + "r" * (len(self.header) - self.labels)

    def spans(self) -> list[tuple[str, range]]:
        """Each group's name and columns."""
        runs = [list(run) for _, run in groupby(enumerate(self.groups), key=lambda cell: cell[1])]
        return [(one_line(run[0][1]), range(run[0][0], run[-1][0] + 1)) for run in runs]

    def widths(self) -> list[int]:
        """The characters that each column needs, its group's name included."""
        widths = [max(map(len, cells)) for cells in zip(self.header, *self.rows, strict=True)]
        for name, columns in self.spans():
            widths[columns[0]] += max(0, len(name) - sum(widths[i] for i in columns))
        return widths

    def width(self) -> int:
        """The characters that a line of plain text needs."""
        return spanned(self.widths())

    def simple_table(self, escape: Callable[[str], str], indent: str) -> Any:
        """The header and the rows as a statsmodels table, which escapes nothing reliably."""
        from statsmodels.iolib.table import SimpleTable

        cells = [[escape(one_line(cell)) for cell in row] for row in (self.header, *self.rows)]
        for row, written in zip(self.rows, cells[1:], strict=True):
            written[0] = indent * row[0].startswith(INDENT) + written[0]
        table = SimpleTable(cells, data_aligns=self.aligns)
        table[0].dec_below = "header_dec_below"
        return table


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A title, an opening sentence, panels and notes."""

    title: str
    panels: Sequence[Panel]
    lead: str = ""
    notes: Sequence[str] = ()


def spanned(widths: Sequence[int]) -> int:
    """The characters that some columns of plain text take up, with the gaps between them."""
    return sum(widths) + len(GAP) * (len(widths) - 1)


def one_line(text: str) -> str:
    """Text with single spaces in place of any white space."""
    return " ".join(text.split())
