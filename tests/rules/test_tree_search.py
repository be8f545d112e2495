"""The exact search, against brute force and against optima that other solvers agree on."""

import runpy
from dataclasses import replace
from functools import cache
from itertools import combinations
from operator import itemgetter

import dask
import numpy as np
import pytest

from surrpolicy import PolicyError
from surrpolicy.core.distributed import DaskRows
from surrpolicy.core.rows import Rows, take
from surrpolicy.rules.tree import search
from surrpolicy.rules.tree.grid import Covariate, bin_edges, roundest
from surrpolicy.rules.tree.grow import Search
from surrpolicy.rules.tree.nodes import Leaf, leaves, locate
from surrpolicy.rules.tree.work import Work


def as_rows(columns, rewards, weight=None):
    block = {f"x{j}": column for j, column in enumerate(columns)}
    block["gains"] = rewards[:, 1:] - rewards[:, :1]
    return Rows.from_columns(block if weight is None else block | {"weight": weight})


def grow(rows, levels, depth, least=1, bins=None, budget=None):
    covariates = [Covariate(f"x{j}", f"x{j}", count) for j, count in enumerate(levels)]
    checked = Search.checked(rows, covariates, itemgetter("gains"), depth=depth, bins=bins)
    return checked.grow(checked.tally(rows), least, budget).tree


def outcome(tree, columns, rewards):
    """The tree's total reward, and the number of rows in each leaf."""
    leaf = locate(tree, columns, len(rewards))
    actions = np.array([node.action for _, node in leaves(tree)])
    total = rewards[np.arange(len(rewards)), actions[leaf]].sum()
    return total, np.bincount(leaf, minlength=len(actions))


def brute_force(columns, levels, rewards, depth, least):
    """The largest total reward, and the fewest leaves that reach it. Sets of rows are bit masks."""
    questions = set()
    for column, count in zip(columns, levels, strict=True):
        if count is None:
            answers = [column <= value for value in column]
        else:
            subsets = (s for size in range(count) for s in combinations(range(count), size))
            answers = [np.isin(column, subset) for subset in subsets]
        questions |= {sum(1 << int(i) for i in np.flatnonzero(yes)) for yes in answers}

    @cache
    def best(rows, depth):
        members = [i for i in range(len(rewards)) if rows >> i & 1]
        options = [(rewards[members].sum(axis=0).max(), -1)]
        for left in {rows & question for question in questions} if depth else ():
            if min(left.bit_count(), (rows ^ left).bit_count()) >= least:
                a, b = best(left, depth - 1), best(rows ^ left, depth - 1)
                options.append((a[0] + b[0], a[1] + b[1]))
        return max(options, key=lambda option: (round(option[0], 9), option[1]))

    value, negative = best(2 ** len(rewards) - 1, depth)
    return value, -negative


def small_problem(rng, depth):
    n = int(rng.integers(2, 26 if depth == 3 else 45))
    columns, levels = [], []
    for _ in range(rng.integers(1, 5 if depth == 3 else 4)):
        kind, count = rng.integers(3), int(rng.integers(1, 5 if depth == 3 else 8))
        levels.append(count if kind == 0 else None)
        codes = rng.choice(count, n, p=rng.dirichlet(np.ones(count)))
        columns.append([codes, codes * 0.7, rng.normal(size=n)][kind])
    shape = n, rng.integers(2, 5)
    # Tenths tie often, and their sums differ by rounding.
    rewards = rng.integers(-2, 3, shape) / 10 if rng.random() < 0.5 else rng.standard_t(2, shape)
    weight = rng.integers(1, 4, n) / 2 if rng.random() < 0.5 else np.ones(n)
    return columns, levels, rewards, weight, int(rng.choice([1, 1, 2, 3, 5, 8]))


@pytest.mark.parametrize("histograms", [False, True])
@pytest.mark.parametrize(("depth", "problems"), [(1, 200), (2, 200), (3, 70)])
def test_the_tree_is_the_best_and_then_the_smallest(depth, problems, histograms, monkeypatch):
    monkeypatch.setattr(Work, "wants_histograms", histograms)
    for seed in range(problems):
        rng = np.random.default_rng([seed, depth, histograms])
        columns, levels, rewards, weight, least = small_problem(rng, depth)
        tree = grow(as_rows(columns, rewards, weight), levels, depth, least)
        rewards = rewards * weight[:, None]
        value, sizes = outcome(tree, columns, rewards)
        best, fewest = brute_force(columns, levels, rewards, depth, least)
        assert value == pytest.approx(best, abs=1e-8), seed
        assert len(sizes) == fewest, seed
        assert sizes.min() >= min(least, len(weight)), seed


