import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

from surrpolicy import PolicyError, SeparationWarning, datasets, maxscore, policy

# Read as mathematics, the second level would make drawing fail.
LEVELS = ["$x$", r"$\nosuch$", "R&D"]
PLOTS = {
    "band": (lambda r: r.band(), 3),
    "band by level": (lambda r: r.band({"$pct%$": LEVELS}, side="lower", scale="effect"), 1),
    "one point": (lambda r: r.band({"earn_78": 0}), 1),
    "map": (lambda r: r.decision_map(), 1),
    "gain curve": (lambda r: r.gain_curve(), 1),
    "diagnostics": (lambda r: r.diagnostics(), 2),
}


@pytest.fixture(scope="module")
def df():
    frame = datasets.job_training(1500).rename(columns={"earn": "earn_78", "y": "$y$"})
    return frame.assign(**{"$pct%$": np.random.default_rng(0).choice(LEVELS, len(frame))})


@pytest.fixture(scope="module")
def res(df):
    return policy('Q("$y$") ~ a | earn_78 + Q("$pct%$")', df, k=2).fit()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_is_labelled_in_plain_text_and_leaves_the_settings_alone(res, name):
    settings = plt.rcParams.copy()
    axes = np.ravel(PLOTS[name][0](res).plot())
    axes[0].figure.canvas.draw()
    assert plt.rcParams == settings
    assert axes[0].get_ylabel() and all(axis.get_xlabel() for axis in axes)
    texts = [text.get_text() for text in axes[0].figure.findobj(Text)]
    assert "$" not in "".join(texts).replace(r"\$", "")


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_stays_on_the_axes_it_is_given(res, name):
    build, count = PLOTS[name]
    figure, (*given, spare) = plt.subplots(1, count + 1)
    assert list(np.ravel(build(res).plot(ax=given))) == given
    assert all(axis.has_data() for axis in given)
    assert (plt.get_fignums(), figure.legends, spare.has_data()) == ([figure.number], [], False)


def test_too_few_axes_are_refused(res):
    with pytest.raises(PolicyError, match="needs 3 axes"):
        res.band().plot(ax=plt.subplots()[1])


def test_the_band_is_drawn_in_the_units_of_the_data(res):
    band = res.band({"earn_78": [5000, 0, 1600], "$pct%$": ["R&D"]}, scale="effect")
    axis = band.plot()
    (line,) = (line for line in axis.lines if line.get_label() == "estimate")
    frame = band.frame.sort_values("earn_78")
    np.testing.assert_allclose(line.get_xydata(), frame[["earn_78", "estimate"]])
    assert set(axis.collections[0].get_paths()[0].vertices[:, 1]) == {*frame.lower, *frame.upper}
    assert (axis.get_xlabel(), axis.get_title()) == ("earn_78", r"\$pct%\$ = R&D")


def test_bands_on_shared_axes_all_stay_in_view_and_open_sides_stay_open(res):
    left, right = plt.subplots(1, 2, sharey=True)[1]
    narrow = res.band({"earn_78": [0, 100, 200]}, side="lower")
    wide = res.band({"earn_78": [0, 10_000, 20_000]})
    wide.plot(left)
    narrow.plot(right)
    low, high = left.get_ylim()
    assert low < wide.frame["lower"].min() and wide.frame["upper"].max() < high
    assert right.collections[0].get_paths()[0].vertices[:, 1].max() > high


def test_the_map_marks_where_the_rule_acts_and_reads_in_greyscale(df):
    res = policy('Q("$y$") ~ a | edu + earn_78', df, cost=774).fit()
    mesh, marks, *_ = res.decision_map().plot().collections
    edu, earn = np.asarray(marks.get_offsets()).T
    assert set(res.decide({"edu": edu, "earn_78": earn})) == {1}
    lightness = mesh.to_rgba(np.arange(3))[:, :3] @ [0.299, 0.587, 0.114]
    assert np.diff(lightness).min() > 0.15


def test_no_boundary_is_drawn_between_categories(res):
    (legend,) = res.decision_map().plot().figure.legends
    assert "Rule's boundary" not in [text.get_text() for text in legend.texts]


def test_a_plot_says_where_it_holds_the_other_covariates(df):
    res = policy('Q("$y$") ~ a | edu + earn_78 + Q("$pct%$")', df, k="linear").fit()
    for table in (res.band(), res.decision_map()):
        (legend,) = np.ravel(table.plot())[0].figure.legends
        commonest = df["$pct%$"].mode()[0]
        assert legend.get_title().get_text().replace(r"\$", "$") == f"At $pct%$ = {commonest}"


def test_a_separated_panel_says_so_and_does_not_set_the_scale(df):
    df = df.assign(choice=df["a"].where(df["$pct%$"] != "R&D", 1))
    with pytest.warns(SeparationWarning):
        band = maxscore('choice ~ earn_78 + Q("$pct%$")', df, k=2).fit().band()
    axes = band.plot()
    assert [len(axis.texts) for axis in axes] == [0, 0, 1]
    assert axes[0].get_ylim()[1] < band.frame["estimate"].max()
