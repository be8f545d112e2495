"""A high-dimensional fit as a `PolicyRule`."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.errors import PolicyError
from surrpolicy.formula.highdim import Columns
from surrpolicy.inference.highdim.solvers import Learned
from surrpolicy.inference.highdim.terms import Terms
from surrpolicy.results.rule import PolicyRule


@dataclass(frozen=True, kw_only=True, eq=False)
class Function:
    """The three steps from a block of covariates to ``g``."""

    columns: Columns
    terms: Terms
    learned: Learned

    def __call__(self, block: Block) -> Array:
        return self.learned(self.terms(self.columns(block)))

    @property
    def names(self) -> list[str]:
        """The names of the terms."""
        names = self.columns.names
        if self.terms.features is not None:
            names = [f"feature {j + 1}" for j in range(len(self.terms.unit))]
        return ["Intercept"] * self.terms.intercept + names

    def rule(self, labels: tuple[Any, Any]) -> PolicyRule:
        """A plain rule if ``g`` is linear in the covariates, and otherwise an opaque one."""
        sieve = self.columns.sieve
        if self.learned.coef is None or self.terms.features is not None:
            bare = Learned(coef=self.learned.coef, classifier=self.learned.classifier)
            function = Function(columns=self.columns, terms=self.terms, learned=bare)
            return OpaqueRule(sieve=sieve, coef=np.empty(0), labels=labels, function=function)
        line, first = self.terms.in_own_units(self.learned.coef), int(self.terms.intercept)
        coef = self.columns.on_sieve(line[:first].sum(), line[first:])
        coef.flags.writeable = False
        return PolicyRule(sieve=sieve, coef=coef, labels=labels)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OpaqueRule(PolicyRule):
    """A rule on random features, or a classifier. It pickles, but the rule file cannot hold it."""

    function: Function

    def save(self, path: str | PathLike[str]) -> None:
        """Refuse."""
        raise PolicyError(
            "A rule file holds only sums of products of covariates, not random features or a "
            "classifier. Keep this rule with pickle."
        )

    def _g(self, block: Block) -> Array:
        return self.function(block)
