"""The stack of several estimates."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from surrpolicy import load_rule, policy
from surrpolicy.rules.file import checksum
from surrpolicy.rules.stack import members, trials
from surrpolicy.rules.stack.rule import Part, Stack
from surrpolicy.rules.stack.shares import by_least_squares, by_likelihood
from tests.formula.cases import refused
from tests.rules.effect_cases import FORMULA, moved_by_gains, people

NEW = people(2000, seed=1)


@pytest.fixture(scope="module")
def res():
    return policy(FORMULA, people(), rule="best").fit()


@pytest.fixture(scope="module")
def every_part(res):
    fit = res._learning.fit
    rows = trials.as_rows(fit.sample)
    parts = [Part(name=name, share=0.25, effects=m(rows)) for name, m in fit.members.items()]
    return replace(res.rule, function=replace(fit.rule, effects=Stack(parts), price=0.1))


def words(res):
    return " ".join(" ".join(res._learning.fit.notes).split())


def error(res):
    return np.sqrt(np.mean((res.effect(NEW) - NEW.tau) ** 2))


def test_it_beats_the_sieve_on_a_jump_and_says_what_it_chose(res):
    assert error(res) < 0.6 * error(policy(FORMULA, people()).fit())
    chosen = res._learning.fit.effects.describe(())
    assert "sieve alone" not in chosen
    assert chosen in str(res.rule)
    assert chosen in " ".join(str(res.summary()).split())


def test_it_is_the_sieve_on_a_line():
    frame = people(noise=1).assign(y=lambda f: f.y + f.a * ((f.age - 40) / 20 - f.tau))
    best, sieve = (policy(FORMULA, frame, rule=rule).fit() for rule in ("best", "smooth"))
    assert "no share: boosting, tree, outcome models' difference" in words(best)
    np.testing.assert_allclose(best.effect(NEW), sieve.effect(NEW), atol=0.02)


def test_no_held_out_decision_owes_anything_to_its_own_slice():
    res = policy("y ~ a | age + site", people(200), rule="best", cluster="home", budget=0.3).fit()
    own, moved = moved_by_gains(res, 3)
    assert not moved[own].any()
    assert moved[~own].all()


def test_the_outcome_models_use_the_controls_but_the_rule_does_not():
    frame = people(1500)
    frame["a"] = np.random.default_rng(3).random(1500) < np.where(frame.w > 1.6, 0.75, 0.25)
    frame["y"] = -(frame.a * frame.tau + 3 * (frame.w > 1.6))
    res = policy(f"{FORMULA} | w", frame, rule="best", minimize=True, cost=0.5).fit()
    task = res._learning.task
    difference = members.outcome_difference(task, task.rows)(task.rows.sample)[:, 0]
    assert np.abs(difference - (frame.tau - 0.5)).mean() < 0.15
    assert sorted(res.rule.columns) == ["age", "earn", "site"]
    assert np.abs(res.effect(NEW[["age", "earn", "site"]]) - (NEW.tau - 0.5)).mean() < 0.15


def test_a_sieve_that_is_too_large_is_left_out():
    frame = people(60).join(people(60, seed=2).add_suffix("2"))
    frame["site"] = np.array(list("abcdefghijklmn"))[np.arange(60) % 14]
    res = policy("y ~ a | age + earn + site + age2", frame, rule="best", propensity=0.5).fit()
    assert "Too large to try on these covariates: smooth sieve" in words(res)
    assert np.isfinite(res.value_ci().lower)


def test_shares_minimise_the_error_among_mixtures():
    rng = np.random.default_rng(0)
    predictions, say = rng.normal(size=(500, 3)), rng.uniform(0.2, 3, 500)
    gains = predictions @ [0.1, 0.8, 0.6] + rng.normal(size=500)
    found = by_least_squares({"gains": gains[:, None], members.SAY: say}, predictions)
    best = minimize(
        lambda shares: np.average((gains - predictions @ shares) ** 2, weights=say),
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(found, best.x, atol=1e-5)


def signs(agreeing):
    """Sixty gains of 1, and beside a prediction of 0 one that has the right sign on some rows."""
    block = {"gains": np.ones((60, 1)), members.SAY: np.ones(60), "cluster": np.arange(60)}
    return block, np.outer(np.where(np.arange(60) < agreeing, 1, -1), [0, 0.5])


def test_a_rival_needs_three_standard_errors():
    # Agreeing on 41 rows is 22 / sqrt(60) = 2.8 of them, and on 42 it is 3.1.
    assert by_least_squares(*signs(41)).tolist() == [1, 0]
    np.testing.assert_allclose(by_least_squares(*signs(42)), [0.2, 0.8])


def test_one_wild_prediction_does_not_shield_the_first_member():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=1000)
    block = {"gains": (truth + rng.normal(size=1000))[:, None], members.SAY: np.ones(1000)}
    wild = np.where(np.arange(1000) == 0, 100.0, 0.0)
    assert by_least_squares(block, np.column_stack([wild, truth]))[1] > 0.95


@pytest.mark.parametrize("shares", [by_least_squares, by_likelihood])
def test_copies_within_a_cluster_are_no_further_evidence(shares):
    block, predictions = signs(39)
    copies = {key: values.repeat(30, axis=0) for key, values in block.items()}
    once, clustered = shares(block, predictions), shares(copies, predictions.repeat(30, axis=0))
    np.testing.assert_allclose(clustered, once)
    del copies["cluster"]
    assert not np.allclose(shares(copies, predictions.repeat(30, axis=0)), once)


def test_dask_agrees_with_pandas(res):
    dd = pytest.importorskip("dask.dataframe")
    there = policy(FORMULA, dd.from_pandas(people(), npartitions=3), rule="best").fit()
    np.testing.assert_allclose(there.effect(NEW), res.effect(NEW), atol=1e-6)


def test_every_kind_of_part_saves_exactly(every_part, tmp_path):
    every_part.save(tmp_path / "rule.json")
    loaded = load_rule(tmp_path / "rule.json")
    assert loaded.predict(NEW).equals(every_part.predict(NEW))
    assert str(loaded) == str(every_part)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda parts: parts.clear(), "from 1 to 8 parts"),
        (lambda parts: parts.extend(parts * 2), "from 1 to 8 parts"),
        (lambda parts: parts[0].update(kind="stack"), "unknown kind"),
        (lambda parts: parts[0].update(share=-1), "a name or a share"),
        (lambda parts: parts[1]["covariates"][2]["levels"].reverse(), "disagree about 'site'"),
    ],
)
def test_a_malformed_file_is_refused(every_part, tmp_path, change, message):
    every_part.save(path := tmp_path / "rule.json")
    content = json.loads(path.read_text())
    change(content["rule"]["parts"])
    path.write_text(json.dumps(content | {"sha256": checksum(content["rule"])}))
    with refused(message):
        load_rule(path)
