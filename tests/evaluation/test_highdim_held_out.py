from functools import partial

import numpy as np

from surrpolicy.core.rows import Rows
from surrpolicy.core.wide import Matrix
from surrpolicy.evaluation.value import fixed_value
from surrpolicy.rules.wide.held_out import decide_held_out, held_out_value
from surrpolicy.rules.wide.solvers import Learned, penalised


def test_a_folds_decisions_owe_nothing_to_its_own_gains():
    rng = np.random.default_rng(0)
    matrix, gain, fold = Matrix(rng.normal(size=(60, 90))), rng.normal(size=60), np.arange(60) % 3
    decide = partial(decide_held_out, partial(penalised, intercept=False), matrix)
    before, after = (decide(g, np.ones(60), fold) for g in (gain, np.where(fold, gain, -9 * gain)))
    assert (before == after)[fold == 0].all()
    assert (before != after)[fold != 0].any()


def test_size_and_coverage_hold_without_an_effect_where_the_plain_variance_fails():
    def correlate(matrix, gain, weight):
        return Learned(coef=gain @ matrix.values)

    def coin(block):
        return 0.5

    rng, fold, statistics = np.random.default_rng(0), np.arange(60) % 10, []
    for _ in range(1200):
        matrix, gain = Matrix(rng.normal(size=(60, 3))), rng.normal(size=60)
        act = decide_held_out(correlate, matrix, gain, np.ones(60), fold)
        columns = {
            "gains": gain[:, None],
            "baseline": 0 * gain,
            "odds": np.ones(60),
            "act_held_out": act,
        }
        rows = Rows.from_columns(columns)
        plain = fixed_value(rows, lambda block: block["act_held_out"], coin)
        statistics.append((held_out_value(rows, coin).statistic, plain.statistic))
    size, coverage = np.mean(np.array(statistics) > 1.645, 0), np.mean(np.abs(statistics) < 1.96, 0)
    assert size[0] <= 0.075 < size[1]
    assert coverage[1] < 0.93 <= coverage[0]
