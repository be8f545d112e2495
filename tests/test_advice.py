"""Each refusal's advice, followed to a fit.

A case is a call that is refused, and for each piece of advice in its message a call that takes it.
"""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from surrpolicy import highdim_policy, load_rule, maxscore, policy
from tests.formula.cases import refused, study

dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")

D = study(300)
FIRST = D.index == 3
LAZY = dd.from_pandas(D, 2)
QUICK = {"k": "linear", "outcome_model": LinearRegression()}


def call(formula="y ~ a | edu", data=D, *, door=policy, fit=None, then=None, **options):
    def run():
        quick = QUICK if door is policy and data is not LAZY else {}
        res = door(formula, data, **quick | options).fit(**fit or {})
        return res.value_ci() if then is None else then(res)

    return run


def on(covariates, **columns):
    return call(f"y ~ a | {covariates}", D.assign(**columns))


def using(**columns):
    return partial(call, data=D.assign(**columns))


def against(benchmark, data=D, **options):
    return call(data=data, then=lambda res: res.value_ci(relative_to=benchmark), **options)


def wide(formula="y ~ a | edu + earn", data=D, **options):
    return call(formula, data, door=highdim_policy, **options)


def read(text, **options):
    return call("y ~ a | edu", pd.read_csv(io.StringIO(text), **options))


def searched(**settings):
    return GridSearchCV(Ridge(), {"alpha": [1]}, **settings)


THOUSANDS = D.assign(edu=(5000 + 1000 * D.edu).map("{:,.0f}".format)).to_csv()
COMMAS, DOTS = D.to_csv(sep=";", decimal=","), D.assign(edu=D.edu.mask(FIRST)).to_csv(na_rep=".")
PADDED = D.rename(columns={"edu": " edu"})
WORDS = pd.qcut(D.y, 3, labels=["poor", "fair", "good"])
WORDED, TYPED = using(y=WORDS), D.site.mask(D.index < 30, "East")
TWICE = [f"{'Vv'[i % 2]}{v}" for i, v in enumerate(D.village)]
DAYS = pd.Timestamp("2020") + pd.to_timedelta(20 * D.village, "D")
SPENT = using(spent=D.w * (D.a | (D.kids == 0)))
NEAR = using(fee=D.w + D.a / 2)
GAPPY = D.assign(w=D.w.mask(FIRST))
ARMS = D.assign(a=D.a + 1)
NO_OVERLAP = partial(call, "y ~ a | edu | site", study(2000).eval("a = a * (site != 'east')"))

