"""Wide formulas: ``.`` for every other column, and covariates as one matrix."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.errors import PolicyError
from surrpolicy.formula.expression import Term
from surrpolicy.formula.plain import plain_columns, plain_names
from surrpolicy.formula.sieve import Axis, Sieve
from surrpolicy.formula.split import Covariates, Parser, cut
from surrpolicy.formula.variables import Variable


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """One part of a formula before its ``.`` is filled in."""

    terms: tuple[Term, ...]
    dot: bool
    removed: frozenset[str]
    intercept: bool

    @classmethod
    def read(cls, parser: Parser, text: str) -> "Part":
        """Terms joined by ``+`` and ``-``, among them ``.``, and ``- 1`` or ``0``."""
        added, removed = [], []
        for piece in cut(text, "+"):
            first, *rest = cut(piece, "-")
            if not piece or not all(rest):
                raise PolicyError(f"{text[:200]!r} has a + or - without a term.")
            added += [first] * bool(first)
            removed += rest
        spelled = [piece for piece in added if piece not in (".", "0", "1")]
        if any(re.search(r"^\.\s*[*:]|[*:]\s*\.$", piece) for piece in spelled):
            raise PolicyError("'.' cannot be interacted. For a curved rule, use random_features=.")
        parsed = parser.covariates(" + ".join(spelled)) if spelled else Covariates()
        if parsed.interactions:
            product = " * ".join(sorted(parsed.interactions[0]))
            raise PolicyError(
                f"highdim_policy builds no interactions. Write I({product}) for a product of "
                "numbers, or use random_features=."
            )
        return cls(
            terms=parsed.terms,
            dot="." in added,
            removed=frozenset(
                term.name
                for piece in set(removed) - {"1"}
                for term in parser.covariates(piece).terms
            ),
            intercept="0" not in added and "1" not in removed,
        )

    def expand(self, others: Collection[Hashable]) -> Covariates:
        """The terms, with the columns that nothing else uses in place of the ``.``."""
        terms = (*map(Term.of_column, others if self.dot else ()), *self.terms)
        return Covariates(terms=tuple(term for term in terms if term.name not in self.removed))


def expand_parts(
    parts: Sequence[Part], columns: Collection[Hashable], taken: Collection[Hashable]
) -> list[Covariates]:
    """Each part's terms. ``.`` leaves out the columns ``taken`` and any that a part names."""
    used = {*taken, *(name for part in parts for term in part.terms for name in term.columns)}
    others = [name for name in dict.fromkeys(columns) if name not in used]
    if len(set(map(str, others))) < len(others):
        raise PolicyError("Two columns have names that print alike, such as 1 and '1'. Rename one.")
    return [part.expand(others) for part in parts]


@dataclass(frozen=True, eq=False)
class Columns:
    """Covariates in their own units.

    A category has a dummy for every level, since a penalty would otherwise favour the reference
    level. One with two levels has a single dummy, as it would if it were coded 0 and 1.
    """

    variables: Sequence[Variable]

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        names = plain_names(self.variables)
        return [names[index] for index in np.flatnonzero(self._kept)]

    def __call__(self, block: Block) -> Array:
        values, kept = plain_columns(self.variables, block), self._kept
        return values if kept.all() else values[:, kept]

    @property
    def sieve(self) -> Sieve:
        """The linear sieve that spans these columns and an intercept."""
        axes = [
            Axis(variable=v, width=1, knots=(v.low, v.high), linear=True)
            if v.levels is None
            else Axis(variable=v, width=len(v.levels) - 1)
            for v in self.variables
        ]
        terms = [((index, j),) for index, axis in enumerate(axes) for j in range(axis.width)]
        return Sieve(axes=axes, products=[(), *terms])

    def on_sieve(self, intercept: float, slopes: Array) -> Array:
        """A line in these columns, as coefficients of `sieve`."""
        every = np.zeros(len(self._kept))
        every[self._kept] = slopes
        ends = np.cumsum([len(variable.levels or [0]) for variable in self.variables])
        coef = []
        for variable, own in zip(self.variables, np.split(every, ends[:-1]), strict=True):
            if variable.levels is None:
                intercept += own[0] * (variable.low + variable.high) / 2
                coef.append(own * (variable.high - variable.low) / np.sqrt(12))
            else:
                intercept += own[0]
                coef.append(own[1:] - own[0])
        return np.concatenate([[intercept], *coef])

    @property
    def _kept(self) -> Array:
        counts = [len(variable.levels or [0]) for variable in self.variables]
        return np.array([count != 2 or level == 1 for count in counts for level in range(count)])
