"""A fitted rule, free of the data that made it."""

import json
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import BLOCK_ROWS, Array, take
from surrpolicy.data.new_data import read_covariates, read_with_gaps
from surrpolicy.data.request import as_frame, is_dask
from surrpolicy.errors import PolicyError, listing
from surrpolicy.evaluation.actions import choose
from surrpolicy.report import tree as diagram
from surrpolicy.rules import file as rule_file
from surrpolicy.rules.budget.rule import PricedRule
from surrpolicy.rules.digest import Digest
from surrpolicy.rules.learner import Rule
from surrpolicy.rules.tree.rule import TreeRule

MADE_FROM = "surrpolicy.made_from"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyRule:
    """A rule, printed in words if it is short. Get one from ``results.rule`` or `load_rule`.

    Attributes
    ----------
    labels : tuple
        The actions as the data spells them, with the control, or not acting, first.
    budget : float or None
        The share that it was allowed to treat.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> rule = policy("y ~ a | edu + earn", datasets.job_training(), cost=774).fit().rule
    >>> rule.decide({"edu": [9, 16], "earn": [0, 12000]}).tolist()
    [1, 0]
    """

    function: Rule
    labels: tuple[Any, ...]
    budget: float | None = None
    digest: Digest | None = None

    @property
    def columns(self) -> list[Any]:
        """The columns that new data must have."""
        names = [name for variable in self.function.variables for name in variable.term.columns]
        if isinstance(self.function, PricedRule):
            names += self.function.ids
        return list(dict.fromkeys(names))

    def predict(self, data: Any) -> Any:
        """``g`` for each row of a frame, or NaN where a covariate is missing.

        With several arms it is a DataFrame, with each arm's advantage over the control.
        """
        return self.evaluate(data, decide=False)

    def decide(self, data: Any) -> pd.Series:
        """The action for each row of a frame, or a missing value where a covariate is missing."""
        return self.evaluate(data, decide=True)

    def acts(self, data: Any) -> pd.Series:
        """Whether the rule acts on each row of a pandas frame, as nullable booleans."""
        g = self.predict(data)
        advantages = g.to_numpy().reshape(len(g), len(self.labels) - 1)
        flags = pd.arrays.BooleanArray(choose(advantages) > 0, np.isnan(advantages[:, 0]))
        return self._marked(pd.Series(flags, g.index))

    def plot(self, ax: Any = None) -> Any:
        """Draw a tree. Returns the axes."""
        if isinstance(self.function, PricedRule):
            raise PolicyError("A rule that sets gains against prices cannot be drawn. Print it.")
        if not isinstance(self.function, TreeRule):
            raise PolicyError("Only a tree can be drawn. For a smooth rule, plot the fit's band().")
        return diagram.plot(self.function.outline(self.labels), ax=ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the rule as JSON, atomically. The file holds no rows and no code."""
        rule_file.write(path, rule_file.Content(**vars(self)))

    def evaluate(self, data: Any, *, decide: bool, lenient: bool = False) -> Any:
        """`predict` or `decide`. If ``lenient``, an unseen category counts as missing.

        :meta private:
        """
        frame = as_frame(data)
        if not is_dask(frame):
            return self._marked(self._on_frame(decide, lenient, False, frame))
        task = partial(self._on_frame, decide, lenient, True)
        return frame.map_partitions(task, meta=task(frame._meta))

    def __repr__(self) -> str:
        columns = ", ".join(map(str, self.columns)) or "no covariate"
        others = ", ".join(map(repr, self.labels[1:]))
        return f"<PolicyRule: {others} or {self.labels[0]!r} from {columns}>"

    def __str__(self) -> str:
        return self.function.describe(self.labels) or repr(self)

    def _marked(self, answers: pd.Series) -> pd.Series:
        """Answers that say which rows taught the rule, so that they do not pass for independent."""
        if self.digest is not None:
            answers.attrs[MADE_FROM] = json.dumps(self.digest.as_json(), default=str)
        return answers

    def _on_frame(self, decide: bool, lenient: bool, nullable: bool, frame: pd.DataFrame) -> Any:
        if isinstance(self.function, PricedRule):
            block, complete = self.function.read(frame, lenient=lenient)
        else:
            read = read_with_gaps if isinstance(self.function, TreeRule) else read_covariates
            block, complete = read(self.function.variables, frame, lenient=lenient)
        g = np.full((len(frame), len(self.labels) - 1), np.nan)
        for start in range(0, len(block["position"]), BLOCK_ROWS):
            piece = take(block, slice(start, start + BLOCK_ROWS))
            with np.errstate(over="ignore", invalid="ignore"):
                g[piece["position"]] = self.function(piece)
        if lost := np.count_nonzero(complete & ~np.isfinite(g).all(axis=1)):
            raise PolicyError(
                f"The rule overflows in {lost:,} rows. Check {listing(self.columns)} for huge "
                "values."
            )
        if decide:
            return decisions(self.labels, choose(g), complete, frame.index, nullable=nullable)
        if len(self.labels) > 2:
            return pd.DataFrame(g, frame.index, list(self.labels[1:]), copy=False)
        return pd.Series(g[:, 0], index=frame.index, name="g", copy=False)


def decisions(
    labels: tuple[Any, ...], act: Array, known: Array, index: pd.Index, *, nullable: bool = False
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
    return PolicyRule(**vars(rule_file.read(path)))