CASES = {
    # Formulas
    "power": (on("edu**2"), {"I(x**2)": on("I(edu**2)")}),
    "R's power": (on("I(edu^2)"), {"edu**2": on("I(edu**2)")}),
    "ratio": (on("edu / w"), {"I(x / z)": on("I(edu / w)")}),
    "difference": (on("edu - w"), {"I(x - z)": on("I(edu - w)")}),
    "intercept": (on("edu - 1"), {"Remove '- 1'": on("edu")}),
    "main effect": (on("edu:C(kids)"), {"edu * C(kids)": on("edu * C(kids)")}),
    "power of a sum": (
        on("(edu + w)**4"),
        {"interactions=": call("y ~ a | edu + w", interactions=2)},
    ),
    "poly": (on("poly(edu, 2)"), {"k=": call(k=3)}),
    "factor": (on("factor(kids)"), {"C()": on("C(kids)")}),
    "ifelse": (on("ifelse(w > 1, 1, 0)"), {"np.where()": on("np.where(w > 1, 1, 0)")}),
    "ns": (on("ns(w, 4)"), {"cr(x, df=4)": on("cr(w, df=4)")}),
    "log": (on("log(w)"), {"np.log": on("np.log(w)")}),
    "log of zero": (on("np.log(kids)"), {"np.log1p": on("np.log1p(kids)")}),
    "brackets": (on("I(edu > 0 & w < 1)"), {"(x > 0) & (z < 1)": on("I((edu > 0) & (w < 1))")}),
    "one equals sign": (on("I(kids = 1 + 1 = 2)"), {"write ==": on("I(kids == 2)")}),
    "alphabet": (on("I(site > 'east')"), {"isin": on("site.isin(['north', 'south'])")}),
    "coding": (on("C(site, Sum)"), {"Treatment('label')": on("C(site, Treatment('north'))")}),
    "other rows": (
        on("I(w - w.mean())"),
        {"center()": on("center(w)"), "fixed numbers": on("I(w - 1.2)")},
    ),
    "basis": (call("y ~ a | bs(w, df=4)", k=3), {"k='linear'": on("bs(w, df=4)")}),
    "huge basis": (on("bs(w, df=200000)"), {"a smaller one": on("bs(w, df=5)")}),
    "spaces": (on("my w", **{"my w": D.w}), {'Q("my w")': on('Q("my w")', **{"my w": D.w})}),
    "misspelt": (on("educ"), {"'edu'": on("edu")}),
    "two terms": (call("y - w ~ a | edu"), {"I(y - w)": call("I(y - w) ~ a | edu")}),
    "dot": (on("."), {"highdim_policy": wide("y ~ a | .")}),
    "wide product": (
        wide("y ~ a | edu * w"),
        {
            "I(edu * w)": wide("y ~ a | edu + I(edu * w)"),
            "random_features=": wide(random_features=9),
        },
    ),
    # Columns
    "separator": (read(D.to_csv(sep=";")), {"sep=';'": read(D.to_csv(sep=";"), sep=";")}),
    "thousands": (read(THOUSANDS), {"thousands=": read(THOUSANDS, thousands=",")}),
    "decimal": (read(COMMAS, sep=";"), {"decimal=": read(COMMAS, sep=";", decimal=",")}),
    "dots": (read(DOTS), {"na_values=": read(DOTS, na_values=".")}),
    "text": (
        on("x", x=D.kids.astype(str)),
        {
            "pd.to_numeric": on("x", x=pd.to_numeric(D.kids.astype(str))),
            "C(x)": on("C(x)", x=D.kids.astype(str)),
        },
    ),
    "padding": (call(data=PADDED), {"str.strip": call(data=PADDED.rename(columns=str.strip))}),
    "bytes": (
        on("x", x=D.site.str.encode("ascii")),
        {".str.decode": on("x", x=D.site.str.encode("ascii").str.decode("ascii"))},
    ),
    "dates": (on("x", x=DAYS), {"a year": on("x", x=DAYS.dt.year)}),
    "worded outcome": (
        WORDED(),
        {
            "I(y == ": WORDED("I(y == 'good') ~ a | edu"),
            "y.map({...})": WORDED("y.map({'poor': 0, 'fair': 1, 'good': 3}) ~ a | edu"),
            "y.cat.codes": WORDED("y.cat.codes ~ a | edu"),
        },
    ),
    "typed twice": (
        on("x", x=TYPED),
        {"Spell them alike": on("x", x=TYPED.str.lower()), "C(x)": on("C(x)", x=TYPED)},
    ),
    "id": (
        on("edu | firm_id", firm_id=D.village),
        {f"{f}(firm_id)": on(f"edu | {f}(firm_id)", firm_id=D.village) for f in "IC"},
    ),
    "serial": (on("id", id=D.index), {"I(id) if it is a quantity.": on("I(id)", id=D.index)}),
    "missing": (
        call("y ~ a | w", GAPPY, missing="raise"),
        {"missing='drop'": call("y ~ a | w", GAPPY, missing="drop")},
    ),
    "huge": (on("x", x=D.w.mask(FIRST, 9e99)), {"NaN": on("x", x=D.w.mask(FIRST))}),
    # Arms and options
    "unclear arms": (call(data=ARMS), {"treated=": call(data=ARMS, treated=2)}),
    "many arms": (
        call("y ~ site | edu"),
        {
            "treated= and control=": call("y ~ site | edu", treated="east", control="north"),
            "Recode": call("y ~ I(site == 'east') | edu"),
        },
    ),
    "choice": (
        call("site ~ edu", door=maxscore),
        {"Recode": call("I(site == 'east') ~ edu", door=maxscore)},
    ),
    "copy": (on("edu + x", x=D.a), {"Remove it": on("edu", x=D.a)}),
    "propensity": (call(propensity=0.9), {"leave propensity= out": call()}),
    "spent": (SPENT(cost="spent"), {"I(y - spent)": SPENT("I(y - spent) ~ a | edu")}),
    "fee": (NEAR(cost="fee"), {"a control": NEAR("y ~ a | edu | fee", cost="fee")}),
    "overlap": (NO_OVERLAP(), {"trim=True": NO_OVERLAP(trim=True)}),
    "two-way": (call(cluster=["village", "site"]), {"cluster='village'": call(cluster="village")}),
    "strata": (call(cluster="site"), {"a control": on("edu | site")}),
    "cluster twice": (
        call(cluster=TWICE),
        {"pd.factorize": call(cluster=pd.factorize(np.array(TWICE))[0])},
    ),
    "index": (
        call(weights=D.w.set_axis(D.index + 1)),
        {".to_numpy()": call(weights=D.w.set_axis(D.index + 1).to_numpy())},
    ),
    "hinge": (call(loss="hinge"), {"loss='logistic'": call(loss="logistic")}),
    "too many terms": (
        call("y ~ a | edu + earn + w", k=6),
        {
            "Lower k": call("y ~ a | edu + earn + w", k=2),
            "interactions": call("y ~ a | edu + earn + w", k=6, interactions=1),
            "highdim_policy": wide("y ~ a | edu + earn + w"),
        },
    ),
    "paper": (call(budget=0.3, fit={"method": "paper"}), {"'calibrated'": call(budget=0.3)}),
    "wide budget": (wide(budget=0.3), {"policy()": call(budget=0.3)}),
    "no margin": (wide(solver="max-margin"), {"'gd'": wide(solver="gd")}),
    "solver": (
        wide(solver=Ridge()),
        {"DecisionTreeClassifier(max_depth=2)": wide(solver=DecisionTreeClassifier(max_depth=2))},
    ),
    # Estimators
    "no estimator": (
        call(outcome_model="forest"),
        {
            "HistGradientBoostingRegressor": call(
                outcome_model=HistGradientBoostingRegressor(max_iter=3)
            )
        },
    ),
    "classifier": (call(outcome_model=LogisticRegression()), {"regressor": call()}),
    "no chances": (
        call(propensity_model=SVC()),
        {"predict_proba": call(propensity_model=LogisticRegression())},
    ),
    "no weights": (
        call(outcome_model=KNeighborsRegressor(), weights="w"),
        {"sample_weight": call(weights="w")},
    ),
    "scorer": (
        call(outcome_model=searched(scoring=lambda model, x, y: 0), weights="w"),
        {"make_scorer": call(outcome_model=searched(scoring=make_scorer(r2_score)), weights="w")},
    ),
    "groups": (
        call(outcome_model=searched(cv=GroupKFold(2))),
        {"cluster=": call(outcome_model=searched(cv=GroupKFold(2)), cluster="village")},
    ),
    # Dask
    "lazy clusters": (
        call(data=LAZY, cluster="village"),
        {"data.compute()": call(data=LAZY.compute(), cluster="village")},
    ),
    "lazy array": (
        call(data=LAZY, weights=D.w),
        {"name of a column": call(data=LAZY, weights="w")},
    ),
    "lazy weights": (call(weights=LAZY.w), {".compute()": call(weights=LAZY.w.compute())}),
    # Benchmarks and results
    "gaps": (against("w > 1", GAPPY), {"w.fillna(0)": against("w.fillna(0) > 1", GAPPY)}),
    "gaps in an awkward name": (
        against("`a w` > 1", GAPPY.rename(columns={"w": "a w"})),
        {
            'Q("a w").fillna(0)': against(
                'Q("a w").fillna(0) > 1', GAPPY.rename(columns={"w": "a w"})
            )
        },
    ),
    "by row": (
        against(lambda row: row["edu"] > 0 and 1),
        {"data.edu <": against(lambda d: d.edu < 0)},
    ),
    "label or chance": (
        against(1, ARMS, treated=2),
        {"'nobody'": against("nobody", ARMS, treated=2)},
    ),
    "zero treats": (
        against(1 * (D.edu > 0), treated=0),
        {"True where it treats": against(D.edu > 0, treated=0)},
    ),
    "no benchmark": (against("all"), {"'everyone'": against("everyone")}),
    "level": (
        call(then=lambda res: res.value_ci(alpha=0.95)),
        {"alpha=0.05": call(then=lambda res: res.value_ci(alpha=0.05))},
    ),
    "money without a cost": (call(spend=0.1), {"cost=": call(spend=0.1, cost=0.4)}),
    "costs that new data would lack": (
        call(spend=0.3, cost=D.w.to_numpy()),
        {"Add the costs to the data": call(spend=0.3, cost="w")},
    ),
    "a budget by group as a dict": (
        call(budget=dict.fromkeys(D.site, 0.3), budget_by="site"),
        {"Series": call(budget=pd.Series(dict.fromkeys(D.site, 0.3)), budget_by="site")},
    ),
    "one row": (
        call(then=lambda res: res.decide(D.iloc[0])),
        {
            "row.to_dict()": call(
                then=lambda res: res.decide(D.iloc[0].to_dict()).item() in (0, 1) and res.value_ci()
            )
        },
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_following_the_advice_gives_a_fit(name):
    mistake, remedies = CASES[name]
    with refused(*remedies):
        mistake()
    for remedy in remedies.values():
        value = remedy()
        assert value.lower <= value.estimate <= value.upper
        assert 0 < value.se < 1


def test_a_term_that_cannot_be_saved_can_be_once_it_is_a_column(tmp_path):
    path, data = tmp_path / "rule.json", D.assign(x=np.arctan(D.edu))
    written, column = (maxscore(f"b ~ {x}", data, k=2).fit() for x in ("np.arctan(edu)", "x"))
    with refused("Make that term a column"):
        written.rule.save(path)
    column.rule.save(path)
    np.testing.assert_allclose(load_rule(path).predict(data), written.predict())
