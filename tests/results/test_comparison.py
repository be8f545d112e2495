import pytest

from surrpolicy import PolicyError, compare, datasets, maxscore, policy

NAMES = [("Free", "Linear"), ("Costly", "Linear"), ("Costly", "k=3")]


@pytest.fixture(scope="module")
def fits():
    df = datasets.job_training(2000)
    settings = [(0, "linear"), (774, "linear"), (774, 3)]
    return [policy("y ~ a | edu + earn", df, cost=cost, k=k).fit() for cost, k in settings]


def test_each_column_is_its_own_fit(fits):
    frame = compare(fits).frame
    assert list(frame.columns) == ["(1)", "(2)", "(3)"]
    for (_, column), fit in zip(frame.items(), fits, strict=True):
        assert column["share_treated"] == fit.share_treated
        assert column["lower_nobody"] == fit.value_ci(relative_to="nobody").lower
        assert column["pvalue_everyone"] == fit.test_against("everyone").pvalue


def test_the_cost_comes_off_the_gain_of_treating_everyone(fits):
    gains = compare(fits, NAMES, table="values").frame["estimate"]
    free, costly = (gains[group, "Linear", "treat everyone"] for group in ("Free", "Costly"))
    assert free - costly == pytest.approx(774)


def test_a_gap_in_the_grid_of_tests_stays_blank(fits):
    lines = compare(fits, NAMES, table="tests").as_text().splitlines()
    free, costly = (line.split()[1:] for line in lines if "Left-sided" in line)
    left = fits[2].test_against("random").pvalues.loc["left", "calibrated"]
    assert (len(free), len(costly), costly[3]) == (2, 4, f"{left:.3f}")


@pytest.mark.parametrize("names", [["a"], ["a", "a", "b"], "abc"])
def test_names_must_match_the_fits(fits, names):
    with pytest.raises(PolicyError, match="3 different names"):
        compare(fits, names)


def test_only_fits_of_one_problem_compare(fits):
    other = maxscore("a ~ edu", datasets.job_training(500)).fit()
    with pytest.raises(PolicyError, match="one kind of problem"):
        compare([fits[0], other])
    with pytest.raises(PolicyError, match="list of results"):
        compare([fits[0].model])
