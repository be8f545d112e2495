"""The base of every result that is a table: plain text, HTML and LaTeX from one layout."""

import html
import re
import textwrap
from abc import ABC, abstractmethod

from surrpolicy.errors import PolicyError
from surrpolicy.report import latex
from surrpolicy.report.layout import GAP, INDENT, WIDTH, Layout, Panel, one_line, spanned

__all__ = ["Layout", "Panel", "Table"]

_MOST_PADDING = 8
_RULE = "border-bottom: 1px solid #999"
_CELL = "padding: 0.2em 0.7em"
_TABLE = f"width: 100%; table-layout: auto; border-collapse: collapse; margin: 0.8em 0; {_RULE}"


class Table(ABC):
    """A result that prints as text, shows as HTML in Jupyter and exports to LaTeX.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> table = policy("y ~ a | edu", datasets.job_training()).fit().value_table()
    >>> print(table.as_latex(caption="R&D, 50% sample").splitlines()[1])
    \\caption{R\\&D, 50\\% sample}
    """

    @abstractmethod
    def _layout(self) -> Layout: ...

    def as_text(self) -> str:
        """The table as plain text."""
        layout = self._layout()
        width = max(WIDTH, *(panel.width() for panel in layout.panels))
        lines = [*textwrap.wrap(one_line(layout.title), width), "=" * width]
        lines += textwrap.wrap(layout.lead, width)
        for index, panel in enumerate(layout.panels):
            lines += [""] * bool(index or layout.lead) + _text(panel, width)
        lines.append("=" * width)
        lines += [line for note in layout.notes for line in textwrap.wrap(note, width)]
        return "\n".join(line.rstrip() for line in lines)

    def as_html(self) -> str:
        """The table as HTML, in which the data's names and labels stay text."""
        layout = self._layout()
        notes = "<br>".join(map(html.escape, layout.notes))
        parts = [
            # The classes stop Jupyter from reading text between dollar signs as mathematics.
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width: 48em; overflow-x: auto">',
            f"<p><strong>{html.escape(layout.title)}</strong></p>",
            *[f"<p>{html.escape(layout.lead)}</p>"] * bool(layout.lead),
            *map(_html, layout.panels),
            *[f'<p style="font-size: 0.85em">{notes}</p>'] * bool(notes),
            "</div>",
        ]
        return "\n".join(parts)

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
        return latex.render(layout, layout.title if caption is None else caption, label)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def _text(panel: Panel, width: int) -> list[str]:
    first, *others = widths = panel.widths()
    spare = width - spanned(widths)
    padding = min(spare // len(others), _MOST_PADDING)
    padded = [first + spare - padding * len(others), *(w + padding for w in others)]
    options = {"colsep": GAP, "table_dec_above": "", "table_dec_below": ""}
    lines = panel.simple_table(str, INDENT).as_text(colwidths=padded, **options).splitlines()
    groups = []
    for name, columns in panel.spans():
        room = spanned([padded[i] for i in columns])
        label = f" {name} ".center(room - padding, "-") if len(columns) > 1 else name
        groups.append((label.strip() if name else "").rjust(room))
    return [GAP.join(groups)] * bool(groups) + lines


def _html(panel: Panel) -> str:
    table = panel.simple_table(html.escape, "&emsp;")
    sides = ["left" if side == "l" else "right; white-space: nowrap" for side in panel.aligns]
    for index, row in enumerate(table):
        tag, style = ("td", _CELL) if index else ("th", f"{_CELL}; {_RULE}")
        cells = [f'<{tag} style="{style}; text-align: {side}">%s</{tag}>' for side in sides]
        row.add_format("html", data_fmts=cells)
    groups = "".join(
        f'<th colspan="{len(columns)}" style="{_CELL}; text-align: center; {_RULE * bool(name)}">'
        f"{html.escape(name)}</th>"
        for name, columns in panel.spans()
    )
    opening = f'<table style="{_TABLE}">' + f"\n<tr>{groups}</tr>" * bool(groups)
    return opening + table.as_html(colwidths=0).partition(">")[2]
