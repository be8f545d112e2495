"""Cross-fitted augmented inverse-propensity scores, equation (2.4) of the paper."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.nuisance.estimators import Learning, cross_predict
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.penalised import Features, Training, expit, fit_penalised
from surrpolicy.nuisance.strata import ROW_RANK
from surrpolicy.nuisance.unpenalised import NONE, Unpenalised


@dataclass(frozen=True, kw_only=True, eq=False)
class Learners:
    """How the nuisances are learned. The defaults use ``features``, the estimators ``table``.

    ``defaults``, if given, makes the wanted out-of-fold predictions in place of the usual defaults.
    """

    features: Features
    known_propensity: bool
    free: Unpenalised = NONE
    outcome_model: Any = None
    propensity_model: Any = None
    table: Any = None
    defaults: Callable[[Folds, Collection[str]], dict[str, Array]] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Nuisances:
    """One split's models: coefficients by training set, or predictions by position."""

    folds: Folds
    coef: Mapping[str, Array]
    given: Mapping[str, Array]

    def predict(self, block: Block, features: Any, *, whole: bool) -> dict[str, Array]:
        """``mu0``, ``mu1`` and ``propensity``, out of fold or from the whole sample's models."""
        values = {k: rows[int(whole), block["position"]] for k, rows in self.given.items()}
        n = len(block["position"])
        own = (self.folds.count if whole else self.folds.fold(block).astype(np.intp)) * n
        own = own + np.arange(n)
        for name, coef in self.coef.items():
            linear = (coef @ features.T).take(own)
            values[name] = expit(linear) if name == "propensity" else linear
        return values


def cross_fit(
    rows: Rows, learners: Learners, folds: int, rng: np.random.Generator, *, whole: bool
) -> Nuisances:
    """Fit the nuisances without each fold in turn, and on every row too if ``whole``."""
    split = Folds.draw(folds, rng)
    if ROW_RANK in rows.sample:
        split = replace(split, by=ROW_RANK)
    uses = 1 - np.eye(folds + whole, folds)
    given = _user_predictions(rows, learners, split, uses, int(rng.integers(2**31)))
    wanted = {"mu0", "mu1", "propensity"} - set(given)
    if learners.known_propensity:
        wanted.discard("propensity")
    if learners.defaults is not None:
        return Nuisances(folds=split, coef={}, given=given | learners.defaults(split, wanted))
    training = Training(
        rows=rows, features=learners.features, folds=split, uses=uses, free=learners.free
    )
    coef = fit_penalised(training, wanted) if wanted else {}
    return Nuisances(folds=split, coef=coef, given=given)


def _user_predictions(
    rows: Rows, learners: Learners, folds: Folds, uses: Array, seed: int
) -> dict[str, Array]:
    if learners.outcome_model is None and learners.propensity_model is None:
        return {}
    treated, outcome = (rows.gather(itemgetter(name)) for name in ("treated", "outcome"))
    learning = Learning(
        table=learners.table,
        fold=rows.gather(folds.fold),
        uses=uses.astype(bool),
        weight=rows.gather(itemgetter("weight")) if "weight" in rows.sample else None,
        seed=seed,
        n_jobs=rows.n_jobs,
    )
    jobs = {
        "mu0": ("outcome_model", learners.outcome_model, outcome, ~treated),
        "mu1": ("outcome_model", learners.outcome_model, outcome, treated),
        "propensity": (
            "propensity_model",
            learners.propensity_model,
            1.0 * treated,
            treated | True,
        ),
    }
    return {
        name: cross_predict(option, estimator, learning, target, among)
        for name, (option, estimator, target, among) in jobs.items()
        if estimator is not None
    }


@dataclass(frozen=True, kw_only=True, eq=False)
class Scorer:
    """The step that adds the payoffs ``psi1`` and ``psi0``, averaged over the splits.

    It also adds the ``odds`` of the row's own arm, the prediction ``fitted`` for that arm, and the
    unclipped ``propensity``.
    ``sign`` is -1 where less of the outcome is better. ``cost`` and ``propensity`` are used where
    the block has no such column.
    """

    splits: Sequence[Nuisances]
    features: Features
    outcome_range: tuple[float, float]
    bounds: tuple[float, float]
    sign: float
    cost: float
    propensity: float | None
    whole: bool

    def __call__(self, block: Block) -> Block:
        features = self.features(block) if self.splits[0].coef else None
        columns = self._score(self.splits[0], block, features, whole=False)
        for count, split in enumerate(self.splits[1:], start=2):
            more = self._score(split, block, features, whole=False)
            columns = {name: mean + (more[name] - mean) / count for name, mean in columns.items()}
        if self.whole:
            whole = self._score(self.splits[0], block, features, whole=True)
            columns |= {"whole_psi1": whole["psi1"], "whole_psi0": whole["psi0"]}
            columns["fold"] = self.splits[0].folds.fold(block)
        return columns

    def _score(
        self, split: Nuisances, block: Block, features: Any, whole: bool
    ) -> dict[str, Array]:
        predicted = split.predict(block, features, whole=whole)
        treated = block["treated"]
        # A polynomial can run wild on a held-out row, but a mean stays within the outcome's range.
        mu1, mu0 = (np.clip(predicted[name], *self.outcome_range) for name in ("mu1", "mu0"))
        if "propensity" in predicted:
            propensity = predicted["propensity"]
            chance = np.clip(propensity, *self.bounds)
        elif self.propensity is None:
            propensity = chance = block["known_propensity"]
        else:
            propensity = chance = np.full(len(treated), self.propensity)
        fitted = np.where(treated, mu1, mu0)
        residual, odds = block["outcome"] - fitted, chance / (1 - chance)
        return {
            "psi1": self.sign * (mu1 + treated * residual / chance) - block.get("cost", self.cost),
            "psi0": self.sign * (mu0 + ~treated * residual / (1 - chance)),
            "odds": np.where(treated, odds, 1 / odds),
            "propensity": propensity,
            "fitted": fitted,
        }
