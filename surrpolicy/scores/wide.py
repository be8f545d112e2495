"""The welfare problem with default nuisances that take more covariates than rows."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from surrpolicy.core.rows import Array, Rows, weights
from surrpolicy.core.wide import Matrix, standardisation
from surrpolicy.data.matrix import Columns
from surrpolicy.data.plain import plain_table
from surrpolicy.data.redundancy import redundant
from surrpolicy.data.study import Study
from surrpolicy.nuisance.aipw import Learners
from surrpolicy.nuisance.features import Features, logarithms
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.highdim import cross_blend
from surrpolicy.scores.doubly_robust import Welfare
from surrpolicy.scores.problem import FitOptions

_FEW_COLUMNS, _ROWS_PER_COLUMN = 50, 100


@dataclass(frozen=True, kw_only=True, eq=False)
class WideWelfare(Welfare):
    """`Welfare`, with linear nuisances that mix ridge and the Lasso."""

    DEFAULTS = "ridge and Lasso", "calibrated ridge and Lasso"

    def _learners(self, study: Study, rows: Rows, options: FitOptions) -> Learners:
        dropped = redundant(study.covariates, rows)
        variables = [variable for variable in study.covariates if variable.name not in dropped]
        values = rows.gather(Columns(variables))
        if logged := logarithms(variables, rows):
            values = np.column_stack([values, *logged])
        origin, unit = standardisation(values, rows.gather(weights), centre=True)
        users = self.outcome_model is not None or self.propensity_model is not None
        return Learners(
            features=Features.learn([], rows, rich=False),
            known_propensity=self._known(study),
            outcome_model=self.outcome_model,
            propensity_model=self.propensity_model,
            table=plain_table(study.covariates, rows) if users else None,
            defaults=partial(_predictions, Matrix((values - origin) / unit), rows),
        )


def suited(problem: Welfare, study: Study) -> Welfare:
    """The problem with wide nuisances, unless the rows can carry the curved ones of `policy`."""
    columns = len(Columns(study.covariates).names)
    if columns <= _FEW_COLUMNS and study.rows.n >= _ROWS_PER_COLUMN * columns:
        return problem
    return WideWelfare(**vars(problem))


def _predictions(
    matrix: Matrix, rows: Rows, folds: Folds, wanted: Collection[str]
) -> dict[str, Array]:
    treated, outcome = (rows.gather(itemgetter(name)) for name in ("treated", "outcome"))
    fold, weight = rows.gather(folds.fold), rows.gather(weights)
    predictions = cross_blend(matrix, treated, outcome, fold, weight, wanted)
    return {name: values[None] for name, values in predictions.items()}
