"""A way to draw data, together with the truth about it."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surrpolicy import policy
from surrpolicy.data.benchmarks import meets
from surrpolicy.errors import PolicyError, check_count

Array = NDArray[np.float64]

# The population is many small draws, not one large one, so that shocks shared by a cluster
# average out however few clusters a draw has.
_DRAW_ROWS = 2_000
_TEST_ROWS = 10_000
_POPULATION_SEED = 2**63


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """Test rows, what acting on each adds to the population's value, and the best actions."""

    data: pd.DataFrame
    gain: Array
    best: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Design:
    """A data-generating process that knows its best rule and that rule's value.

    Parameters
    ----------
    name : str
        The label in the runner's tables.
    formula : str
        The formula to fit.
    draw : callable
        ``draw(n, rng)`` returns a DataFrame of `n` rows. Beside the formula's columns it has
        ``effect``: the expected gain from acting given the policy covariates, net of any cost.
        The model never sees that column.
    model : callable, default `policy`
        The front door, such as `policy`, `maxscore` or `utility`.
    options : mapping, optional
        The model's keywords that belong to the design, such as ``propensity``, ``cluster`` or
        ``payoff``. Give per-row values as column names. The truth honours ``weights`` and
        ``budget``.
    at : DataFrame or dict, optional
        Where bands are checked. By default, the population's default grid.
    fixed_rule : str, optional
        A condition such as ``"x1 > 0.5"``, tested as one more benchmark.
    population : int, default 400,000
        The number of rows that stand for the population. Lower it for very wide data.

    Notes
    -----
    Every value is a gain over acting on nobody. The best rule acts where ``effect`` is positive
    or, under a budget, on the largest effects that the budget allows.

    Examples
    --------
    >>> import pandas as pd
    >>> from surrpolicy.simulation import Design
    >>> def draw(n, rng):
    ...     x, a = rng.uniform(-1, 1, n), rng.integers(0, 2, n)
    ...     return pd.DataFrame({"x": x, "a": a, "y": a * x + rng.normal(size=n), "effect": x})
    >>> design = Design(name="slope", formula="y ~ a | x", draw=draw)
    >>> round(design.optimal_value, 2), round(design.regret("x > 0.5"), 2)
    (0.25, 0.06)
    """

    name: str
    formula: str
    draw: Callable[[int, np.random.Generator], pd.DataFrame] = field(repr=False)
    model: Callable[..., Any] = field(default=policy, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    at: Any = field(default=None, repr=False)
    fixed_rule: str | None = None
    population: int = 400_000

    def __post_init__(self) -> None:
        check_count("population", self.population, 1_000, 10**9)
        if not callable(self.draw):
            raise PolicyError("draw must be a function of (n, rng) that returns a DataFrame.")
        if not isinstance(self.options.get("weights"), str | None):
            raise PolicyError("A design's weights must be the name of a column that it draws.")

    def sample(self, n: int, seed: int | np.random.Generator = 0) -> pd.DataFrame:
        """Draw `n` rows as an analyst would get them, without the true effect."""
        check_count("n", n, 1, 10**9)
        return self._checked_draw(n, np.random.default_rng(seed)).drop(columns="effect")

    def fit(
        self,
        data: pd.DataFrame,
        options: Mapping[str, Any] | None = None,
        *,
        method: str = "calibrated",
        seed: int | np.random.Generator = 0,
    ) -> Any:
        """Fit the design's model to `data`, with `options` such as ``k`` added to its own."""
        if isinstance(seed, np.random.Generator):
            seed = int(seed.integers(2**32))
        keywords = {**self.options, **(options or {})}
        try:
            inspect.signature(self.model).bind(self.formula, data, **keywords)
        except TypeError as error:
            raise PolicyError(f"The options do not suit the design's model: {error}.") from None
        return self.model(self.formula, data, **keywords).fit(method=method, seed=seed)

    @property
    def optimal_value(self) -> float:
        """The gain of the best rule over acting on nobody."""
        return float(self.truth.gain @ self.truth.best)

    def regret(self, rule: Any) -> float:
        """How much less than the best rule `rule` delivers in the population.

        Parameters
        ----------
        rule : results, PolicyRule, str, float or callable
            A fit or its rule; ``"everyone"``, ``"nobody"`` or ``"random"``; a condition; a
            probability of acting; or a function of the data that returns booleans.

        Notes
        -----
        Only rows on which the two rules disagree add to the regret, so 10,000 test rows
        measure it closely. It is negative for a rule that gains by overspending a budget.
        """
        return self.optimal_value - self.value(rule)

    def value(self, rule: Any) -> float:
        """The true gain of `rule`, given as for `regret`, over acting on nobody."""
        return float(self.truth.gain @ self._actions(rule, self.truth.data))

    @cached_property
    def truth(self) -> Truth:
        """The population's summary, computed once."""
        effects, masses, kept = [], [], []
        for number, frame in enumerate(self.population_draws(self.population)):
            effects.append(frame["effect"].to_numpy(float))
            masses.append(self.row_weights(frame))
            if number * _DRAW_ROWS < _TEST_ROWS:
                kept.append(frame.drop(columns="effect"))
        effect, mass = np.concatenate(effects), np.concatenate(masses)
        data, budget = pd.concat(kept, ignore_index=True), self.options.get("budget")
        mass, test_mass = mass / mass.sum(), mass[: len(data)] / mass[: len(data)].sum()
        optimal = mass @ (effect * _best_actions(effect, mass, budget))
        best = _best_actions(effect[: len(data)], test_mass, budget)
        gain = test_mass * effect[: len(data)]
        # The test rows now value the best rule as the whole population does. Their error is left
        # only where a rule departs from it, and acting on nobody is still worth exactly zero.
        if best.any():
            gain[best > 0] *= optimal / (gain @ best)
        return Truth(data=data, gain=gain, best=best)

    def population_draws(self, rows: int) -> Iterator[pd.DataFrame]:
        """Yield the same `rows` rows of the population on every call, a draw at a time."""
        rng = np.random.default_rng(_POPULATION_SEED)
        for start in range(0, rows, _DRAW_ROWS):
            yield self._checked_draw(_DRAW_ROWS, rng).iloc[: rows - start]

    def row_weights(self, data: pd.DataFrame) -> Array:
        """The survey weights of `data`, or ones."""
        column = self.options.get("weights")
        return np.ones(len(data)) if column is None else data[column].to_numpy(float)

    def _checked_draw(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        frame = self.draw(n, rng)
        if not isinstance(frame, pd.DataFrame) or len(frame) != n:
            raise PolicyError(f"The draw of {self.name!r} must return a DataFrame of n={n} rows.")
        if "effect" not in frame or not np.isfinite(frame["effect"].to_numpy(float)).all():
            raise PolicyError(
                f"The draw of {self.name!r} needs a finite column 'effect': the expected gain "
                "from acting, given the policy covariates."
            )
        return frame

    def _actions(self, rule: Any, data: pd.DataFrame) -> Array:
        if hasattr(rule, "decide"):
            actions = rule.predict(data) >= 0
        elif isinstance(rule, str):
            named = {"everyone": 1, "nobody": 0, "random": self.options.get("budget") or 0.5}
            actions = named[rule] if rule in named else meets(rule, data)
        elif isinstance(rule, Real):
            actions = rule
        elif callable(rule):
            actions = rule(data)
        else:
            raise PolicyError(
                f"A {type(rule).__name__} is not a rule. Pass a fit, a condition, a probability, "
                "or a function of the data that returns booleans."
            )
        actions = np.asarray(actions, dtype=float)
        if actions.shape not in {(), (len(data),)} or not ((actions >= 0) & (actions <= 1)).all():
            raise PolicyError("A rule must give one boolean, or one probability, for each row.")
        return np.full(len(data), actions)


def is_number(value: object) -> bool:
    """Whether `value` is one finite number."""
    return isinstance(value, Real) and bool(np.isfinite(float(value)))


def _best_actions(effect: Array, mass: Array, budget: float | None) -> Array:
    """The best rule's probability of acting; rows tied at a budget's edge share what is left."""
    if budget is None or mass @ (effect > 0) <= budget:
        return (effect > 0).astype(float)
    order = np.argsort(-effect)
    last = min(int(np.searchsorted(np.cumsum(mass[order]), budget)), len(order) - 1)
    above, tied = effect > effect[order[last]], effect == effect[order[last]]
    return above + tied * (budget - mass @ above) / (mass @ tied)
