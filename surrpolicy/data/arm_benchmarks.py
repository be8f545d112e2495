"""Benchmarks that name an arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array
from surrpolicy.data.arms import key_of
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import Values, as_labels

BEST_ARM = "best arm"
CHOICES = (
    "Give always(label), 'nobody', 'best arm', 'random', a dict of shares by arm, a PolicyRule, or "
    "a column, vector or function of the arms' labels."
)


@dataclass(frozen=True)
class Always:
    """The rule that gives every row the same action."""

    label: Any


def always(label: Any) -> Always:
    """The benchmark that gives everyone the arm, or action, with this label.

    Examples
    --------
    >>> from surrpolicy import always, datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
    >>> res.test_against(always(1)).benchmark
    'always 1'
    """
    if not pd.api.types.is_scalar(label):
        raise PolicyError(f"always() takes one arm's label, not {label!r}.")
    return Always(label)


def is_best_arm(given: Any) -> bool:
    """Whether a benchmark is the best single arm."""
    return isinstance(given, str) and given.strip().casefold() == BEST_ARM


def number_of(label: Any, labels: Sequence[Any]) -> int:
    """The place of a label, in any spelling, among the actions."""
    keys = list(map(key_of, labels))
    if key_of(label) not in keys:
        raise PolicyError(
            f"The benchmark names {label!r}, which is none of the actions {listing(labels, 20)}."
        )
    return keys.index(key_of(label))


def shares_of(given: Mapping[Any, Any], labels: Sequence[Any]) -> tuple[float, ...]:
    """Each action's share but the control's, which if it is not named takes the rest."""
    shares = {number_of(label, labels): share for label, share in given.items()}
    if len(shares) == len(given) and all(
        isinstance(x, Real) and float(x) >= 0 for x in shares.values()
    ):
        total = sum(shares.values())
        if total <= 1 + 1e-9 and (0 not in shares or total >= 1 - 1e-9):
            return tuple(float(shares.get(action, 0)) for action in range(1, len(labels)))
    raise PolicyError(
        f"The benchmark {dict(given)!r} must give each arm one share, and they must add to 1. "
        f"Leave out {labels[0]!r} to give it the rest."
    )


def numbers_of(name: str, series: pd.Series, values: Values, labels: Sequence[Any]) -> Array:
    """Each row's action by its number, from its label."""
    if pd.api.types.infer_dtype(series) == "boolean":
        raise PolicyError(
            f"The benchmark {name!r} gives True or False, but with {len(labels)} arms it must say "
            f"which one each row gets. {CHOICES}"
        )
    named = as_labels(values).remove_unused_categories()
    return np.array([number_of(label, labels) for label in named.categories], np.int8)[named.codes]
