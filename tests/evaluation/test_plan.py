import numpy as np
import pandas as pd
import pytest

from surrpolicy import cost_sensitive
from surrpolicy.core.rows import Rows
from surrpolicy.evaluation.actions import Chosen, choose
from surrpolicy.evaluation.evaluation import Candidate, Evaluation
from surrpolicy.evaluation.plan import SLICES, Plan
from surrpolicy.rules.learner import Fit
from surrpolicy.rules.sieve.fit import SieveFit
from surrpolicy.scores.noise import PooledNoise
from surrpolicy.scores.scores import as_columns


@pytest.mark.parametrize("units", [5, 10, 37, 500])
def test_no_slice_is_decided_by_a_rule_that_saw_it_or_a_later_one(units):
    rows = Rows.from_columns({"rank": np.arange(500) % units})
    plan = Plan.draw(rows, seed=units, orders=4)
    slices = plan.slice_of(rows.sample)
    for s in np.unique(slices):
        assert not plan.holds[plan.judges[s], s].any()
        assert plan.holds[plan.judges[s, 0]][np.setdiff1d(slices, s)].all()
    for number in range(1, plan.rounds):
        scored = np.flatnonzero(plan.credit[:, number])
        sees = plan.holds[plan.judges[scored, number]][:, scored]
        assert not (sees & sees.T).any()
    np.testing.assert_allclose(plan.credit[slices].mean(axis=0), 1)


def test_the_overlap_of_even_slices_is_that_of_root_weights():
    plan = Plan.draw(Rows.from_columns({"rank": np.arange(1000)}), seed=0, orders=2)
    root = np.sqrt(np.arange(SLICES))
    assert plan.overlap == pytest.approx(np.mean((root + root[::-1]) ** 2 / 4) / np.mean(root**2))


def test_a_learner_is_never_asked_to_learn_from_a_row_or_two():
    rows = Rows.from_columns({"rank": np.arange(20)})
    assert Plan.draw(rows, seed=0, orders=2).shares.min() * 20 >= 5


def test_real_refits_owe_nothing_to_the_rows_that_they_decide(monkeypatch):
    monkeypatch.setattr(SieveFit, "refit", Fit.refit)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"free": 0.0, "gain": rng.normal(size=200), "x": rng.random(200)})
    first = cost_sensitive("free + gain ~ x", data, k=4).fit()
    rows, own = first._own
    changed = own.plan.slice_of(rows.sample) == 0
    flipped = data.assign(gain=data["gain"].mask(changed, -9 * data["gain"]))
    second = cost_sensitive("free + gain ~ x", flipped, k=4).fit()
    same = first.held_out_treated == second.held_out_treated
    assert same[changed].all()
    assert not same[~changed].all()


def test_three_actions_are_valued_as_a_loop_values_them():
    rng = np.random.default_rng(0)
    payoffs, advantages = 100 + rng.normal(size=(300, 3)), rng.normal(size=(2, 300, 2))
    own, other = choose(advantages)
    np.testing.assert_array_equal(own, np.column_stack([np.zeros(300), advantages[0]]).argmax(1))
    rows = Rows.from_columns({**as_columns(*payoffs.T), "own": own, "other": other})
    evaluation = Evaluation(rows=rows, noise=PooledNoise.of(rows), dof=np.inf)
    rule, benchmark = (Candidate(name=key, actions=Chosen(key, 3)) for key in ("own", "other"))
    paid, otherwise = (payoffs[np.arange(300), actions] for actions in (own, other))
    for versus, score in ((None, paid), (benchmark, paid - otherwise)):
        value = evaluation.value(rule, versus)
        assert (value.held_out, value.se) == pytest.approx((score.mean(), score.std() / 300**0.5))
