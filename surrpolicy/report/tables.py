"""One layout of text cells, rendered by statsmodels as plain text, HTML or LaTeX."""

import html
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from surrpolicy.errors import PolicyError

_WIDTH = 78
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "*": "{*}",
    "\N{GREATER-THAN OR EQUAL TO}": r"\ensuremath{\geq}",
    "\N{LESS-THAN OR EQUAL TO}": r"\ensuremath{\leq}",
}
_STYLE = "white-space: nowrap; padding: 0.2em 0.7em; text-align: "


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Rows of text under a header. The first column labels the rows.

    ``groups`` is a second header above the first, with an entry for each column.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    groups: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A title, an opening sentence, panels and notes, all as unescaped text."""

    title: str
    panels: Sequence[Panel]
    lead: str = ""
    notes: Sequence[str] = ()


class Table(ABC):
    """A result that prints as text, shows as HTML in Jupyter and exports to LaTeX."""

    @abstractmethod
    def _layout(self) -> Layout: ...

    def as_text(self) -> str:
        """The table as plain text."""
        layout = self._layout()
        widths = (len(_text(panel, 0).partition("\n")[0]) for panel in layout.panels)
        width = max([_WIDTH, *widths])
        lines = [_one_line(layout.title), "=" * width, *textwrap.wrap(layout.lead, width)]
        for index, panel in enumerate(layout.panels):
            lines += [""] * bool(index or layout.lead) + [_text(panel, width)]
        lines.append("=" * width)
        lines += [line for note in layout.notes for line in textwrap.wrap(note, width)]
        return "\n".join(line.rstrip() for line in "\n".join(lines).splitlines())

    def as_html(self) -> str:
        """The table as HTML, in which the data's names and labels stay text."""
        layout = self._layout()
        parts = [f"<p><strong>{html.escape(layout.title)}</strong></p>"]
        parts += [f"<p>{html.escape(layout.lead)}</p>"] * bool(layout.lead)
        parts += map(_html, layout.panels)
        parts.append(f"<p><small>{'<br>'.join(map(html.escape, layout.notes))}</small></p>")
        # The classes stop Jupyter from reading text between dollar signs as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore" style="max-width: 52em">'
        return "\n".join([opening, *parts, "</div>"])

    def as_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        """A LaTeX ``table``, which needs the ``booktabs`` package.

        Parameters
        ----------
        caption : str, optional
            Plain text. The default is the table's title.
        label : str, optional
            The key for ``\\ref``.
        """
        if label is not None and not re.fullmatch(r"[\w:./ -]+", label):
            raise PolicyError(f"label={label!r} may hold only letters, digits and _ : . / -")
        layout = self._layout()
        lines = [r"\begin{table}[htbp]", r"\centering", r"\small"]
        lines.append(rf"\caption{{{escape_latex(layout.title if caption is None else caption)}}}")
        lines += [rf"\label{{{label}}}"] * (label is not None)
        lines.append(r"\medskip")
        parts = [escape_latex(layout.lead)] * bool(layout.lead) + [*map(_latex, layout.panels)]
        if layout.notes:
            notes = escape_latex(" ".join(layout.notes))
            parts.append(rf"\parbox{{\linewidth}}{{\footnotesize {notes}}}")
        return "\n".join([*lines, "\n\\par\\medskip\n".join(parts), r"\end{table}"])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def escape_latex(text: str) -> str:
    """Text that LaTeX prints as it stands, with a true minus sign before numbers."""
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    return re.sub(r"(?<![\w)-])-(?=\d)", r"\\ensuremath{-}", escaped).replace("--", "-{}-")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _simple_table(rows: Sequence[Sequence[str]], heads: int, escape: Callable[[str], str]) -> Any:
    from statsmodels.iolib.table import SimpleTable

    cells = [[escape(cell) for cell in row] for row in rows]
    table = SimpleTable(cells, data_aligns="l" + "r" * (len(rows[0]) - 1))
    table[heads - 1].dec_below = "header_dec_below"
    return table


def _all_rows(panel: Panel) -> tuple[list[Sequence[str]], int]:
    heads = [panel.groups, panel.header] if panel.groups else [panel.header]
    return [*heads, *panel.rows], len(heads)


def _text(panel: Panel, width: int) -> str:
    rows, heads = _all_rows(panel)
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    spare = max(0, width - sum(widths) - 2 * (len(widths) - 1))
    each = min(spare // max(len(widths) - 1, 1), 8)
    widths = [widths[0] + spare - each * (len(widths) - 1), *(w + each for w in widths[1:])]
    options = {"colsep": "  ", "table_dec_above": "", "table_dec_below": ""}
    return _simple_table(rows, heads, _one_line).as_text(colwidths=widths, **options)


def _html(panel: Panel) -> str:
    rows, heads = _all_rows(panel)
    table = _simple_table(rows, heads, html.escape)
    for index, row in enumerate(table):
        tag = "th" if index < heads else "td"
        sides = ["left"] + ["right"] * (len(row) - 1)
        row.add_format("html", data_fmts=[f'<{tag} style="{_STYLE}{s}">%s</{tag}>' for s in sides])
    return table.as_html(colwidths=0)


def _latex(panel: Panel) -> str:
    table = _simple_table([panel.header, *panel.rows], 1, escape_latex)
    tabular = table.as_latex_tabular(center=False, replacements={})
    if not panel.groups:
        return tabular
    cells, rules, start = [], [], 1
    for name, members in groupby(panel.groups):
        span = len(list(members))
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(name)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] * bool(name)
        start += span
    spanning = " & ".join(cells) + " \\\\\n" + "".join(rules)
    return tabular.replace("\\toprule", "\\toprule\n" + spanning, 1)
