"""The forms of ``band(at=...)``."""

import numpy as np
import pandas as pd
import pytest

from tests.formula.cases import fit, refused, study

DATA = study()


@pytest.fixture(scope="module")
def res():
    return fit("policy", DATA, "edu + np.log(w) + site | earn", k=2, interactions=1)


def points(res, at):
    frame = res.band(at).frame
    np.testing.assert_allclose(frame.estimate, res.predict(frame))
    return frame.iloc[:, :-7]


def test_a_dict_is_a_product_with_the_rest_at_their_median_or_mode(res):
    grid = points(res, {"edu": range(2), "site": ("south", "east")})
    assert grid[["edu", "site"]].to_numpy().tolist() == [
        [0, "south"],
        [1, "south"],
        [0, "east"],
        [1, "east"],
    ]
    np.testing.assert_allclose(grid.w, DATA.w.median())
    assert points(res, {"w": 1.5}).iloc[0].to_dict() == {
        "w": 1.5,
        "edu": pytest.approx(DATA.edu.median()),
        "site": DATA.site.mode()[0],
    }


def test_any_sequence_of_values_will_do(res):
    for values in (np.array([0, 1]), pd.Series([0, 1], [7, 7]), pd.Index([0, 1]), pd.array([0, 1])):
        assert points(res, {"edu": values, "site": "east"}).edu.tolist() == [0, 1]


def test_a_frame_gives_its_own_points_and_index(res):
    rows = DATA.iloc[[9, 3, 3]]
    pd.testing.assert_frame_equal(points(res, rows), rows[["edu", "w", "site"]])
    assert points(res, rows[["edu"]]).w.tolist() == pytest.approx([DATA.w.median()] * 3)


def test_the_default_covers_the_bulk(res):
    grid = points(res, None)
    assert DATA.edu.between(grid.edu.min(), grid.edu.max()).mean() == pytest.approx(0.95, abs=0.01)
    np.testing.assert_allclose(grid.w.unique(), DATA.w.quantile([0.25, 0.5, 0.75]), atol=0.01)


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ({"educ": [0]}, "Did you mean 'edu'"),
        ({"earn": [0]}, "does not use 'earn'"),
        (pd.DataFrame({"educ": [0]}), "no column 'edu'"),
        ({"edu": []}, "0 points"),
        ({"edu": range(1000), "w": range(1, 1000)}, "999,000 points"),
        ({"edu": [np.nan]}, "missing"),
        ({"edu": ["high"]}, "text"),
        ({"w": [0]}, "-inf"),
        ({"edu": np.ones((2, 2))}, "one value per row"),
        ({"edu": iter([1])}, "list of values"),
        ([0, 1], "DataFrame"),
    ],
)
def test_points_that_mean_nothing_are_refused(res, at, cause):
    with refused(cause):
        res.band(at)
