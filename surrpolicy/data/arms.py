"""Which label of a binary column means "yes": treated, or chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import Values, as_labels, clean, folded

Key = float | str
_MOST_ARMS = 100
_WORDS = {"true": 1.0, "false": 0.0}
YES_AND_NO: list[tuple[Key, Key]] = [
    (1.0, 0.0),
    (1.0, -1.0),
    ("yes", "no"),
    ("y", "n"),
    ("t", "f"),
    ("treated", "control"),
    ("treated", "untreated"),
    ("treated", "not treated"),
    ("treatment", "control"),
    ("treat", "control"),
]


@dataclass(frozen=True, kw_only=True)
class Arms:
    """The two labels as the data spells them, and how many rows have each."""

    column: str
    treated: Any
    control: Any
    n_treated: int
    n_control: int


def key_of(label: Any) -> Key:
    """What all spellings of a label share: ``" Yes"`` and ``"yes"``, or ``"1"``, 1 and True."""
    cleaned = clean(label)
    if not isinstance(cleaned, str):
        return "" if cleaned is None else cleaned
    word = folded(cleaned)
    try:
        number = float(word)
    except ValueError:
        return _WORDS.get(word, word)
    return number if np.isfinite(number) else word


@dataclass(frozen=True, kw_only=True)
class ArmChoice:
    """The labels that the user named, if any. ``role`` is what messages call the column."""

    role: str
    treated: Any = None
    control: Any = None

    def labels(self, values: Values, name: str) -> pd.Categorical:
        """The column as labels, refused at once if there are too many to be arms."""
        labels = as_labels(values)
        if len(labels.categories) > _MOST_ARMS:
            raise self._not_binary(name, list(labels.categories))
        return labels

    def other_arms(self, labels: pd.Categorical) -> Array:
        """The rows that are in neither of two named arms."""
        if self.treated is None or self.control is None:
            return np.zeros(len(labels), bool)
        return ~(is_label(labels, self.treated) | is_label(labels, self.control)) & (
            labels.codes >= 0
        )

    def resolve(self, name: str, spellings: Mapping[Any, int], seen: list[Any]) -> Arms:
        """The arms, from the rows used under each spelling. ``seen`` has the labels of all rows."""
        labels: dict[Key, Any] = {}
        counts: dict[Key, int] = {}
        for label in sorted(spellings, key=lambda label: (-spellings[label], str(label))):
            labels.setdefault(key := key_of(label), label)
            counts[key] = counts.get(key, 0) + spellings[label]
        named = {"treated": self.treated, "control": self.control}
        keys = {option: key_of(label) for option, label in named.items() if label is not None}
        if len(keys) == 2 and keys["treated"] == keys["control"]:
            raise PolicyError(f"treated= and control= are both {self.treated!r}. Name two arms.")
        for option, key in keys.items():
            if key not in counts:
                raise PolicyError(
                    f"{option}={named[option]!r} matches no complete row of {name!r}, whose values "
                    f"are {listing(seen)}."
                )
        if len(counts) > 2:
            raise self._not_binary(name, list(labels.values()))
        if len(counts) < 2:
            raise PolicyError(
                f"The {self.role} {name!r} is {listing(labels.values())} in every complete row, so "
                "one arm is empty. Both values are needed."
            )
        yes = self._treated_key(name, keys, labels)
        (no,) = counts.keys() - {yes}
        return Arms(
            column=name,
            treated=labels[yes],
            control=labels[no],
            n_treated=counts[yes],
            n_control=counts[no],
        )

    def _treated_key(self, name: str, keys: Mapping[str, Key], labels: Mapping[Key, Any]) -> Key:
        if keys:
            return (
                keys["treated"] if "treated" in keys else (labels.keys() - {keys["control"]}).pop()
            )
        for yes, no in YES_AND_NO:
            if labels.keys() == {yes, no}:
                return yes
        remedy = "Say which with treated=." if self.role == "treatment" else "Recode it as 1 and 0."
        raise PolicyError(
            f"The {self.role} {name!r} has the values {listing(labels.values())}, and it is not "
            f"clear which one means 1. {remedy}"
        )

    def _not_binary(self, name: str, labels: list[Any]) -> PolicyError:
        remedy = "Recode it, or pick two with treated= and control="
        ordered = sorted(labels, key=lambda label: (isinstance(label, str), label))
        return PolicyError(
            f"The {self.role} {name!r} has {len(labels):,} distinct values ({listing(ordered)}) "
            "but must be binary. "
            f"{remedy if self.role == 'treatment' else 'Recode it as 1 and 0'}."
        )


def is_label(labels: pd.Categorical, label: Any) -> Array:
    """The rows that hold a label, in any spelling."""
    key = key_of(label)
    return np.array([*(key_of(level) == key for level in labels.categories), False])[labels.codes]


def in_own_type(label: Key, column: pd.Series | None) -> Any:
    """A label as the column's own type would hold it."""
    if isinstance(label, str):
        return label
    first = None if column is None else column.iloc[column.notna().to_numpy().argmax()]
    if types.is_bool(first):
        return bool(label)
    return int(label) if label % 1 == 0 and not types.is_float(first) else float(label)
