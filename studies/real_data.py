"""The gain of treating everyone in real studies, beside DoubleML's average effect.

Usage: python studies/real_data.py FOLDER

The files in the folder are described in docs/real-studies.md. It needs the ``bench`` extra.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import patsy
import statsmodels.formula.api as smf

import surrpolicy
from surrpolicy.report.numbers import Precision

NSW = "re78 ~ treat | age + education | black + hispanic + married + nodegree + re74 + re75"
Estimate = tuple[float, float]


@dataclass(frozen=True)
class Study:
    """A file and how to analyse it. Treatment was random only within ``strata``."""

    file: str
    formula: str
    options: dict[str, Any] = field(default_factory=dict)
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    strata: str = "1"

    def load(self, folder: Path) -> pd.DataFrame:
        """The prepared rows."""
        return self.prepare(pd.read_csv(folder / self.file))

    def parts(self) -> tuple[str, str, str]:
        """The outcome, the treatment and all the covariates."""
        outcome, right = self.formula.split(" ~ ")
        treatment, *covariates = right.split(" | ")
        return outcome, treatment, " + ".join(covariates)

    def two_arms(self, data: pd.DataFrame) -> pd.DataFrame:
        """The rows of the arms compared, with the treatment coded 0 or 1."""
        _, treatment, _ = self.parts()
        codes = {self.options.get("control", 0): 0, self.options.get("treated", 1): 1}
        data = data[data[treatment].isin(codes)]
        return data.assign(**{treatment: data[treatment].map(codes)})


STUDIES = {
    "401(k)": Study(
        "pension_401k.csv",
        "net_tfa ~ e401 | age + inc | educ + fsize + marr + twoearn + db + pira + hown",
    ),
    "STAR": Study(
        "star_kindergarten.csv",
        "score ~ class_type | lunch + gender | C(school_id)",
        {"treated": "small", "control": "regular"},
        lambda data: data.assign(score=data["read"] + data["math"]),
    ),
    "Kenya": Study(
        "kenya_tracking.csv",
        "score ~ tracking | girl + agetest",
        {"cluster": "schoolid", "propensity": 60 / 121},
        lambda data: data.assign(
            score=lambda d: (d.totalscore - d.totalscore.mean()) / d.totalscore.std()
        ),
    ),
    "Oregon, enrolment": Study(
        "oregon_inperson.csv",
        "ohp_all_ever_survey ~ treatment | age_inp | C(numhh_list)",
        {"weights": "weight_total_inp", "cluster": "household_id"},
        strata="C(numhh_list)",
    ),
    "Oregon, visits": Study(
        "oregon_inperson.csv",
        "doc_num_mod_inp ~ treatment | age_inp | C(numhh_list)",
        {"weights": "weight_total_inp", "cluster": "household_id"},
        strata="C(numhh_list)",
    ),
    "ACTG 175": Study(
        "actg175.csv",
        "cd420 ~ treat | age + cd40 | wtkg + karnof + cd80 + C(strat)",
        {"propensity": 0.75},
    ),
    "Hillstrom": Study(
        "hillstrom.csv",
        "spend ~ segment | recency + history | mens + womens + newbie",
        {"treated": "Mens E-Mail", "control": "No E-Mail", "propensity": 0.5},
    ),
    "NSW": Study("nsw_experimental.csv", NSW, {"propensity": 185 / 445}),
}


def gain_of_treating_everyone(results: surrpolicy.PolicyResults) -> Estimate:
    """The average effect and its standard error."""
    gain = results.value_ci(rule="everyone", relative_to="nobody")
    return gain.estimate, gain.se


def ours(study: Study, data: pd.DataFrame) -> Estimate:
    """With every setting that the design does not dictate at its default."""
    return gain_of_treating_everyone(surrpolicy.policy(study.formula, data, **study.options).fit())


def difference_in_means(study: Study, data: pd.DataFrame) -> Estimate:
    """By least squares, with the study's weights, clusters and strata."""
    outcome, treatment, _ = study.parts()
    data = study.two_arms(data).dropna(subset=outcome)
    weights = data[study.options["weights"]] if "weights" in study.options else 1.0
    errors: dict[str, Any] = {"cov_type": "HC1"}
    if "cluster" in study.options:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": data[study.options["cluster"]]}}
    fit = smf.wls(f"{outcome} ~ {treatment} + {study.strata}", data, weights=weights).fit(**errors)
    return fit.params[treatment], fit.bse[treatment]


