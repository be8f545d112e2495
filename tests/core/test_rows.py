from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from surrpolicy import policy
from surrpolicy.core import rows as blocks
from surrpolicy.core.rows import Rows
from tests.oracles import experiment


def test_clusters_stay_whole_and_rows_come_back_in_order():
    rng = np.random.default_rng(0)
    cluster, x = rng.integers(0, 900, 100_000), rng.normal(size=100_000)
    rows = Rows.from_columns({"cluster": cluster, "x": x})
    assert len(rows.blocks) > 1
    assert sum(len(np.unique(block["cluster"])) for block in rows.blocks) == 900
    np.testing.assert_array_equal(rows.gather(lambda block: block["x"]), x)


def test_sums_are_bitwise_the_same_on_any_number_of_threads():
    rows = Rows.from_columns({"x": np.random.default_rng(0).normal(size=200_000)})
    sums = {replace(rows, n_jobs=jobs).sum(lambda block: (block["x"].sum(),)) for jobs in (1, 2, 5)}
    assert len(sums) == 1


@pytest.mark.parametrize("options", [{}, {"cluster": "group", "weights": "w"}, {"k": "auto"}])
def test_results_do_not_depend_on_the_size_of_blocks(options, monkeypatch):
    def figures():
        results = policy("y ~ a | x1 + x2", experiment(1500), **options).fit()
        curve = results.gain_curve().frame["upper"]
        return [*results.params, *results.band().frame["upper"], *results.value_ci(), *curve]

    whole = figures()
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 400)
    np.testing.assert_allclose(figures(), whole, atol=1e-8)


def test_a_fit_restores_the_blas_threads():
    with threadpool_limits(2, user_api="blas"):
        before = [pool["num_threads"] for pool in threadpool_info()]
        policy("y ~ a | x1", experiment()).fit().summary()
        assert [pool["num_threads"] for pool in threadpool_info()][: len(before)] == before


def test_a_subset_keeps_its_order_and_has_weights_of_mean_one(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    rng = np.random.default_rng(0)
    x, weight = rng.random((2, 100))
    rows = Rows.from_columns({"x": x, "weight": weight, "cluster": rng.integers(9, size=100)})
    few = rows.where(lambda block: block["x"] > 0.7)
    assert few.n == (x > 0.7).sum()
    np.testing.assert_array_equal(few.gather(lambda block: block["x"]), x[x > 0.7])
    kept = weight[x > 0.7]
    np.testing.assert_allclose(few.gather(blocks.weights), kept / kept.mean())