@pytest.mark.parametrize("least", [1, 12])
def test_bounds_skip_first_cuts_but_never_the_best(least, monkeypatch):
    tried, first_of_two = [], search._Search.first_of_two
    monkeypatch.setattr(
        search._Search, "first_of_two", lambda s, cut: tried.append(cut) or first_of_two(s, cut)
    )
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, rewards = rng.random((2, 150)), rng.normal(size=(150, 2))
        tried.clear()
        value = outcome(grow(as_rows(x, rewards), [None] * 2, 3, least), x, rewards)[0]
        assert sum(cut is not None for cut in tried) < 200

        def two_deep(inside, x=x, rewards=rewards):
            part = x[:, inside], rewards[inside]
            return outcome(grow(as_rows(*part), [None] * 2, 2, least), *part)[0]

        sides = [column <= cut for column in x for cut in np.sort(column)[least - 1 : -least]]
        assert value == pytest.approx(max(two_deep(left) + two_deep(~left) for left in sides))


@pytest.mark.parametrize("signal", [True, False])
@pytest.mark.parametrize("name", "ABCD")
def test_the_optima_that_other_solvers_agree_on(name, signal, shared_data):
    cases = runpy.run_path(str(shared_data.parent / "tree_cases.py"))
    depth, *_, with_signal, without = cases["CASES"][name]
    x, rewards = cases["rewards"](name, signal)
    tree = grow(as_rows(x.T, rewards), [None] * x.shape[1], depth)
    optimum = with_signal if signal else without
    assert outcome(tree, x.T, rewards)[0] == pytest.approx(optimum, abs=1e-4)


def test_ties_fall_the_same_way_whatever_the_order_and_units():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x, rewards = rng.integers(12, size=(3, 30)) * 1.0, rng.integers(-1, 2, (30, 3)) / 10
        order = rng.permutation(30)
        trees = [
            grow(as_rows(x, rewards), [None] * 3, 2),
            grow(as_rows(x[:, order], rewards[order] * 1e6 / 7), [None] * 3, 2),
        ]
        first, second = ([leaf.action for _, leaf in leaves(tree)] for tree in trees)
        assert first == second
        assert (locate(trees[0], x, 30) == locate(trees[1], x, 30)).all()


def test_one_action_for_all_is_one_leaf_with_the_weighted_mean():
    rng = np.random.default_rng(0)
    x, gain, weight = rng.random((3, 200))
    tree = grow(as_rows([x], np.column_stack([0 * gain, gain]), weight), [None], 3)
    assert isinstance(tree, Leaf)
    assert (tree.action, *tree.effects) == pytest.approx((1, np.average(gain, weights=weight)))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (11, 12, 11),
        (9, 12, 10),
        (0, 37.5, 0),
        (-3.2, 0, -2),
        (1187.25, 1243.5, 1200),
        (0.1 * 3, 0.4, 0.35),
        (-0.51234, -0.51229, -0.5123),
        (2.5e-9, 3.1e-9, 3e-9),
        (1 + 2**-52, 1 + 2**-51, 1 + 2**-52),
    ],
)
def test_thresholds_are_round(low, high, expected):
    assert roundest(float(low), float(high)) == expected


def test_bins_are_even_and_round_and_keep_a_mass_at_either_end_apart():
    values = np.random.default_rng(0).lognormal(8, 1, 5000)
    edges = bin_edges(values, 10)
    assert np.abs(np.bincount(np.searchsorted(edges, values)) - 500).max() <= 250
    assert (edges % 100 == 0).all()
    capped = np.clip(values, 1234.5, 4321.5)
    codes = np.searchsorted(bin_edges(capped, 10), capped)
    assert np.mean(capped[codes == codes.max()] == 4321.5) > 0.85
    assert bin_edges(np.repeat([0.0, 1, 7], [1000, 1, 1]), 3).tolist() == [0, 4]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_histograms_summed_on_dask_give_the_best_tree_on_the_bins(depth):
    rng = np.random.default_rng(depth)
    columns = [*rng.normal(size=(3, 900)), rng.integers(3, size=900)]
    rewards, levels = rng.normal(size=(900, 3)), [None, None, None, 3]
    rows = as_rows(columns, rewards)
    parts = [dask.delayed(take)(rows.sample, slice(i, i + 300)) for i in (0, 300, 600)]
    tree = grow(DaskRows(blocks=parts, sample=rows.sample, n=900), levels, depth, 20, bins=6)
    binned = [*(np.digitize(x, bin_edges(x, 6), right=True) * 1.0 for x in columns[:3]), columns[3]]
    exact = grow(as_rows(binned, rewards), levels, depth, 20)
    assert outcome(tree, columns, rewards)[0] == pytest.approx(outcome(exact, binned, rewards)[0])