def fit_doubleml(study: Study, data: pd.DataFrame) -> Any:
    """DoubleML's interactive model, with a Lasso and a ridge logit tuned on the same covariates."""
    import doubleml
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LassoCV, LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    outcome, treatment, covariates = study.parts()
    data = study.two_arms(data).dropna(subset=outcome)
    x = patsy.dmatrix(covariates, data, return_type="dataframe").iloc[:, 1:]
    data, cluster = data.loc[x.index], study.options.get("cluster")
    frame = x.join(data[[outcome, treatment, *[cluster] * bool(cluster)]])
    terms = StandardScaler(), PolynomialFeatures(2 if x.shape[1] < 20 else 1), StandardScaler()
    logit = make_pipeline(*terms, LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000))
    weights = data[study.options["weights"]].to_numpy() if "weights" in study.options else None
    # DoubleML draws its folds from NumPy's global state.
    np.random.seed(0)  # noqa: NPY002
    with warnings.catch_warnings(action="ignore"):
        return doubleml.DoubleMLIRM(
            doubleml.DoubleMLData(frame, outcome, treatment, list(x), cluster_cols=cluster),
            ml_g=make_pipeline(*terms, LassoCV()),
            ml_m=DummyClassifier() if "propensity" in study.options else logit,
            weights=None if weights is None else weights / weights.mean(),
        ).fit()


def from_doubleml_scores(model: Any) -> Estimate:
    """The gain of always acting when DoubleML's scores are what not acting costs."""
    scores = pd.DataFrame({"free": 0.0, "effect": model.psi_elements["psi_b"].ravel()})
    return gain_of_treating_everyone(surrpolicy.cost_sensitive("free + effect ~ 1", scores).fit())


def written(*estimates: Estimate) -> list[str]:
    """Estimates with their standard errors in brackets."""
    write = Precision.of([se for _, se in estimates], 2)
    return [f"{write(estimate)} ({write(se)})" for estimate, se in estimates]


def show_overlap(folder: Path) -> None:
    """The NSW treated against a survey's men, most of whom are nothing like them."""
    data = pd.read_csv(folder / "nsw_cps.csv")
    try:
        surrpolicy.policy(NSW, data).fit()
    except surrpolicy.PolicyError as error:
        print(f"\nNSW with CPS controls is refused: {error}")
    trimmed = surrpolicy.policy(NSW, data, trim=True).fit()
    treated = data.loc[trimmed.scores.index, "treat"].sum()
    (gain,) = written(gain_of_treating_everyone(trimmed))
    print(f"Trimmed to {trimmed.nobs} rows, {treated} of them treated: {gain}")


def main(folder: Path) -> None:
    """Print the comparison as a Markdown table, and then the two demonstrations."""
    print("| Study | surrpolicy | DoubleML | Difference in means |\n|---|--:|--:|--:|")
    peers = {}
    for name, study in STUDIES.items():
        data = study.load(folder)
        peer = peers[name] = fit_doubleml(study, data)
        row = ours(study, data), (peer.coef[0], peer.se[0]), difference_in_means(study, data)
        print(f"| {name} | {' | '.join(written(*row))} |", flush=True)
    show_overlap(folder)
    peer = peers["401(k)"]
    estimate, se = from_doubleml_scores(peer)
    print(f"\n401(k), DoubleML's own result:      {peer.coef[0]:,.2f} ({peer.se[0]:,.2f})")
    print(f"Its scores through cost_sensitive:  {estimate:,.2f} ({se:,.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare average effects in real studies.")
    parser.add_argument("folder", type=Path, help="the folder that holds the CSV files")
    main(parser.parse_args().folder)
