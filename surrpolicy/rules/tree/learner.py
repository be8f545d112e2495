"""The best tree of its depth, as a kind of rule."""

from dataclasses import dataclass
from functools import partial
from math import ceil, sqrt

from surrpolicy.core.distributed import DaskRows
from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError, check_count
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.rules.learner import Fit, Learner, Task, refit_each
from surrpolicy.rules.tree.grid import Covariate
from surrpolicy.rules.tree.grow import Search
from surrpolicy.rules.tree.nodes import leaves
from surrpolicy.rules.tree.rule import LeafEffects, TreeRule
from surrpolicy.scores.scores import gains

MOST_DEPTH = 3
_BINS_ON_DASK = {1: 256, 2: 64, 3: 16}


@dataclass(frozen=True)
class Tree:
    """The decision tree with the largest estimated value, found by exhaustive search.

    Parameters
    ----------
    depth : {1, 2, 3}, default 2
        The most questions asked of anyone.
    min_leaf : int, optional
        The fewest rows in a leaf. The default is the square root of the number of rows, or half the
        rows that a budget allows if that is less. Refits on part of the rows scale it down.
    bins : int, optional
        Cut each number only between this many groups of about equal size. By default every cut is
        tried, except on Dask, where depths 1, 2 and 3 get 256, 64 and 16 bins.

    Examples
    --------
    >>> from surrpolicy import Tree, datasets, policy
    >>> df = datasets.job_training()
    >>> print(policy("y ~ a | edu + earn", df, cost=774, rule=Tree(depth=1)).fit().rule)
    If earn <= ...: choose 1
    If earn > ...: choose 0
    """

    depth: int = 2
    min_leaf: int | None = None
    bins: int | None = None

    def __post_init__(self) -> None:
        check_count("depth", self.depth, 1, MOST_DEPTH)
        if self.min_leaf is not None:
            check_count("min_leaf", self.min_leaf, 1, 2**64)
        if self.bins is not None:
            check_count("bins", self.bins, 2, 10_000)

    def learn(self, task: Task) -> "TreeFit":
        """:meta private:"""
        n = task.scores.study.rows.n
        if self.min_leaf is not None and 2 * self.min_leaf > n:
            raise PolicyError(
                f"min_leaf={self.min_leaf} leaves no way to split {n:,} rows. Use at most {n // 2}."
            )
        bins = self.bins
        if bins is None and isinstance(task.rows, DaskRows):
            bins = _BINS_ON_DASK[self.depth]
        covariates = [_covariate(variable, task.rows.sample) for variable in task.variables]
        search = Search.checked(
            task.rows,
            covariates,
            gains,
            depth=self.depth,
            bins=bins,
            budgeted=task.budget is not None,
        )
        least = self.least(task, task.rows.n)
        grown = search.grow(search.tally(task.rows), least, task.budget)
        count = len(list(leaves(grown.tree)))
        how = (
            f"{'Tree' if grown.price else 'Best tree'} of depth {self.depth}"
            f"{f' on {bins:,} bins a covariate' if bins else ''} with min_leaf={least} "
            f"({count} {'leaf' if count == 1 else 'leaves'}), seed {task.seed}."
        )
        return TreeFit(
            rule=TreeRule.of(grown.tree, task.variables, grown.price),
            notes=(how,),
            price=grown.price,
            # No tree does better on these rows, at this price, so it vouches for the best one.
            rivals=partial(_as_rivals, TreeRule.of(grown.at_price, task.variables, grown.price)),
            tree=self,
            search=search,
        )

    def least(self, task: Task, rows: int) -> int:
        """The least leaf size on so many of the study's rows.

        :meta private:
        """
        if self.min_leaf is not None:
            return max(1, self.min_leaf * rows // task.scores.study.rows.n)
        return ceil(min(sqrt(rows), (task.budget or 1) * rows / 2))


@dataclass(frozen=True, kw_only=True, eq=False)
class TreeFit(Fit):
    """A tree, with the search that found it."""

    rule: TreeRule
    tree: Tree
    search: Search

    @property
    def effects(self) -> LeafEffects:
        """The mean gains in each row's leaf."""
        return LeafEffects(root=self.rule.root, covariates=self.rule.covariates)

    def refit(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """Training sets share any bins and histograms, and so need no passes of their own."""
        if not (self.search.grid.bins or self.search.work.wants_histograms):
            return super().refit(learner, task, plan)
        tallies = self.search.tallies(task.rows, plan.slice_of, plan.holds.shape[1])

        def learn(training_set: int) -> TreeRule:
            tally = tallies(plan.holds[training_set])
            least = self.tree.least(task, tally.rows)
            grown = self.search.grow(tally, least, task.budget)
            return TreeRule.of(grown.tree, task.variables, grown.price)

        return refit_each(plan, learn)


def _covariate(variable: Variable, sample: Block) -> Covariate:
    if variable.levels is not None:
        return Covariate(variable.key, variable.name, levels=len(variable.levels))
    binary = (variable.low, variable.high) == (0, 1) and variable.distinct(sample) == 2
    return Covariate(variable.key, variable.name, binary=binary)


def _as_rivals(rule: TreeRule, block: Block) -> Array:
    return rule(block)[:, None]
