"""The keywords of `highdim_policy` that shape the rule."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from surrpolicy.errors import PolicyError, check_choice, check_count
from surrpolicy.nuisance.composite import weight_keyword
from surrpolicy.nuisance.estimators import is_classifier
from surrpolicy.rules.wide import solvers
from surrpolicy.rules.wide.random_features import ACTIVATIONS
from surrpolicy.rules.wide.terms import Recipe

_SOLVERS = {
    "auto": "Tuned ridge and Lasso",
    "gd": "Gradient descent",
    "max-margin": "Max-margin rule",
}
_SLIDES = ("gd", "max-margin")
_STEPS = 1_000
_MOST_FEATURES = 25_000


@dataclass(frozen=True, kw_only=True, eq=False)
class SolverOptions:
    """The options as the user gave them, checked. None stands for the solver's own default."""

    solver: Any
    scores: str | None
    standardize: bool | None
    random_features: int | None
    activation: str | None
    steps: int | None
    learning_rate: float | None
    intercept: bool

    def __post_init__(self) -> None:
        if isinstance(self.solver, str):
            check_choice("solver", self.solver, _SOLVERS)
        else:
            self._check_classifier()
        if self.scores is not None:
            check_choice("scores", self.scores, ("aipw", "ipw"))
        if not isinstance(self.standardize, bool | np.bool_ | None):
            raise PolicyError(f"standardize={self.standardize!r} must be True or False.")
        if self.random_features is not None:
            check_count("random_features", self.random_features, 1, _MOST_FEATURES)
        if self.activation is not None:
            check_choice("activation", self.activation, ACTIVATIONS)
            if self.random_features is None:
                raise PolicyError("activation= needs random_features=, the number of features.")
        self._check_descent()

    @property
    def linear(self) -> bool:
        """Whether the rule has coefficients."""
        return isinstance(self.solver, str)

    @property
    def ipw(self) -> bool:
        """Whether the rule learns from inverse-propensity scores, as the slides' rules do."""
        return self.scores == "ipw" if self.scores else self.linear and self.solver in _SLIDES

    @property
    def recipe(self) -> Recipe:
        """The terms that the solver sees. A classifier has its own intercept."""
        default = self.linear or self.random_features is not None
        return Recipe(
            intercept=self.intercept and self.linear,
            centre=self.intercept,
            standardize=default if self.standardize is None else bool(self.standardize),
            random_features=self.random_features,
            activation=self.activation or "relu",
        )

    def build(self, seed: int) -> solvers.Solver:
        """The solver, with ``seed`` for a classifier whose ``random_state`` is unset."""
        if not self.linear:
            return partial(solvers.classified, estimator=self.solver, seed=seed)
        if self.solver == "gd":
            steps, rate = self.steps or _STEPS, self.learning_rate or 1.0
            return partial(solvers.descended, steps=steps, rate=rate)
        if self.solver == "auto":
            return partial(solvers.penalised, intercept=self.intercept)
        return solvers.separated

    def describe(self, columns: int) -> str:
        """The solver, its scores and its terms, in words."""
        name = _SOLVERS[self.solver] if self.linear else type(self.solver).__name__
        terms = f"{columns:,} {'column' if columns == 1 else 'columns'}"
        if self.random_features is not None:
            terms = f"{self.random_features:,} random {self.recipe.activation} features of {terms}"
        scores = "inverse-propensity" if self.ipw else "doubly robust"
        return f"{name} on {scores} scores, with {terms}" + " and no intercept" * (
            not self.intercept
        )

    def _check_classifier(self) -> None:
        solver = self.solver
        if (
            isinstance(solver, type)
            or not hasattr(solver, "get_params")
            or not is_classifier(solver)
        ):
            raise PolicyError(
                f"solver={solver!r} must be 'auto', 'gd', 'max-margin' or a scikit-learn "
                "classifier, such as DecisionTreeClassifier(max_depth=2)."
            )
        weight_keyword("solver", solver)
        if not self.intercept:
            raise PolicyError("A classifier decides on its own intercept. Remove '- 1' or '0'.")

    def _check_descent(self) -> None:
        for option in ("steps", "learning_rate"):
            if getattr(self, option) is not None and self.solver != "gd":
                raise PolicyError(f"{option}= belongs to solver='gd'. Leave it out.")
        if self.steps is not None:
            check_count("steps", self.steps, 1, 10**7)
        rate = self.learning_rate
        if rate is not None and (not isinstance(rate, Real) or not 0 < rate < 2):
            raise PolicyError(
                f"learning_rate={rate!r} must lie strictly between 0 and 2. It is relative to the "
                "loss's curvature, and descent may diverge beyond that."
            )
