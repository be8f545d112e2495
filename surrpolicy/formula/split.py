"""Splitting a formula at ``~`` and ``|``, and each part into terms."""

import ast
import re
import sys
from collections import ChainMap
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import patsy

from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import quoted
from surrpolicy.formula.expression import Term, parse_term
from surrpolicy.formula.names import Names

MOST_CHARACTERS = 100_000
STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_QUOTES = re.compile(rf"{STRING.pattern}|`[^`]*`", re.DOTALL)
_MOST_PRODUCTS = 10
_MOST_DEPTH = 50
_NOT_IN_TERMS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


@dataclass(frozen=True, kw_only=True, eq=False)
class Covariates:
    """The terms of one part, and the interactions that it spells out, by name.

    ``implied`` names the terms that appear only in an interaction.
    """

    terms: tuple[Term, ...] = ()
    interactions: tuple[frozenset[str], ...] = ()
    implied: frozenset[str] = frozenset()

    def check_main_effects(self) -> None:
        """Refuse a product without its factors, which a rule cannot have."""
        for group in (group for group in self.interactions if group & self.implied):
            names = [term.name for term in self.terms if term.name in group]
            raise PolicyError(
                f"{':'.join(names)!r} lacks a main effect. Write {' * '.join(names)}."
            )


@dataclass(frozen=True, eq=False)
class Parser:
    """Turns formula text into terms."""

    names: Names

    @property
    def columns(self) -> Collection[Hashable]:
        """The columns that a formula may name."""
        return self.names.columns

    def split(self, formula: str, shape: str, counts: Collection[int]) -> list[str]:
        """The left side, then each part of the right side. ``shape`` is shown if they are amiss."""
        if not isinstance(formula, str):
            raise PolicyError(f"The formula must be text of the form {shape!r}, given first.")
        if len(formula) > MOST_CHARACTERS:
            raise PolicyError(f"The formula is longer than {MOST_CHARACTERS:,} characters.")
        formula = self.spelled(formula)
        if "#" in STRING.sub("", formula):
            raise PolicyError(f"The formula {formula!r} has a '#' outside Q().")
        sides = cut(formula, "~")
        parts = [sides[0], *cut(sides[-1], "|")]
        if len(sides) != 2 or len(parts) not in counts or not all(parts):
            raise PolicyError(f"The formula {formula!r} must have the form {shape!r}.")
        return parts

    def spelled(self, text: str) -> str:
        """The text with names in backticks put in ``Q()``."""
        self._check_quoting(_QUOTES.sub(lambda m: " " if m[0][0] == "`" else m[0], text))
        labels = {str(name): name for name in self.columns} if "`" in text else {}

        def in_python(match: re.Match[str]) -> str:
            name = match[0][1:-1]
            return quoted(labels.get(name, name)) if match[0][0] == "`" else match[0]

        return _QUOTES.sub(in_python, text)

    def _check_quoting(self, text: str) -> None:
        """Refuse an awkward column name outside ``Q()``, where it could pass for an expression."""
        bare = STRING.sub("''", text)
        for name in sorted((n for n in self.columns if isinstance(n, str)), key=len, reverse=True):
            awkward = (
                name in text
                and quoted(name.strip()) != name.strip()
                and re.search(r"[^\W\d]", name)
            )
            searched = text if "'" in name else bare
            if awkward and re.search(rf"(?<![\w.\"]){re.escape(name)}(?![\w(])", searched):
                raise PolicyError(
                    f"The column {name!r} must be written {quoted(name)} in a formula."
                )

    def single(self, text: str, role: str) -> Term:
        """A part that holds one term."""
        return self._single(syntax_tree(text), role)

    def summands(self, text: str, role: str) -> list[Term]:
        """A part that holds two or more terms joined by ``+``."""
        tree, later = syntax_tree(text), list[Any]()
        while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add):
            later.insert(0, tree.right)
            tree = tree.left
        if not later:
            raise PolicyError(f"{text!r} must be two columns joined by +: {role}.")
        return [self._single(part, "cost") for part in (tree, *later)]

    def covariates(self, text: str) -> Covariates:
        """A part that holds any number of terms."""
        terms: dict[str, Term] = {}
        for piece in cut(text, "+"):
            if piece.isdecimal() and piece != "1":
                self._check_not_column(piece)
        groups = [
            [terms.setdefault(code, self.term(code)).name for code in group]
            for group in _factor_groups(text)
        ]
        named = {term.name: term for term in terms.values()}
        alone = {group[0] for group in groups if len(group) == 1}
        interactions = tuple(frozenset(group) for group in groups if len(set(group)) > 1)
        implied = frozenset(named.keys() - alone)
        return Covariates(terms=tuple(named.values()), interactions=interactions, implied=implied)

    def term(self, text: str) -> Term:
        """One expression."""
        return parse_term(syntax_tree(text), self.names)

    def _check_not_column(self, number: str) -> None:
        for name in (name for name in self.columns if str(name) == number):
            raise PolicyError(f"The column {name!r} must be written {quoted(name)} in a formula.")

    def _single(self, tree: ast.expr, role: str) -> Term:
        if isinstance(tree, ast.BinOp | ast.Tuple):
            text = ast.unparse(tree)
            raise PolicyError(
                f"The {role} {text!r} must be one term. For arithmetic write I({text})."
            )
        return parse_term(tree, self.names)


