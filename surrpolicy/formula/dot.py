"""Wide formulas, in which ``.`` stands for every other column."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

from surrpolicy.errors import PolicyError
from surrpolicy.formula.expression import Term
from surrpolicy.formula.split import Covariates, Parser, cut


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """One part of a formula before its ``.`` is filled in."""

    spelled: Covariates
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
        return cls(
            spelled=parsed,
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
        terms = (*map(Term.of_column, others if self.dot else ()), *self.spelled.terms)
        return replace(self.spelled, terms=tuple(t for t in terms if t.name not in self.removed))


def expand_parts(
    parts: Sequence[Part], columns: Collection[Hashable], taken: Collection[Hashable]
) -> list[Covariates]:
    """Each part's terms. ``.`` leaves out the columns ``taken`` and any that a part names."""
    for factors in parts[0].spelled.interactions:
        raise PolicyError(
            f"highdim_policy builds no interactions. Write I({' * '.join(sorted(factors))}) for a "
            "product of numbers, or use random_features=."
        )
    terms = [term for part in parts for term in part.spelled.terms]
    used = {*taken, *(name for term in terms for name in term.columns)}
    others = [name for name in dict.fromkeys(columns) if name not in used]
    if len(set(map(str, others))) < len(others):
        raise PolicyError("Two columns have names that print alike, such as 1 and '1'. Rename one.")
    return [part.expand(others) for part in parts]
