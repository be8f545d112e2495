import numpy as np
import pytest

from surrpolicy.evaluation.actions import choose
from surrpolicy.rules.budget.prices import Caps, Market
from tests.oracles import best_allocation


def market(n, arms, groups, seed, unit=1.0):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(0.2, 1, (n, arms)) * np.arange(1, arms + 1) * (rng.random((n, arms)) > 0.03)
    effects = rng.normal(0.5, 1, (n, 1)) + 0.3 * rng.normal(size=(n, arms)) + 0.3 * costs
    weight, group = rng.uniform(0.5, 1.5, n), rng.integers(groups, size=n)
    return Market(effects=effects * unit, costs=costs / unit, weight=weight, group=group)


def limits(arms, groups, spend=None, share=None, by_arm=()):
    lines = [(np.eye(arms)[arm], 0, most) for arm, most in enumerate(by_arm)]
    lines += [(np.ones(arms), 0, share)] if share else []
    lines += [(np.zeros(arms), 1, spend)] if spend else []
    heads, money, most = map(np.array, zip(*lines, strict=True))
    return Caps(heads=heads, money=1.0 * money, most=np.tile(most, (groups, 1)))


def allocate(rows, caps):
    prices = rows.prices(caps)[rows.group]
    net = rows.effects - prices @ caps.heads - (prices @ caps.money)[:, None] * rows.costs
    return choose(net)[:, None] == np.arange(1, net.shape[1] + 1)


def optimum(rows, caps):
    usages = [
        (rows.group == group)[:, None] * (heads + money * rows.costs)
        for group in range(len(caps.most))
        for heads, money in zip(caps.heads, caps.money, strict=True)
    ]
    allowed = (caps.most * np.bincount(rows.group, rows.weight)[:, None]).ravel()
    return best_allocation(rows.effects, rows.weight, usages, allowed), usages, allowed


@pytest.mark.parametrize("arms", [1, 2, 4])
@pytest.mark.parametrize("spend", [0.02, 0.3, 50])
def test_spending_matches_the_linear_programme_up_to_one_row(arms, spend):
    rows, caps = market(700, arms, 1, arms), limits(arms, 1, spend=spend)
    best, (usage,), (allowed,) = optimum(rows, caps)
    taken = allocate(rows, caps)
    assert (np.abs(taken - best) > 1e-6).any(axis=1).sum() <= 1
    assert rows.weight @ (taken * usage).sum(axis=1) <= allowed


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        (5, {"spend": 0.3}),
        (5, {"share": 0.2}),
        (1, {"by_arm": [0.1]}),
        (1, {"by_arm": [0.2, 0.1, 0.05]}),
        (1, {"spend": 0.25, "share": 0.3}),
        (3, {"spend": 0.4, "share": 0.35, "by_arm": [0.15, 0.1]}),
    ],
)
def test_several_limits_lose_no_more_than_two_rows_each(groups, options):
    rows, caps = market(2500, 3, groups, 0), limits(3, groups, **options)
    best, usages, allowed = optimum(rows, caps)
    taken = allocate(rows, caps)
    lost = rows.weight @ ((best - taken) * rows.effects).sum(axis=1)
    assert lost <= 2 * len(allowed) * rows.effects[taken].mean()
    assert ([rows.weight @ (taken * usage).sum(axis=1) for usage in usages] <= allowed).all()


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize("share", [None, 0.3])
def test_units_do_not_matter(unit, share):
    plain = allocate(market(900, 2, 1, 0), limits(2, 1, spend=0.2, share=share))
    scaled = allocate(market(900, 2, 1, 0, unit), limits(2, 1, spend=0.2 / unit, share=share))
    assert (plain != scaled).any(axis=1).sum() <= 1


def test_rows_that_tie_between_capped_arms_break_no_limit():
    effects = np.repeat([[2.0, 2.0], [1.0, 0.5]], [30, 70], axis=0)
    rows = Market(effects=effects, costs=0 * effects, weight=np.ones(100), group=np.zeros(100, int))
    assert (allocate(rows, limits(2, 1, by_arm=[0.2, 0.2])).mean(axis=0) <= 0.2).all()


def test_a_price_lies_midway_between_the_last_in_and_the_first_out():
    effects = np.arange(1.0, 11)[:, None]
    rows = Market(effects=effects, costs=0 * effects, weight=np.ones(10), group=np.zeros(10, int))
    assert rows.prices(limits(1, 1, share=0.3)).item() == pytest.approx(7.5)


def test_the_programme_tells_a_lotterys_draws_apart():
    n, shares = 30_000, [0.2, 0.3, 0.1]
    effects = [1.0, 1.2, 0.9] + 1e-4 * np.random.default_rng(0).random((n, 3))
    rows = Market(effects=effects, costs=0 * effects, weight=np.ones(n), group=np.zeros(n, int))
    places = allocate(rows, limits(3, 1, by_arm=shares)).sum(axis=0)
    np.testing.assert_allclose(places, n * np.array(shares), rtol=0, atol=2)
