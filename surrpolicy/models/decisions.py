"""`maxscore`, `utility` and `cost_sensitive`: decisions whose payoffs are in the data."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any, Literal

from surrpolicy.core.losses import Loss
from surrpolicy.data.arms import MOST_ARMS, ArmChoice
from surrpolicy.data.request import Request
from surrpolicy.errors import PolicyError
from surrpolicy.models.budget_options import BudgetOptions
from surrpolicy.models.model import PolicyModel
from surrpolicy.models.rule_options import RuleOptions
from surrpolicy.report import vocabulary
from surrpolicy.rules.sieve.design import K
from surrpolicy.scores import observed
from surrpolicy.scores.observed import Observed

_PAYOFF_KEYS = list(product((0, 1), (0, 1)))


def maxscore(
    formula: str,
    data: Any = None,
    *,
    rule: Any = "smooth",
    loss: str | Loss = "logistic",
    k: K | None = None,
    interactions: int | None = None,
    budget: Any = None,
    budget_by: str | None = None,
    lottery: bool | str = False,
    weights: Any = None,
    cluster: Any = None,
    missing: Literal["drop", "raise"] = "drop",
) -> PolicyModel:
    """Binary choice under a median restriction. The value is the share predicted correctly.

    The formula is ``"choice ~ covariates"``, and the keywords are those of `policy`.

    Notes
    -----
    The payoffs are ``psi1 = Y`` and ``psi0 = 1 - Y``, so the logistic loss gives a logit on the
    sieve (Liu, Liu, Sasaki and Wan, section 2.1).

    Examples
    --------
    >>> from surrpolicy import datasets, maxscore
    >>> res = maxscore("I(y > 15000) ~ edu + earn", datasets.job_training()).fit()
    >>> res.test_against("everyone").benchmark
    'always predict 1'
    """
    request = Request(formula, data)
    left, right = request.parser.split(formula, "choice ~ covariates", (2,))
    covariates, binary = request.parser.covariates(right), request.parser.single(left, "choice")
    sampling = {"weights": weights, "cluster": cluster, "missing": missing}
    study = request.read(covariates, binary=binary, choice=ArmChoice(role="choice"), **sampling)
    arms = study.arms
    problem = Observed(
        response=binary.name,
        vocabulary=vocabulary.prediction(binary.name, arms.treated, arms.control),
        labels=(arms.control, arms.treated),
        payoffs=observed.correct_predictions,
    )
    options = RuleOptions(
        rule, loss, k, interactions, BudgetOptions(budget, None, budget_by, lottery)
    )
    return options.model(formula, study, problem, covariates)


def utility(
    formula: str,
    data: Any = None,
    payoff: Mapping[tuple[int, int], Any] | None = None,
    *,
    rule: Any = "smooth",
    loss: str | Loss = "logistic",
    k: K | None = None,
    interactions: int | None = None,
    budget: Any = None,
    budget_by: str | None = None,
    lottery: bool | str = False,
    weights: Any = None,
    cluster: Any = None,
    missing: Literal["drop", "raise"] = "drop",
) -> PolicyModel:
    """Choose action 1 or 0 before a binary outcome is known, to maximise the expected payoff.

    The formula is ``"outcome ~ covariates"``, and the other keywords are those of `policy`.

    Parameters
    ----------
    payoff : dict
        Maps all four ``(action, outcome)`` pairs of 0 and 1 to a number or a per-row value.
        Matching the outcome must pay more than missing it.

    Notes
    -----
    Action 1 is best where ``P(outcome = 1 | x)`` exceeds the cut-off
    ``c(x) = (U00 - U10) / (U11 - U01 + U00 - U10)``, which the results hold as ``cutoff``. This is
    Elliott and Lieli's problem (Liu, Liu, Sasaki and Wan, section 2.2).

    Examples
    --------
    >>> from surrpolicy import datasets, utility
    >>> payoff = {(1, 1): 0, (1, 0): -1, (0, 1): -3, (0, 0): 0}
    >>> res = utility("I(y < 5000) ~ edu + earn", datasets.job_training(), payoff).fit()
    >>> float(res.cutoff.iloc[0])
    0.25
    """
    request = Request(formula, data)
    left, right = request.parser.split(formula, "outcome ~ covariates", (2,))
    covariates, binary = request.parser.covariates(right), request.parser.single(left, "outcome")
    if not isinstance(payoff, Mapping) or set(payoff) != set(_PAYOFF_KEYS):
        raise PolicyError(
            "payoff= must map exactly the (action, outcome) pairs (1, 1), (1, 0), (0, 1) and (0, "
            "0) to numbers or columns."
        )
    table = {
        (a, y): request.number_or_column(
            observed.payoff_key(a, y), f"payoff[{a}, {y}]", payoff[a, y]
        )
        for a, y in _PAYOFF_KEYS
    }
    sampling = {"weights": weights, "cluster": cluster, "missing": missing}
    study = request.read(covariates, binary=binary, choice=ArmChoice(role="outcome"), **sampling)
    problem = Observed(
        response=binary.name,
        vocabulary=vocabulary.action(binary.name),
        labels=(0, 1),
        payoffs=partial(observed.utilities, table),
        origin=None,  # The paper's section 2.2 weights a row by the difference in payoffs alone.
        notes=(
            f"Outcome 1 is {binary.name} = {study.arms.treated}.",
            observed.cutoff_note(table, study.rows),
        ),
    )
    options = RuleOptions(
        rule, loss, k, interactions, BudgetOptions(budget, None, budget_by, lottery)
    )
    return options.model(formula, study, problem, covariates)


def cost_sensitive(
    formula: str,
    data: Any = None,
    *,
    rule: Any = "smooth",
    loss: str | Loss = "logistic",
    k: K | None = None,
    interactions: int | None = None,
    budget: Any = None,
    budget_by: str | None = None,
    lottery: bool | str = False,
    weights: Any = None,
    cluster: Any = None,
    missing: Literal["drop", "raise"] = "drop",
) -> PolicyModel:
    """Decide whether to act, given what each row costs either way. The value is minus the cost.

    The formula is ``"cost_if_acting + cost_if_not ~ covariates"``, in that order, and the keywords
    are those of `policy`. Costs may have any sign, so doubly robust scores from another package
    come in as ``"I(-score1) + I(-score0) ~ covariates"``. Three or more costs are as many actions,
    named after them, and the first is the control.

    Notes
    -----
    This is the general problem (2.1) of Liu, Liu, Sasaki and Wan.

    Examples
    --------
    >>> from surrpolicy import cost_sensitive, datasets
    >>> df = datasets.job_training().eval("audit = 0.5 \\n loss = 3.0 * (y < 3000)")
    >>> cost_sensitive("audit + loss ~ edu + earn", df).fit().test_against("everyone").benchmark
    'always act'
    """
    request = Request(formula, data)
    left, right = request.parser.split(formula, "cost_if_acting + cost_if_not ~ covariates", (2,))
    covariates = request.parser.covariates(right)
    costs = request.parser.summands(left, "the cost if acting, then the cost if not")
    names = tuple(term.name for term in costs)
    labels: tuple[Any, ...]
    if len(costs) == 2:
        request.numbers |= {"cost1": costs[0], "cost0": costs[1]}
        labels, words = (0, 1), vocabulary.COSTS
        note = f"Acting costs {names[0]}, and not acting {names[1]}."
    elif len(set(names)) == len(names) <= MOST_ARMS:
        request.numbers |= {f"cost{action}": term for action, term in enumerate(costs)}
        labels, words = names, vocabulary.several(vocabulary.COSTS, names)
        note = f"Each action is named after its cost, and measured from {names[0]}."
    else:
        raise PolicyError(f"{left!r} must name each action's cost once, for at most {MOST_ARMS}.")
    study = request.read(covariates, weights=weights, cluster=cluster, missing=missing)
    problem = Observed(
        response=left,
        vocabulary=words,
        labels=labels,
        payoffs=partial(observed.avoided_costs, len(costs)),
        notes=(note,),
    )
    options = RuleOptions(
        rule, loss, k, interactions, BudgetOptions(budget, None, budget_by, lottery)
    )
    return options.model(formula, study, problem, covariates)
