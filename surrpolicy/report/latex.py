"""A layout as a LaTeX table that needs only ``booktabs``."""

import re
import unicodedata

from surrpolicy.report.layout import Layout, Panel, one_line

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
# pdflatex has Greek only in mathematics, and not the capitals that look Latin.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_LATEX |= {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbd', 'md')}"
    ): rf"\ensuremath{{\{name}}}"
    for name in _GREEK.split()
}
_LATEX |= {
    "\N{MINUS SIGN}": r"\ensuremath{-}",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": r"\ensuremath{\varsigma}",
    "\N{GREEK SMALL LETTER OMICRON}": r"\ensuremath{o}",
    "\N{NOT EQUAL TO}": r"\ensuremath{\neq}",
    "\N{ALMOST EQUAL TO}": r"\ensuremath{\approx}",
    "\N{INFINITY}": r"\ensuremath{\infty}",
    "\N{INCREMENT}": r"\ensuremath{\Delta}",
}
_LATEX |= {
    unicodedata.lookup(f"GREEK CAPITAL LETTER {name}"): name[0]
    for name in "ALPHA BETA EPSILON ZETA IOTA KAPPA MU NU OMICRON TAU".split()  # noqa: SIM905
} | {chr(0x397): "H", chr(0x3A1): "P", chr(0x3A7): "X"}
# LaTeX's default encoding lacks these, and the hook under a letter.
_IN_T1 = "dh DH th TH dj DJ ng NG guillemetleft guillemetright guilsinglleft guilsinglright"
_IN_T1 += " quotedblbase quotesinglbase"
_LATEX |= {
    character: rf"\UseTextSymbol{{T1}}{{\{name}}}"
    for character, name in zip("ðÐþÞđĐŋŊ«»\u2039\u203a„\u201a", _IN_T1.split(), strict=True)
}
_HOOK = "\N{COMBINING OGONEK}"
_GREEK_ACCENTS = {"\u0300": "grave", "\u0301": "acute", "\u0308": "ddot", "\u0342": "tilde"}
_QUOTE = re.escape(_LATEX['"'])
_QUOTED = re.compile(rf"(?<!\S){_QUOTE}(.+?){_QUOTE}(?![\w)])")
# The widest panel, in characters, that each size fits on an article's line.
_SIZES = {76: r"\small", 86: r"\footnotesize"}


def render(layout: Layout, caption: str, label: str | None) -> str:
    """A floating table whose panels and notes all span the line."""
    widest = max(sum(panel.widths()) + len(panel.header) for panel in layout.panels)
    size = next((name for most, name in _SIZES.items() if widest <= most), r"\scriptsize")
    lines = [r"\begin{table}[htbp]", rf"\caption{{{escape_latex(caption)}}}"]
    lines += [rf"\label{{{label}}}"] * (label is not None)
    lines.append(rf"\medskip\centering{size}\setlength{{\tabcolsep}}{{2pt}}")
    parts = [escape_latex(layout.lead)] * bool(layout.lead) + [*map(_tabular, layout.panels)]
    if layout.notes:
        notes = escape_latex(" ".join(layout.notes))
        parts.append(rf"\parbox{{\linewidth}}{{\footnotesize {notes}}}")
    return "\n".join([*lines, "\n\\par\\medskip\n".join(parts), r"\end{table}"])


def escape_latex(text: str) -> str:
    """Text that LaTeX prints as it stands, with true minus signs and quotation marks."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    signed = re.sub(r"(?<![\w)-])-(?=\d)", r"\\ensuremath{-}", escaped)
    return _QUOTED.sub(r"``\1''", re.sub("-(?=-)", "-{}", signed))


def _character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks == [_HOOK]:
        return rf"{{\fontencoding{{T1}}\selectfont\k{{{base}}}}}"
    if "GREEK" in unicodedata.name(base, "") and base in _LATEX:
        written = _LATEX[base]
        for mark in filter(_GREEK_ACCENTS.__contains__, marks):
            written = rf"\ensuremath{{\{_GREEK_ACCENTS[mark]}{{{written}}}}}"
        return written
    form = unicodedata.decomposition(character).partition(" ")[0]
    if form not in ("<sub>", "<super>", "<wide>"):
        return character
    plain = "".join(map(_character, unicodedata.normalize("NFKC", character)))
    return rf"\text{form[1:-1]}script{{{plain}}}" if form in ("<sub>", "<super>") else plain


def _tabular(panel: Panel) -> str:
    table = panel.simple_table(escape_latex, r"\quad ")
    written = table.as_latex_tabular(center=False, replacements={})
    body = written[written.index(r"\toprule") + len(r"\toprule") : written.rindex(r"\end{tabular}")]
    heading = rf"\\multicolumn{{{len(panel.header)}}}{{@{{}}l}}{{\\emph{{\1}}}} \\\\"
    body = re.sub(rf"(?m)^ *(\S.*?)(?: +&){{{len(panel.header) - 1}}} *\\\\$", heading, body)
    columns = rf"@{{\extracolsep{{\fill}}}}{panel.aligns}@{{}}"
    lines = [rf"\begin{{tabular*}}{{\linewidth}}{{{columns}}}", r"\toprule", *_groups(panel)]
    return "\n".join([*lines, body.strip("\n"), r"\end{tabular*}"])


def _groups(panel: Panel) -> list[str]:
    if not (spans := panel.spans()):
        return []
    cells = [rf"\multicolumn{{{len(at)}}}{{c}}{{{escape_latex(name)}}}" for name, at in spans]
    rules = [rf"\cmidrule{{{at.start + 1}-{at.stop}}}" for name, at in spans if name]
    return [" & ".join(cells) + r" \\", "".join(rules)]
