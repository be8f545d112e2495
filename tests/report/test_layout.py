from dataclasses import dataclass

import pytest

from surrpolicy import PolicyError
from surrpolicy.report.latex import escape_latex
from surrpolicy.report.layout import INDENT, Layout, Panel
from surrpolicy.report.tables import Table


@dataclass(repr=False)
class Fixed(Table):
    layout: Layout

    def _layout(self):
        return self.layout


@pytest.fixture
def grouped():
    panel = Panel(
        header=["", "a", "b", "c"],
        groups=["", "Pair", "Pair", "A long lone group"],
        rows=[["Top", "1", "22", "333"], [f"{INDENT}two\nlines", "-4", "5", "6"]],
    )
    return Fixed(Layout(title="Title", panels=[panel], notes=["A note. " * 30]))


def test_text_lines_up(grouped):
    lines = grouped.as_text().splitlines()
    groups, header, rule, top, indented = lines[2:7]
    assert {len(line) for line in (groups, header, rule, top, indented)} == {78}
    assert max(map(len, lines)) == 78
    assert groups.count("Pair") == 1
    assert indented.startswith("  two lines")


def test_groups_span_their_columns(grouped):
    assert grouped.as_html().count('colspan="2"') == 1
    assert r"\multicolumn{2}{c}{Pair}" in grouped.as_latex()
    assert r"\cmidrule{2-3}\cmidrule{4-4}" in grouped.as_latex()


def test_a_heading_does_not_widen_the_first_latex_column():
    panel = Panel(header=["", "a", "b"], rows=[["R&D", "", ""], ["x", "", "1"]])
    written = Fixed(Layout(title="Title", panels=[panel])).as_latex()
    assert r"\multicolumn{3}{@{}l}{\emph{R\&D}} \\" in written
    assert written.count(r"\emph") == 1


def test_caption_is_text_and_label_is_a_key(grouped):
    written = grouped.as_latex(caption="50% of R&D", label="tab:main_1")
    assert "\\caption{50\\% of R\\&D}\n\\label{tab:main_1}" in written
    with pytest.raises(PolicyError, match="label="):
        grouped.as_latex(label="a}b")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("out-of-fold, -3", r"out-of-fold, \ensuremath{-}3"),
        ("18-24", "18-24"),
        ("Δλ", r"\ensuremath{\Delta}\ensuremath{\lambda}"),
        ("a---b", "a-{}-{}-b"),
        ('over "treat nobody": y', "over ``treat nobody'': y"),
        ('Q("a b")', r"Q(\texttt{\char34}a b\texttt{\char34})"),
    ],
)
def test_latex_typography(text, written):
    assert escape_latex(text) == written
