"""Outcome models and propensities, fitted without each fold in turn."""

from collections.abc import Callable, Collection, Mapping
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
class CrossFit:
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
) -> CrossFit:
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
        return CrossFit(folds=split, coef={}, given=given | learners.defaults(split, wanted))
    training = Training(
        rows=rows, features=learners.features, folds=split, uses=uses, free=learners.free
    )
    coef = fit_penalised(training, wanted) if wanted else {}
    return CrossFit(folds=split, coef=coef, given=given)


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
        groups=rows.gather(itemgetter("cluster")) if "cluster" in rows.sample else None,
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
