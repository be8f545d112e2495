"""A fitted rule, free of the data that made it."""

from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import BLOCK_ROWS, Array, Block, take
from surrpolicy.data.new_data import read_covariates
from surrpolicy.data.request import as_frame, is_dask
from surrpolicy.errors import PolicyError, listing
from surrpolicy.evaluation.actions import acts
from surrpolicy.rules import file as rule_file
from surrpolicy.rules.sieve.terms import Sieve


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyRule:
    """A rule that acts where ``g(x) >= 0``. Get one from ``results.rule`` or `load_rule`.

    Attributes
    ----------
    labels : tuple
        The two actions as the data spells them: not acting, then acting.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> rule = policy("y ~ a | edu + earn", datasets.job_training(), cost=774).fit().rule
    >>> rule.decide({"edu": [9, 16], "earn": [0, 12000]}).tolist()
    [1, 0]
    """

    sieve: Sieve
    coef: Array
    labels: tuple[Any, Any]

    @property
    def columns(self) -> list[Any]:
        """The columns that new data must have."""
        return list({name: None for axis in self.sieve.axes for name in axis.variable.term.columns})

    def predict(self, data: Any) -> pd.Series:
        """``g`` for each row of a frame, or NaN where a covariate is missing."""
        return self.evaluate(data, decide=False)

    def decide(self, data: Any) -> pd.Series:
        """The action for each row of a frame, or a missing value where a covariate is missing."""
        return self.evaluate(data, decide=True)

    def acts(self, data: Any) -> pd.Series:
        """Whether the rule acts on each row of a pandas frame, as nullable booleans."""
        g = self.predict(data)
        return pd.Series(pd.arrays.BooleanArray(acts(g.to_numpy()), g.isna().to_numpy()), g.index)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the rule as JSON, atomically. The file holds no rows and no code."""
        rule_file.write(path, self.sieve, self.coef, self.labels)

    def evaluate(self, data: Any, *, decide: bool, lenient: bool = False) -> Any:
        """`predict` or `decide`. If ``lenient``, an unseen category counts as missing.

        :meta private:
        """
        frame = as_frame(data)
        if not is_dask(frame):
            return self._on_frame(decide, lenient, False, frame)
        task = partial(self._on_frame, decide, lenient, True)
        return frame.map_partitions(task, meta=task(frame._meta))

    def __repr__(self) -> str:
        columns = ", ".join(map(str, self.columns)) or "no covariate"
        return f"<PolicyRule: {self.labels[1]!r} or {self.labels[0]!r} from {columns}>"

    def _g(self, block: Block) -> Array:
        return self.sieve.matrix(block) @ self.coef

    def _on_frame(
        self, decide: bool, lenient: bool, nullable: bool, frame: pd.DataFrame
    ) -> pd.Series:
        variables = [axis.variable for axis in self.sieve.axes]
        block, complete = read_covariates(variables, frame, lenient=lenient)
        g = np.full(len(frame), np.nan)
        for start in range(0, len(block["position"]), BLOCK_ROWS):
            piece = take(block, slice(start, start + BLOCK_ROWS))
            with np.errstate(over="ignore", invalid="ignore"):
                g[piece["position"]] = self._g(piece)
        if lost := np.count_nonzero(complete & ~np.isfinite(g)):
            raise PolicyError(
                f"The rule overflows in {lost:,} rows. Check {listing(self.columns)} for huge "
                "values."
            )
        if not decide:
            return pd.Series(g, index=frame.index, name="g", copy=False)
        return decisions(self.labels, acts(g), complete, frame.index, nullable=nullable)


def decisions(
    labels: tuple[Any, Any], act: Array, known: Array, index: pd.Index, *, nullable: bool = False
) -> pd.Series:
    """Actions in the data's own labels, in a dtype that can hold gaps only if there are any."""
    choices = (
        pd.array(list(labels)) if nullable or not known.all() else pd.Series(list(labels)).array
    )
    return pd.Series(
        choices.take(np.where(known, act, -1), allow_fill=True), index=index, name="decision"
    )


def load_rule(path: str | PathLike[str]) -> PolicyRule:
    """Read a rule written by `PolicyRule.save`. Nothing in the file is run as code.

    Examples
    --------
    >>> import os, tempfile
    >>> from surrpolicy import datasets, load_rule, policy
    >>> res = policy("y ~ a | edu + np.log1p(earn)", datasets.job_training()).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     res.rule.save(os.path.join(folder, "rule.json"))
    ...     load_rule(os.path.join(folder, "rule.json"))
    <PolicyRule: 1 or 0 from edu, earn>
    """
    sieve, coef, labels = rule_file.read(path)
    return PolicyRule(sieve=sieve, coef=coef, labels=labels)
