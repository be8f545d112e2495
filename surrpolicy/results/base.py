"""Scored rows with a rule's actions, and how they came about."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Rows
from surrpolicy.core.streams import stream
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.at_random import Ledger
from surrpolicy.evaluation.evaluation import Evaluation
from surrpolicy.report.vocabulary import Vocabulary
from surrpolicy.rules.budget.budget import Budget, Costs
from surrpolicy.scores.problem import FitOptions
from surrpolicy.scores.scores import Scores

ACTION = "act"


class UnavailableError(PolicyError, AttributeError):
    """A result that this kind of fit does not have. ``hasattr`` says False for it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """The evaluation's rows hold the rule's actions. ``notes`` are sentences for the summary.

    ``budget`` is the share that the ``limits`` come to, if they do. "random" acts on that share,
    unless there is a ``ledger``: then it uses as much as the rule does.
    """

    scores: Scores
    evaluation: Evaluation
    vocabulary: Vocabulary
    options: FitOptions
    budget: float | None
    notes: tuple[str, ...]
    limits: Budget | None = None
    ledger: Ledger | None = None
    costs: Costs | None = None

    @property
    def method(self) -> str:
        """The method of the fit."""
        return self.options.method

    @property
    def seed(self) -> int:
        """The seed of the fit."""
        return self.options.seed

    @property
    def study(self) -> Study:
        """The study that was scored."""
        return self.scores.study

    @property
    def rows(self) -> Rows:
        """The rows with their scores and actions."""
        return self.evaluation.rows

    @property
    def labels(self) -> tuple[Any, ...]:
        """The actions as the data spells them, the control first."""
        return self.scores.labels

    @property
    def budgeted(self) -> bool:
        """Whether the rule is to be judged against spending the same at random."""
        return self.budget is not None or self.ledger is not None

    def rng(self, purpose: str) -> np.random.Generator:
        """The seed's stream for one purpose, the same on every call."""
        return stream(self.seed, purpose)
