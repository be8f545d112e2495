"""Labels beyond ASCII in LaTeX, and plots under other people's style sheets."""

import os
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from surrpolicy.report.latex import escape_latex
from tests.formula.cases import fit, study

GREEK = "".join(map(chr, [*range(0x391, 0x3A2), *range(0x3A3, 0x3CF), 0x386, 0x388, 0x38F, 0x390]))
LABELS = [
    GREEK,
    "\u22125 CO₂ m² 10⁻³ x₁₀",
    "ąĄęĘįų łżźćń řőșț ðþđ",
    "«a» „b“ ≠ ≈ ∞ ± µ €",
    "a\u0328",
]


def compiles(folder, lines):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pdflatex")
    body = "\n\n".join(lines)
    source = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
    (folder / "t.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Missing character" not in (folder / "t.log").read_text(errors="replace")


def test_labels_compile_with_pdflatex_and_no_package(tmp_path):
    compiles(tmp_path, [rf"\emph{{{escape_latex(x)}}} {escape_latex(x)}" for x in LABELS])
    assert escape_latex("ά₂") == r"\ensuremath{\acute{\ensuremath{\alpha}}}\textsubscript{2}"


@pytest.fixture(scope="module")
def tables():
    data = study().rename(columns={"edu": "R&D_%"})
    res = fit("policy", data, "`R&D_%` + earn", k=2)
    return [res.band(), res.gain_curve(), res.decision_map(), res.diagnostics()]


def drawn(table):
    axes = np.ravel(table.plot())
    plt.close(axes[0].figure)
    return axes


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_lines_stand_out_from_the_background(tables, style):
    with plt.style.context(style):
        axes = [axis for table in tables for axis in drawn(table)]
    contrasts = [
        abs(np.mean(to_rgb(line.get_color())) - np.mean(to_rgb(axis.get_facecolor())))
        for axis in axes
        for line in axis.lines
    ]
    assert min(contrasts) > 0.5


def test_under_usetex_every_text_is_valid_latex(tables, tmp_path):
    with plt.rc_context({"text.usetex": True}):
        figures = [drawn(table)[0].figure for table in tables]
        texts = {text.get_text() for figure in figures for text in figure.findobj(Text)}
    assert r"95\% uniform band" in texts
    assert not [text for text in texts if "%" in text.replace(r"\%", "")]
    compiles(tmp_path, texts)