def caller_scope() -> Mapping[str, Any]:
    """The variables of the first caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back is not None and _is_ours(frame.f_globals):
        frame = frame.f_back
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def mentioned_names(formula: str) -> list[Hashable]:
    """Every name that a formula could mean as a column."""
    calls = re.findall(rf"\bQ\(\s*({STRING.pattern})", formula)
    quoted_names = [text[1:-1] for text in calls]
    words = re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w(])", STRING.sub("''", formula))
    return list(dict.fromkeys([*words, *quoted_names]))


def cut(text: str, mark: str) -> list[str]:
    """The pieces between marks that lie outside brackets and quotes."""
    outline = _outline(text)
    edges = [-1, *(match.start() for match in re.finditer(re.escape(mark), outline)), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(edges)]


def syntax_tree(text: str) -> ast.expr:
    """The tree of one Python expression."""
    try:
        tree = ast.parse(f"({text})", mode="eval").body
        if _depth(tree) > _MOST_DEPTH:
            raise RecursionError
        if any(isinstance(node, _NOT_IN_TERMS) for node in ast.walk(tree)):
            raise SyntaxError
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = " Only highdim_policy takes '.' for every other column." if text == "." else ""
        hint += " To compare, write ==." * bool(re.search(r"(?<![=<>!])=(?!=)", text))
        raise PolicyError(
            f"{text[:200]!r} is not a valid term. Join terms with +, and write a name with spaces "
            f'or symbols as Q("name").{hint}'
        ) from None
    return tree


def _is_ours(names: Mapping[str, Any]) -> bool:
    # A doctest runs under its module's name, but on a copy of the module's globals.
    name = names.get("__name__", "")
    return name.startswith("surrpolicy.") and vars(sys.modules[name]) is names


def _depth(tree: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(tree)), default=0)


def _outline(text: str) -> str:
    """The text with everything inside brackets or quotes blanked out."""
    depth, kept = 0, []
    for character in _QUOTES.sub(lambda match: "_" * len(match[0]), text):
        depth -= character in ")]}"
        if depth < 0 or character in "'\"":
            break
        if depth > _MOST_DEPTH:
            raise PolicyError(f"{text[:200]!r} is nested too deeply. Make its terms columns.")
        kept.append(character if depth == 0 else "_")
        depth += character in "([{"
    if depth or len(kept) < len(text):
        raise PolicyError(f"{text[:200]!r} has a bracket or a quote without its partner.")
    return "".join(kept)


def _operators(text: str) -> str:
    """The outline, but seeing into the brackets that only group terms."""
    outline = _outline(text)
    for group in reversed(list(re.finditer(r"(?:^|[-+*/:^])\s*\((_*)\)", outline))):
        start, end = group.span(1)
        outline = outline[:start] + _operators(text[start:end]) + outline[end:]
    return outline


def _check_operators(text: str) -> None:
    """Refuse operators that look like arithmetic but that patsy would read as something else."""
    outline = _operators(text)
    if "^" in outline or re.search(r"(\w|\((\w\(_*\)|[^+()])*\))\s*\*\*", outline):
        raise PolicyError(f"In {text!r}, a power must be written I(x**2). k sets the polynomials.")
    if "/" in outline:
        raise PolicyError(f"In {text!r}, a ratio must be written I(x / z).")
    if re.search(r"-\s*1\s*($|\+)|(^|\+)\s*0\s*($|\+)", outline):
        raise PolicyError(f"A rule always has an intercept. Remove '- 1' or '0' from {text!r}.")
    if "-" in outline:
        raise PolicyError(
            f"In {text!r}, a difference must be written I(x - z). To leave out products, use "
            "interactions=."
        )
    if any(_operators(piece).count("*") > _MOST_PRODUCTS for piece in cut(text, "+")):
        raise PolicyError(f"A term may have at most {_MOST_PRODUCTS} products. Use interactions=.")
    if re.search(r"\*\*(?!\s*[123]\b)", outline):
        raise PolicyError(f"In {text!r}, the power of a sum may be at most 3. Use interactions=.")


def _factor_groups(text: str) -> list[list[str]]:
    """The code of each factor of each term, as patsy expands them."""
    pieces = cut(text, "+")
    if all(piece.isidentifier() for piece in pieces):
        return [[piece] for piece in pieces]
    _check_operators(text)
    try:
        description = patsy.ModelDesc.from_formula(text)
    except Exception as error:  # patsy passes on whatever the tokenizer raises.
        cause = getattr(error, "message", error)
        raise PolicyError(f"The covariates {text[:200]!r} could not be read: {cause}") from None
    if patsy.INTERCEPT not in description.rhs_termlist or description.lhs_termlist:
        raise PolicyError(f"A rule always has an intercept. Remove '- 1' or '0' from {text!r}.")
    groups = [[factor.code for factor in term.factors] for term in description.rhs_termlist]
    return [group for group in groups if group]
