"""The model behind `highdim_policy`."""

from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Rows, by_position, weights
from surrpolicy.core.streams import stream
from surrpolicy.core.wide import Matrix
from surrpolicy.data.matrix import Columns
from surrpolicy.data.redundancy import redundant
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.actions import acts
from surrpolicy.results.base import Record
from surrpolicy.results.wide import HighDimResults
from surrpolicy.rules.wide.geometry import Geometry
from surrpolicy.rules.wide.held_out import decide_held_out
from surrpolicy.rules.wide.options import SolverOptions
from surrpolicy.rules.wide.rule import Function
from surrpolicy.scores.doubly_robust import Welfare
from surrpolicy.scores.problem import FitOptions, Method, check_study, study_notes
from surrpolicy.scores.scorer import Scorer
from surrpolicy.scores.scores import payoffs as all_payoffs
from surrpolicy.scores.twins import with_sampling_odds

_FOLDS, _FOLDS_FOR_FEW_CLUSTERS, _MANY_CLUSTERS = 10, 5, 100
_LARGEST_SQUARE = 10_000
_MOST_NAMED = 6


class HighDimModel:
    """A checked specification with its data. `fit` leaves it unchanged.

    Attributes
    ----------
    formula, endog_names
        As in statsmodels.
    """

    def __init__(
        self, formula: str, study: Study, problem: Welfare, options: SolverOptions
    ) -> None:
        check_study(study)
        self.formula, self.endog_names = formula, problem.response
        self._study, self._problem, self._options = study, problem, options
        self._columns, self._left_out = _choose_columns(study)
        widest = max(len(Columns(study.covariates).names), options.random_features or 0)
        if min(widest, study.rows.n) > _LARGEST_SQUARE:
            raise PolicyError(
                f"There are {study.rows.n:,} rows and {widest:,} columns, and one of the two must "
                f"be at most {_LARGEST_SQUARE:,}. Use fewer covariates or features."
            )

    def fit(
        self,
        method: Method = "calibrated",
        folds: int | None = None,
        repeats: int = 1,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> HighDimResults:
        """Learn the rule on all rows, and again without each fold to find what it is worth.

        Parameters
        ----------
        method : {"calibrated"}
        folds : int, optional
            By default 10, or 5 with fewer than 100 clusters.
        repeats : int, default 1
            The number of splits over which each row's scores and held-out decisions are averaged.
        seed : int, default 0
            Drives the folds, the random features, and any estimator whose ``random_state`` is
            unset.
        n_jobs : int, optional
            The most threads to use.
        """
        from threadpoolctl import threadpool_limits

        if folds is None:
            few = (self._study.clusters or _MANY_CLUSTERS) < _MANY_CLUSTERS
            folds = _FOLDS_FOR_FEW_CLUSTERS if few else _FOLDS
        options = FitOptions(method=method, folds=folds, repeats=repeats, seed=seed, n_jobs=n_jobs)
        if options.published:
            raise PolicyError(
                "method='paper' values a rule on the rows that chose it, which means nothing in "
                "high dimensions. For the slides' estimator use solver='gd' or 'max-margin'."
            )
        if n_jobs in (None, -1):
            return self._fit(options)
        with threadpool_limits(n_jobs):
            return self._fit(options)

    def __repr__(self) -> str:
        formula = self.formula if len(self.formula) < 80 else f"{self.formula[:76]} ..."
        return f"<HighDimModel: {formula}, {self._study.rows.n:,} rows. Call fit().>"

    def _fit(self, options: FitOptions) -> HighDimResults:
        scored = self._problem.score(self._study, options)
        assert scored.nuisances is not None
        study, rows, scorer = scored.study, scored.rows, scored.nuisances.inverse_propensity
        assert isinstance(scorer, Scorer)
        same = study is self._study
        columns, left_out = (self._columns, self._left_out) if same else _choose_columns(study)
        payoffs, weight = self._training_payoffs(rows, scorer), rows.gather(weights)
        gain, covariates = payoffs[:, 0] - payoffs[:, 1], rows.gather(columns)
        if not gain.any():
            raise PolicyError("Both actions pay the same on every row, so no rule beats another.")
        terms = self._options.recipe.learn(covariates, weight, stream(options.seed, "features"))
        matrix = Matrix(terms(covariates))
        solver = self._options.build(int(stream(options.seed, "solver").integers(2**31)))
        learned = solver(matrix, gain, weight)
        folds = [rows.gather(split.fold) for split in scored.nuisances.splits]
        held_out = [decide_held_out(solver, matrix, gain, weight, fold) for fold in folds]
        made = {
            "act": acts(learned(matrix.values)),
            "act_held_out": np.mean(held_out, axis=0),
            "training_gain": gain,
        }
        record = Record(
            study=study,
            rows=with_sampling_odds(rows).derive(partial(by_position, made)),
            vocabulary=self._problem.vocabulary,
            labels=self._problem.labels,
            method=options.method,
            seed=options.seed,
            notes=(*scored.notes, *study_notes(study)),
        )
        how = f"{self._options.describe(covariates.shape[1])}, seed {options.seed}."
        if self._options.ipw:
            how += " These scores, and so the rule, depend on where the outcome's zero lies."
        return HighDimResults(
            model=self,
            _record=record,
            _function=Function(columns=columns, terms=terms, learned=learned),
            _geometry=Geometry.of(learned, matrix.values, payoffs, weight),
            _propensity_bounds=scorer.bounds,
            _fit_notes=(how, *left_out),
        )

    def _training_payoffs(self, rows: Rows, scorer: Scorer) -> Array:
        if self._options.ipw:
            rows = rows.derive(scorer)
        return rows.gather(all_payoffs)[:, ::-1]


def _choose_columns(study: Study) -> tuple[Columns, list[str]]:
    dropped = redundant(study.policy, study.rows)
    variables = [variable for variable in study.policy if variable.name not in dropped]
    if not variables:
        raise PolicyError("No policy covariate varies, so there is no rule to learn. Add one.")
    names = [f"{name} ({reason})" for name, reason in dropped.items()]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    note = f"Redundant and left out: {', '.join(names[:_MOST_NAMED])}{more}."
    return Columns(variables), [note] * bool(names)
