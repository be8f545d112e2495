"""The model behind every front door."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from surrpolicy.core.means import degrees_of_freedom
from surrpolicy.core.rows import Block, Sums
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.actions import Actions, Chosen
from surrpolicy.evaluation.at_random import Ledger
from surrpolicy.evaluation.evaluation import Candidate, Evaluation
from surrpolicy.models.budget_options import BudgetOptions, costs_of
from surrpolicy.paper.fit import PaperLearner
from surrpolicy.report import numbers
from surrpolicy.results.base import ACTION, Record
from surrpolicy.results.evaluated import NEW_ROWS, RuleResults
from surrpolicy.results.given import Given
from surrpolicy.results.learning import Learning, decisions
from surrpolicy.results.policy_results import PolicyResults
from surrpolicy.rules.budget.budget import Budget, attach, inputs_of, ledger_of
from surrpolicy.rules.budget.learner import within
from surrpolicy.rules.budget.rule import PricedRule
from surrpolicy.rules.learner import Learner, Task, informative
from surrpolicy.rules.sieve.learner import SieveLearner
from surrpolicy.scores.noise import noise_of
from surrpolicy.scores.problem import FitOptions, Method, Problem, study_notes
from surrpolicy.scores.scores import Scores, gains

# A share of the rows. Less than this may go unspent without any ties, just by rounding.
_SPARE_FROM_TIES = 0.01


class PolicyModel:
    """A checked specification with its data. `fit` and `evaluate` leave it unchanged.

    Attributes
    ----------
    formula, endog_names, exog_names
        As in statsmodels.
    """

    _results: ClassVar[type[PolicyResults]] = PolicyResults

    def __init__(
        self,
        formula: str,
        study: Study,
        problem: Problem,
        learner: Learner,
        limits: BudgetOptions | None = None,
    ) -> None:
        self.formula, self.endog_names = formula, problem.response
        self._study, self._problem, self._learner = study, problem, learner
        self._limits = limits or BudgetOptions()
        self._budget = self._limits.read(study, problem)
        priced = self._budget is not None and self._budget.share is None
        if priced and isinstance(learner, SieveLearner) and learner.loss_name != "logistic":
            raise PolicyError(
                "Under these limits the rule sets least-squares estimates of the gains against "
                "prices, so loss= plays no part. Leave it out."
            )

    @property
    def exog_names(self) -> list[str]:
        """The names of the terms of ``g``, or for other kinds of rule those of the covariates."""
        study = self._study
        variables, _ = informative(study.policy, study.rows)
        if not isinstance(self._learner, SieveLearner):
            return [variable.name for variable in variables]
        return self._learner.design(study, study.rows, variables).sieve.in_data_units()[0]

    def fit(
        self,
        method: Method = "calibrated",
        folds: int | None = None,
        repeats: int = 1,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> PolicyResults:
        """Learn the rule. The same call gives the same numbers.

        Parameters
        ----------
        method : {"calibrated", "paper"}, default "calibrated"
            ``"paper"`` follows Liu, Liu, Sasaki and Wan to the letter. Its tests reject too often
            when effects are small.
        folds : int, optional
            Cross-fitting folds: by default 5, 2 for ``"paper"``, and for `highdim_policy` 10
            unless there are under 100 clusters.
        repeats : int, default 1
            Multiplies the number of splits over which the nuisances' predictions are averaged.
        seed : int, default 0
            Drives the folds, the held-out decisions, the bands, and any estimator whose
            ``random_state`` is unset.
        n_jobs : int, optional
            Threads. By default large data uses the machine's cores, up to eight.
        """
        options = self._options(method, folds, repeats, seed, n_jobs)
        model = self
        if options.published and len(self._problem.labels) > 2:
            raise PolicyError(
                "The paper's method is for two actions. Leave method= out, or pick two arms with "
                "treated= and control=."
            )
        if options.published:
            model = copy(self)
            model._learner = PaperLearner.of(
                self._learner, self._budget is not None, options.fold_count
            )
        scores, budget = self._score(options)
        if not gains(scores.rows.sample).any() and not scores.rows.sum(_count_gains)[0]:
            every = "Both" if len(scores.labels) == 2 else "All the"
            raise PolicyError(
                f"{every} actions pay the same on every row, so no rule beats another."
            )
        variables, left_out = informative(scores.study.policy, scores.rows)
        noise = noise_of(scores)
        learner, share = within(budget, model._learner)
        task = Task(scores=scores, noise=noise, variables=variables, budget=share, seed=seed)
        fit = learner.learn(task)
        rows = scores.rows.derive(partial(decisions, ACTION, fit.rule))
        evaluation = Evaluation(rows=rows, noise=noise, dof=degrees_of_freedom(rows))
        notes = [*self._budget_notes(budget, evaluation, fit.price), *left_out]
        ledger = None if budget is None or budget.plain else budget.ledger
        return self._results(
            model=model,
            _record=self._record(scores, evaluation, options, notes, budget, share, ledger),
            _candidate=Candidate(name="learned rule", actions=Chosen(ACTION, len(scores.labels))),
            _learning=Learning(learner=learner, task=task, fit=fit),
        )

    def evaluate(
        self,
        rule: Any,
        folds: int | None = None,
        repeats: int = 1,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> RuleResults:
        """Judge a given rule on this model's rows, learning none.

        Parameters
        ----------
        rule : PolicyRule or benchmark
            A rule that was not chosen on these rows. If it was learned under a budget, or the model
            has one, ``"random"`` spends the same as it does.
        folds, repeats, seed, n_jobs
            As for `fit`.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> first, second = (datasets.job_training(seed=seed) for seed in (0, 1))
        >>> rule = policy("y ~ a | edu + earn", first, cost=774).fit().rule
        >>> judged = policy("y ~ a | edu + earn", second, cost=774).evaluate(rule)
        >>> judged.value_ci(relative_to="random").lower > 0
        True
        """
        options = self._options("calibrated", folds, repeats, seed, n_jobs)
        rule = rule.rule if isinstance(rule, PolicyResults) else rule
        (scores, budget), words = self._score(options), self._problem.vocabulary
        scores, ledger = self._ledger_for(rule, scores, budget)
        if budget is not None and budget.share is None and str(rule).strip().casefold() == "random":
            raise PolicyError(
                "Under these limits 'random' spends what another rule does. Evaluate that rule, "
                "and use its value_ci(rule='random'), or give a probability."
            )
        given = Given.read(
            scores, scores.rows, rule, "given", words, budget.share if budget else None
        )
        candidate = given.independent(NEW_ROWS)
        rows = given.rows.derive(partial(_chances, candidate.actions))
        evaluation = Evaluation(rows=rows, noise=noise_of(scores), dof=degrees_of_freedom(rows))
        share = None
        if self._budget is not None or getattr(rule, "budget", None) is not None:
            share = float(evaluation.shares(candidate.actions).sum())
        record = self._record(scores, evaluation, options, [], budget, share, ledger)
        return RuleResults(model=self, _record=record, _candidate=candidate)

    def __repr__(self) -> str:
        formula = self.formula if len(self.formula) < 80 else f"{self.formula[:76]} ..."
        return f"<{type(self).__name__}: {formula}, {self._study.rows.n:,} rows. Call fit().>"

    def _options(
        self, method: Method, folds: int | None, repeats: int, seed: int, n_jobs: int | None
    ) -> FitOptions:
        return FitOptions(method=method, folds=folds, repeats=repeats, seed=seed, n_jobs=n_jobs)

    def _rescore(self, study: Study, options: FitOptions) -> Scores:
        """The scores of a study whose rows have been chosen already."""
        problem: Any = self._problem
        return replace(problem, trim=False).score(study, options)

    def _score(self, options: FitOptions) -> tuple[Scores, Budget | None]:
        """The scores with the columns of costs and limits, and the limits on the rows scored."""
        scores, budget = self._problem.score(self._study, options), self._budget
        if (costs := costs_of(scores.study, self._problem)) is not None:
            scores = costs.attach(scores)
        if scores.study is not self._study:
            budget = self._limits.read(scores.study, self._problem)
        return (scores, None) if budget is None else (attach(scores, budget.inputs), budget)

    def _ledger_for(
        self, rule: Any, scores: Scores, budget: Budget | None
    ) -> tuple[Scores, Ledger | None]:
        """What "random" must match in a given rule: the model's limits, or else the rule's own."""
        if budget is not None and not budget.plain:
            return scores, budget.ledger
        if not isinstance(function := getattr(rule, "function", None), PricedRule):
            several = len(scores.labels) > 2 and getattr(rule, "budget", None) is not None
            return scores, Ledger() if several else None
        # The money is counted at this model's costs, whose arms may be in another order.
        groups, costs = function.tariff.groups, costs_of(scores.study, self._problem)
        if function.tariff.costs is None or costs is None or not costs.spendable:
            costs = None
        return attach(scores, inputs_of(None, groups, None)), ledger_of(costs, groups)

    def _record(
        self,
        scores: Scores,
        evaluation: Evaluation,
        options: FitOptions,
        notes: list[str],
        limits: Budget | None,
        share: float | None,
        ledger: Ledger | None,
    ) -> Record:
        return Record(
            scores=scores,
            evaluation=evaluation,
            vocabulary=self._problem.vocabulary,
            options=options,
            budget=share,
            limits=limits,
            ledger=ledger,
            costs=costs_of(scores.study, self._problem),
            notes=(*notes, *scores.notes, *study_notes(scores.study)),
        )

    def _budget_notes(
        self, limits: Budget | None, evaluation: Evaluation, price: float
    ) -> list[str]:
        if limits is None or limits.share is None:
            return []
        budget = f"The budget of {numbers.percent(limits.share)}"
        spare = limits.share - evaluation.shares(Chosen(ACTION, 2)).sum()
        if spare < -1e-9:
            raise PolicyError(f"{budget} is exceeded by {type(self._learner).__name__}'s rule.")
        if not limits.plain:
            return []
        if not price:
            return [f"{budget} does not bind."]
        notes = [f"{budget} binds, at a shadow price of {numbers.number(price)}."]
        if spare > _SPARE_FROM_TIES:
            notes.append(
                "Rows that tie at its edge are all left out; lottery=True could use the "
                f"other {numbers.percent(spare)}."
            )
        return notes


def _count_gains(block: Block) -> Sums:
    return (np.count_nonzero(gains(block)),)


def _chances(actions: Actions, block: Block) -> Block:
    chances = actions(block)
    return {ACTION: chances[:, 0] if chances.shape[1] == 1 else chances}