def test_a_search_too_large_is_refused_with_a_way_out_that_works():
    rng = np.random.default_rng(0)
    x, rewards = rng.random((4, 20_000)), rng.normal(size=(20_000, 2))
    rows = as_rows(x, rewards)
    with pytest.raises(PolicyError, match=r"depth=3, bins=(\d+)\) or rule=Tree\(depth=2\)") as info:
        grow(rows, [None] * 4, 3)
    bins = int(str(info.value).split("bins=")[1].split(")")[0])
    covariates = [Covariate(f"x{j}", f"x{j}") for j in range(4)]
    checked = Search.checked(rows, covariates, itemgetter("gains"), depth=3, bins=bins)
    assert [axis.size for axis in checked.grid.axes] == [bins] * 4


@pytest.mark.parametrize(
    ("count", "depth", "message"),
    [(21, 1, "'x0' has 21 levels.*Group the levels"), (16, 3, "group the 16 levels of 'x0'")],
)
def test_too_many_levels_are_refused(count, depth, message):
    rng = np.random.default_rng(0)
    rows = as_rows([rng.integers(count, size=500), rng.random(500)], rng.normal(size=(500, 2)))
    with pytest.raises(PolicyError, match=message):
        grow(rows, [count, None], depth)


def acting(tree, columns):
    actions = np.array([leaf.action for _, leaf in leaves(tree)])
    return actions[locate(tree, columns, len(columns[0]))]


def best_within(x, gain, least, most):
    """The largest gain of a tree of depth 2 that acts on at most so many rows."""

    def by_count(inside):
        best, size = np.full(len(gain) + 1, -np.inf), inside.sum()
        if size >= least:
            best[[0, size]] = 0, gain[inside].sum()
        counts = np.arange(least, size - least + 1)
        for column in [*x, *-x]:
            sums = gain[inside][np.argsort(column[inside])].cumsum()
            best[counts] = np.maximum(best[counts], sums[counts - 1])
        return best[: most + 1]

    sides = [(by_count(c <= cut), by_count(c > cut)) for c in x for cut in c]
    return max((left + np.maximum.accumulate(right)[::-1]).max() for left, right in sides)


def test_a_budget_gets_nearly_the_best_tree_within_it():
    ratios = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        x = rng.random((2, 200))
        gain = 1 + seed % 3 * x[0] + 1.5 * rng.normal(size=200)
        rows = as_rows(x, np.column_stack([0 * gain, gain]))
        acts = acting(grow(rows, [None] * 2, 2, 14, budget=0.25), x)
        ratios.append(acts @ gain / best_within(x, gain, 14, 50))
    assert max(ratios) <= 1 + 1e-12
    assert np.mean(ratios) > 0.98


def without_one_split(tree):
    if isinstance(tree, Leaf):
        return []
    return [
        tree.left,
        tree.right,
        *(replace(tree, left=left) for left in without_one_split(tree.left)),
        *(replace(tree, right=right) for right in without_one_split(tree.right)),
    ]


@pytest.mark.parametrize("histograms", [False, True])
def test_a_budget_keeps_to_its_share_and_leaf_size_with_no_idle_split(histograms, monkeypatch):
    monkeypatch.setattr(Work, "wants_histograms", histograms)
    for seed in range(150):
        rng, depth = np.random.default_rng(seed), 1 + seed % 3
        columns, levels, rewards, weight, least = small_problem(rng, depth)
        rewards[:, 1:] += 0.3
        budget, rows = rng.uniform(0.1, 0.8), as_rows(columns, rewards, weight)
        tree = grow(rows, levels, depth, least, budget=budget)
        actions = acting(tree, columns)
        assert np.average(actions > 0, weights=weight) <= budget, seed
        assert outcome(tree, columns, rewards)[1].min() >= min(least, len(weight)), seed
        assert all((acting(t, columns) != actions).any() for t in without_one_split(tree)), seed
