"""Every table object, on data whose names mean something to HTML and LaTeX."""

import os
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from surrpolicy import compare, policy

LEVELS = ["<HS", "$x$", "R&D", "pct%", "<b>", r"\a{^~#}"]
FORMULA = 'Q("R&D") ~ arm | earn_78 + Q("pct%")'
CONDITION = """Q("pct%") == '<HS'"""
NAMES = [("R&D", "<HS"), ("R&D", "$x$")]
TABLES = {
    "summary": (lambda r: r.summary(), ["R&D", "earn_78", "pct%", "<HS", "$x$", "<b>"]),
    "coefficients": (lambda r: r.coefficient_table(), ["earn_78", *LEVELS[2:]]),
    "band": (lambda r: r.band(scale="effect"), ["earn_78", *LEVELS]),
    "map": (lambda r: r.decision_map(), ["earn_78", "pct%"]),
    "value": (lambda r: r.value_ci(relative_to=CONDITION), ["R&D", "pct%", "<HS"]),
    "given value": (lambda r: r.value_ci(rule=CONDITION), ["R&D", "pct%", "<HS"]),
    "value test": (lambda r: r.value_ci().test(0), ["R&D"]),
    "value table": (lambda r: r.value_table(), ["R&D"]),
    "test": (lambda r: r.test_against("earn_78 < 0"), ["earn_78 < 0"]),
    "tests": (lambda r: r.test_against(["everyone", CONDITION]), ["pct%", "<HS"]),
    "gain curve": (lambda r: r.gain_curve(), ["R&D"]),
    "diagnostics": (lambda r: r.diagnostics(), ["earn_78", *LEVELS]),
    "profile": (lambda r: r.who_is_treated(), ["earn_78", *LEVELS]),
    "greek": (lambda r: compare([r, r], ["Δy", "λβΩ"]), []),
    **{
        f"compare {kind}": (lambda r, t=kind: compare([r, r], NAMES, table=t), LEVELS[:3])
        for kind in ("summary", "values", "tests")
    },
}


@pytest.fixture(scope="module")
def tables():
    rng, n = np.random.default_rng(0), 600
    df = pd.DataFrame({"earn_78": rng.normal(size=n), "pct%": rng.choice(LEVELS, n)})
    df["arm"] = rng.choice(["<HS", "$x$"], n)
    df["R&D"] = (df["arm"] == "$x$") * df["earn_78"] + rng.normal(size=n)
    res = policy(FORMULA, df, treated="$x$", k="linear").fit()
    return {name: build(res) for name, (build, _) in TABLES.items()}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def compiled(tables, tmp_path_factory):
    """The log, and the text on each table's page."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pdflatex and pdftotext")
    folder = tmp_path_factory.mktemp("latex")
    # T1 fonts have a glyph for each special character, so the PDF's text can be read back.
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}"
    body = "\n\\clearpage\n".join(table.as_latex(label=name) for name, table in tables.items())
    (folder / "t.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}")
    options = {"cwd": folder, "capture_output": True, "text": True, "errors": "replace"}
    latex = subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], **options)
    assert latex.returncode == 0, latex.stdout
    pages = subprocess.run(["pdftotext", "-layout", "t.pdf", "-"], **options).stdout.split("\f")
    return latex.stdout, dict(zip(tables, pages[:-1], strict=True))


def absent(name, text):
    squeezed = "".join(text.split())
    return [word for word in TABLES[name][1] if word.replace(" ", "") not in squeezed]


@pytest.mark.parametrize("name", TABLES)
def test_names_stay_text_in_plain_text_and_html(tables, name):
    table = tables[name]
    page = Page(table._repr_html_())
    assert page.tags <= {"div", "p", "strong", "br", "table", "tr", "th", "td"}
    assert not absent(name, page.text)
    assert not absent(name, str(table))
    assert "mathjax_ignore" in table.as_html()


@pytest.mark.parametrize("name", TABLES)
def test_names_stay_text_in_compiled_latex(compiled, name):
    assert not absent(name, compiled[1][name])


def test_latex_fits_an_article_page(compiled):
    assert "Overfull" not in compiled[0]
    assert "too large" not in compiled[0]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_pickles_and_keeps_its_numbers_to_itself(tables, name):
    table = tables[name]
    text, before, frame = table.as_text(), table.frame.copy(), table.frame
    del frame[frame.columns[0]]
    pd.testing.assert_frame_equal(table.frame, before)
    assert pickle.loads(pickle.dumps(table)).as_text() == text


def test_a_given_rule_has_no_held_out_column(tables):
    assert "Held out" in tables["value"].as_text()
    assert "Held out" not in tables["given value"].as_text()


def test_a_long_band_shows_the_same_points_in_every_panel(tables):
    lines = [line.split() for line in tables["band"].as_text().splitlines()[3:]]
    points = {tuple(line[0] for line in lines if line[1:2] == [level]) for level in LEVELS}
    assert len(points) == 1
    assert 2 < len(points.pop()) < tables["band"].frame["earn_78"].nunique()
