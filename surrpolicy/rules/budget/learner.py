"""Any kind of rule under any limits: learn the effects, then price them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, concatenate, take, weights
from surrpolicy.core.streams import stream
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.rules.budget.budget import Budget, Costs
from surrpolicy.rules.budget.prices import Market
from surrpolicy.rules.budget.rule import PricedRule, Tariff
from surrpolicy.rules.learner import Fit, Learner, Rule, Task, refit_each
from surrpolicy.rules.sieve.fit import SieveFit
from surrpolicy.rules.training import drawn
from surrpolicy.rules.tree.learner import Tree
from surrpolicy.scores.scores import gains

MOST_ROWS = 2_000_000
_ROWS_A_GROUP_IN_REFITS = 10_000
_MOST_ROWS_IN_REFITS = 200_000
# A lottery settles differences up to this share of the effects' mean size.
_TIE = 1e-4


def within(budget: Budget | None, learner: Learner) -> tuple[Learner, float | None]:
    """The learner that keeps to a budget, and the share that its task allows."""
    if budget is None:
        return learner, None
    share = budget.overall_share if isinstance(learner, Tree) else budget.share
    return (Budgeted(learner, budget), None) if share is None else (learner, share)


@dataclass(frozen=True, eq=False)
class Budgeted:
    """A learner whose estimated effects are priced to keep to a budget."""

    learner: Learner
    budget: Budget

    def learn(self, task: Task) -> "PricedFit":
        """See `Learner`."""
        inner = self._inner(task)
        fit = self.learner.learn(inner)
        if (effects := fit.effects) is None:
            raise PolicyError(
                f"{type(self.learner).__name__} estimates no effects, so it can meet only a plain "
                "budget=, such as 0.3. Use another rule=."
            )
        block = self.sample(task, MOST_ROWS, effects)
        prices, tariff = self.price(block["effects"], block, task.seed)
        notes = list(fit.notes)
        if isinstance(fit, SieveFit):
            notes[0] = f"Gains estimated by least squares on the sieve, seed {task.seed}."
        if (count := len(block["position"])) < task.rows.n:
            notes.append(f"Prices were set on a random {count:,} rows, so limits hold only nearly.")
        return PricedFit(
            rule=PricedRule(effects=effects, tariff=tariff),
            notes=tuple(notes),
            interpolates=fit.interpolates,
            # Several limits take a linear programme for each refit.
            orders=fit.orders if len(self.budget.names) == 1 else 2,
            inputs=self.budget.inputs,
            prices=prices,
            budgeted=self,
            inner=fit,
            inner_task=inner,
        )

    @property
    def own_costs(self) -> Costs | None:
        """Costs that the rule reads row by row. The effects are learned before them."""
        costs = self.budget.costs
        return costs if costs is not None and costs.variables else None

    def sample(self, task: Task, most: int, effects: Rule | None = None) -> Block:
        """What pricing reads, and no payoff, for all the rows or about ``most`` of them."""
        keys = ["position", "weight", *self.budget.inputs]
        if effects is None:
            keys += [variable.key for variable in task.variables]
        (parts,) = task.rows.sum(partial(_draw, keys, effects, most / task.rows.n))
        return concatenate(parts)

    def price(self, effects: Array, block: Block, seed: int) -> tuple[Array, Tariff]:
        """The prices that keep these effects to the budget on these rows, and their tariff."""
        budget, caps, lottery = self.budget, self.budget.caps, self.budget.lottery
        if lottery is not None:
            key = int(stream(seed, "lottery").integers(2**53))
            lottery = replace(lottery, key=key, width=_TIE * (float(np.abs(effects).mean()) or 1))
        free = Tariff(
            per_head=np.zeros((len(caps.most), effects.shape[1])),
            per_money=np.full(len(caps.most), float(self.own_costs is not None)),
            costs=budget.costs,
            groups=budget.groups,
            lottery=lottery,
        )
        prices = Market(
            effects=free(effects, block),
            costs=np.zeros(effects.shape) if budget.costs is None else budget.costs(block),
            weight=weights(block),
            group=budget.ledger.group(block),
        ).prices(caps)
        per_money = free.per_money + prices @ caps.money
        return prices, replace(free, per_head=prices @ caps.heads, per_money=per_money)

    def _inner(self, task: Task) -> Task:
        if self.own_costs is not None:
            rows = task.rows.derive(partial(_before_costs, self.own_costs))
            task = replace(task, scores=replace(task.scores, rows=rows))
        # A tree splits only where its action changes, so it must know where the money runs out.
        return replace(
            task, budget=self._reach(task.rows) if isinstance(self.learner, Tree) else None
        )

    def _reach(self, rows: Rows) -> float:
        """About the share of the rows that the tightest limit leaves room for."""
        caps, costs = self.budget.caps, self.budget.costs
        usage = caps.heads.max(axis=1) + caps.money * (costs(rows.sample).mean() if costs else 0)
        shares, by_arm = caps.most.mean(axis=0) / usage, caps.heads.sum(axis=1) == 1
        return float(min(1.0, *shares[~by_arm], shares[by_arm].sum() or 1.0))


@dataclass(frozen=True, kw_only=True, eq=False)
class PricedFit(Fit):
    """A priced rule, its ``(groups, limits)`` prices, and the fit that gave its effects."""

    rule: PricedRule
    prices: Array
    budgeted: Budgeted
    inner: Fit
    inner_task: Task

    @property
    def effects(self) -> Rule:
        """The estimated gains, net of cost and before any shadow price."""
        if (costs := self.budgeted.own_costs) is None:
            return self.rule.effects
        return PricedRule(effects=self.rule.effects, tariff=_at_cost(costs))

    def refit(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """Each training set's effects get their own prices, from the covariates of all the rows."""
        budgeted, effects = self.budgeted, self._effects(plan)
        most = min(_ROWS_A_GROUP_IN_REFITS * len(self.prices), _MOST_ROWS_IN_REFITS)
        block = budgeted.sample(task, most)
        tariffs = [
            budgeted.price(effects(block, np.array([number]))[:, 0], block, task.seed)[1]
            for number in range(len(plan.holds))
        ]
        return partial(_charged, effects, tariffs)

    def rank(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """The effects of each training set, net of cost."""
        if (costs := self.budgeted.own_costs) is None:
            return self._effects(plan)
        return partial(_charged, self._effects(plan), [_at_cost(costs)] * len(plan.holds))

    def _effects(self, plan: Plan) -> Refits:
        learner, task = self.budgeted.learner, self.inner_task
        if isinstance(self.inner, SieveFit):
            # A fixed k is not smoothed, and smoother held-out rules would flatter it.
            return self.inner.least_squares(plan, self.inner.design.tuning())
        if task.budget is None:
            return self.inner.rank(learner, task, plan)

        def learn(training_set: int) -> Rule:
            effects = learner.learn(task.among(partial(plan.trains, training_set))).effects
            assert effects is not None
            return effects

        return refit_each(plan, learn)


def _at_cost(costs: Costs) -> Tariff:
    return Tariff(per_head=np.zeros((1, len(costs.by_action))), per_money=np.ones(1), costs=costs)


def _before_costs(costs: Callable[[Block], Array], block: Block) -> Block:
    return {"gains": gains(block) + costs(block)}


def _charged(effects: Refits, tariffs: Sequence[Tariff], block: Block, sets: Array) -> Array:
    values = effects(block, sets)
    return np.stack([tariffs[t](values[:, j], block) for j, t in enumerate(sets)], axis=1)


def _draw(keys: list[str], effects: Rule | None, rate: float, block: Block) -> Sums:
    columns = {key: block[key] for key in keys if key in block}
    if effects is not None:
        columns["effects"] = effects(block)
    return ([take(columns, drawn(rate, block))],)
