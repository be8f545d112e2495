import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.tree import DecisionTreeClassifier

from surrpolicy import PolicyError, bounds, compare, highdim_policy, load_rule
from tests.oracles import experiment

OPTIONS = {
    "auto": {},
    "gd": {"solver": "gd"},
    "max-margin": {"solver": "max-margin"},
    "features": {"random_features": 20},
    "tree": {"solver": DecisionTreeClassifier(max_depth=2)},
}


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(60, 80))).add_prefix("x").assign(a=rng.integers(0, 2, 60))
    df = df.assign(site=rng.choice(["R&D", "<HS", "z"], 60))
    return df.assign(y=3 * df.a * (df.x0 + 2 * (df.site == "R&D")) + rng.normal(size=60))


@pytest.fixture(scope="module")
def fits(wide):
    return {
        name: highdim_policy("y ~ a | .", wide, propensity=0.5, **options).fit(folds=4)
        for name, options in OPTIONS.items()
    }


def test_the_value_is_held_out_with_a_widened_error(fits):
    res = fits["max-margin"]
    gain, act = res.scores.psi1 - res.scores.psi0, res.held_out_treated
    value, test = res.value_ci(relative_to="everyone"), res.test_against("everyone")
    assert value.estimate == value.held_out == pytest.approx((gain * (act - 1)).mean())
    rows, own = res._own
    credit = own.plan.credit[own.plan.slice_of(rows.sample), 1]
    doubt = gain * np.sqrt(credit) * (own.in_round(1)(rows.sample)[:, 0] - act)
    variance = (gain * (act - 1)).var(ddof=0) + 2 * doubt.var(ddof=0)
    assert value.se == pytest.approx(np.sqrt(variance / 60))
    assert test.pvalue >= norm.sf(value.estimate / value.se) - 1e-12
    assert list(test.pvalues.columns) == ["calibrated"]
    assert (gain * (res.decide() - 1)).mean() > value.upper


@pytest.mark.parametrize("name", OPTIONS)
def test_a_copy_of_the_rule_is_never_valued_in_sample(fits, name):
    res = fits[name]
    copy = pickle.loads(pickle.dumps(res))
    pd.testing.assert_series_equal(copy.predict(), res.predict())
    assert tuple(res.value_ci(rule=copy.rule)) == tuple(res.value_ci())
    assert (res.test_against(copy.rule).gain, res.test_against(copy.rule).pvalue) == (0, 1)
    assert res.share_treated == pytest.approx(res.decide().mean())


@pytest.mark.parametrize("name", OPTIONS)
def test_no_rows_and_rows_with_gaps_can_be_decided(fits, wide, name):
    assert fits[name].decide(wide.head(0)).empty
    assert fits[name].decide(wide.head(1).assign(x0=np.nan)).isna().all()


def test_a_linear_rule_is_saved_and_others_are_refused(fits, wide, tmp_path):
    path, new = tmp_path / "rule.json", wide.assign(x0=10 * wide.x0)
    fits["auto"].rule.save(path)
    pd.testing.assert_series_equal(load_rule(path).predict(new), fits["auto"].predict(new))
    for name in ("features", "tree"):
        with pytest.raises(PolicyError, match="pickle"):
            fits[name].rule.save(path)


def test_bounds_of_an_interpolating_rule(wide):
    # One strong direction gives a margin whose bound is below the number of terms.
    df = wide.drop(columns="site").assign(x0=20 * np.sign(wide.y) * (2 * wide.a - 1))
    res = highdim_policy(
        "y ~ a | . - 1", df, solver="max-margin", propensity=0.5, standardize=False
    )
    res = res.fit(folds=2)
    table, radius = res.bounds(0.1), np.linalg.norm(df.filter(like="x"), axis=1).max()
    assert table.vc_dimension == pytest.approx((radius * res.norm) ** 2 + 1)
    five = bounds.bounded_risk_bound(
        0, vc_dimension=table.vc_dimension, n=60, largest_weight=2 * df.y.abs().max(), alpha=0.1
    )
    np.testing.assert_allclose(
        table.frame.iloc[:, :3].loc["bounded"], [0, five, 2 * df.y.abs().mean()]
    )
    welfare = table.frame.loc["welfare"]
    assert welfare["in_sample"] == pytest.approx(2 * df.y.clip(lower=0).mean())
    assert welfare["worst"] == pytest.approx(2 * df.y.clip(upper=0).mean())


def test_bounds_are_vacuous_until_the_rows_are_many(fits):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=20_000), "a": rng.integers(0, 2, 20_000)})
    df["y"] = np.sign(df.x) * (2 * df.a - 1) + rng.uniform(-1, 1, 20_000)
    res = highdim_policy("y ~ a | x", df, propensity=0.5, scores="ipw").fit(folds=2)
    assert not res.bounds().frame["vacuous"].any()
    assert fits["gd"].bounds().frame["vacuous"].all()
    assert fits["gd"].summary().as_text().count(" vacuous\n") == 3


def test_bounds_need_a_dimension_and_independent_rows(fits, wide):
    with pytest.raises(PolicyError, match="vc_dimension="):
        fits["tree"].bounds()
    assert fits["tree"].bounds(vc_dimension=9).vc_dimension == 9
    res = highdim_policy("y ~ a | .", wide, cluster=np.arange(60) // 2).fit()
    assert "30 clusters" in " ".join(res.summary().as_text().split())
    with pytest.raises(PolicyError, match="independent rows"):
        res.bounds()


@pytest.mark.parametrize(
    ("name", "member", "message"),
    [
        ("auto", "bse", "has no bse"),
        ("auto", "support_vectors", "needs solver='max-margin'"),
        ("auto", "classifier", "needs a scikit-learn classifier"),
        ("tree", "params", "needs a linear rule"),
        ("tree", "margin", "needs a linear rule"),
    ],
)
def test_what_a_fit_lacks_is_explained(fits, name, member, message):
    assert not hasattr(fits[name], member)
    with pytest.raises(PolicyError, match=message):
        getattr(fits[name], member)


def test_there_is_no_band(fits):
    with pytest.raises(PolicyError, match="has no band"):
        fits["auto"].band()


def test_tables_render_and_escape(fits):
    summary = fits["auto"].summary()
    assert "site=R&amp;D" in summary.as_html()
    assert r"site=R\&D" in summary.as_latex()
    assert "In sample" not in fits["tree"].summary().as_text()
    assert "Published" not in fits["gd"].test_against(["everyone", "x0 > 0"]).as_text()
    assert list(compare(list(fits.values()), names=list(fits)).frame.columns) == list(fits)
    assert len(fits["auto"].diagnostics().frame) == 83


def test_the_path_ends_at_the_fit_and_plots(fits):
    path = fits["gd"].path()
    np.testing.assert_allclose(path.params.loc[1000], fits["gd"].params)
    assert path.frame.loc[1000, "margin"] == pytest.approx(fits["gd"].margin)
    figure, axes = plt.subplots(1, 3)
    path.plot(axes)
    np.testing.assert_array_equal(axes[1].lines[0].get_ydata(), path.frame["norm"])
    plt.close(figure)


def test_who_is_treated_gives_the_means_by_decision():
    data = experiment()
    results = highdim_policy("y ~ a | x1 + x2", data).fit()
    means = data.groupby(results.decide())["x1"].mean()
    assert results.who_is_treated().frame.loc["x1"].iloc[:2].tolist() == pytest.approx(
        means[[1, 0]].tolist()
    )
