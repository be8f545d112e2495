"""A task's rows as arrays in memory, for learners that cannot work from sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows, Sums, concatenate, scramble, take, weights
from surrpolicy.data.plain import plain_table
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError
from surrpolicy.rules.effects import EffectFit
from surrpolicy.rules.learner import Fit, Task
from surrpolicy.scores.scores import gain, gains

MOST_ROWS = 1_000_000
_KEY = np.uint64(0x2545F4914F6CDD1D)


class TrainingData:
    """What a `Learner` of your own needs from a `Task`, and the way back to a `Fit`.

    Beyond a million rows it holds a random million, which are the same on pandas and on Dask.

    Attributes
    ----------
    covariates : DataFrame
        The policy covariates, with a dummy for every level of a category.
    gains : ndarray
        What acting adds to each row's payoff: for `policy`, a noisy, unbiased score of its effect.
        With several arms it has a column for each but the control.
    weights : ndarray
        Sampling weights, which are all 1 if none were given.
    clusters : ndarray or None
        The number of each row's cluster.

    Examples
    --------
    >>> import numpy as np
    >>> from surrpolicy import TrainingData, datasets, policy
    >>> class Average:
    ...     def learn(self, task):
    ...         data = TrainingData(task)
    ...         mean = np.average(data.gains, weights=data.weights)
    ...         return data.fit(lambda table: np.full(len(table), mean), "the mean gain")
    >>> policy("y ~ a | edu", datasets.job_training(), rule=Average()).fit().share_treated
    1.0
    """

    def __init__(self, task: Task) -> None:
        block = bounded_sample(task.rows, MOST_ROWS)
        self._task = task
        self.covariates = _table(task.variables, block)
        self.gains = (gain(block) if len(task.scores.labels) == 2 else gains(block)).copy()
        self.weights = weights(block)
        self.clusters = block["cluster"].copy() if "cluster" in block else None

    def fit(self, predict: Callable[[pd.DataFrame], Any], name: str) -> Fit:
        """The rule that acts where the predicted gain is at least 0, or a budget's shadow price.

        Parameters
        ----------
        predict : callable
            From a table like ``covariates`` to the estimated ``gains`` of its rows.
        name : str
            What estimates the gains, for the summary.
        """
        task = self._task
        width = len(task.scores.labels) - 1
        effects = Predicted(variables=task.variables, predict=predict, name=name, width=width)
        notes = [f"Gains estimated by {name}, seed {task.seed}."]
        return EffectFit.of(effects, task, notes + sample_note(len(self.gains), task.rows))


@dataclass(frozen=True, kw_only=True, eq=False)
class Predicted:
    """Effects from a function of the covariates' table."""

    variables: Sequence[Variable]
    predict: Callable[[pd.DataFrame], Any]
    name: str
    width: int = 1

    def __call__(self, block: Block) -> Array:
        count = len(block["position"])
        if not count:
            return np.empty((0, self.width))
        effects = np.asarray(self.predict(_table(self.variables, block)), float)
        fits = effects.size == count if self.width == 1 else effects.shape == (count, self.width)
        if not fits or not np.isfinite(effects).all():
            wanted = "one finite gain" if self.width == 1 else f"{self.width} finite gains"
            raise PolicyError(f"rule= must predict {wanted} a row, but {self.name} did not.")
        return effects.reshape(count, self.width)

    def describe(self, labels: tuple[Any, ...]) -> str:
        """What makes the predictions."""
        return self.name


def bounded_sample(rows: Rows, most: int) -> Block:
    """All the rows, or about ``most`` of them that depend on their positions alone."""
    return concatenate(rows.sum(partial(_draw, most / rows.n))[0])


def sample_note(sampled: int, rows: Rows) -> list[str]:
    """A sentence that says so, if only some of the rows were learned from."""
    return [f"Learned from a random {sampled:,} of the rows."] if sampled < rows.n else []


def as_rows(block: Block) -> Rows:
    """One block as a data set."""
    return Rows(blocks=[block], sample=block, n=len(block["position"]))


def drawn(rate: float, block: Block) -> Array:
    """A mask of about this share of the rows, which depends on their positions alone."""
    return (scramble(block["position"], _KEY) >> np.uint64(11)) * 2.0**-53 < rate


def _draw(rate: float, block: Block) -> Sums:
    return ([take(block, drawn(rate, block))],)


def _table(variables: Sequence[Variable], block: Block) -> pd.DataFrame:
    keys = ["position", *(variable.key for variable in variables)]
    return plain_table(variables, as_rows({key: block[key] for key in keys}))
