"""The arms of a column: which label is the control, and which are treated, or chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from surrpolicy.core.rows import Array
from surrpolicy.data.arm_names import check_distinct
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import Values, as_labels, clean, folded

Key = float | str
MOST_ARMS = 20
_MOST_LABELS = 100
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
    """The labels as the data spells them, the control first, and how many rows have each."""

    column: str
    labels: tuple[Any, ...]
    counts: tuple[int, ...]

    @property
    def control(self) -> Any:
        """The control's label."""
        return self.labels[0]

    @property
    def treated(self) -> Any:
        """The other label, where there are two."""
        (label,) = self.labels[1:]
        return label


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
    """The labels that the user named, if any. ``role`` is what messages call the column.

    ``treated`` is one label, or a tuple of several.
    """

    role: str
    treated: Any = None
    control: Any = None

    def labels(self, values: Values, name: str) -> pd.Categorical:
        """The column as labels, refused at once if there are too many to be arms."""
        labels = as_labels(values)
        if len(labels.categories) > _MOST_LABELS:
            raise self._not_binary(name, list(labels.categories))
        return labels

    def other_arms(self, labels: pd.Categorical) -> Array:
        """The rows that are in none of the named arms."""
        if self.treated is None or self.control is None:
            return np.zeros(len(labels), bool)
        named = [is_label(labels, label) for label in (self.control, *self._treated)]
        return ~np.any(named, axis=0) & (labels.codes >= 0)

    @property
    def _treated(self) -> tuple[Any, ...]:
        if self.treated is None:
            return ()
        return self.treated if isinstance(self.treated, tuple) else (self.treated,)

    def resolve(self, name: str, spellings: Mapping[Any, int], seen: list[Any]) -> Arms:
        """The arms, from the rows used under each spelling. ``seen`` has the labels of all rows."""
        labels: dict[Key, Any] = {}
        counts: dict[Key, int] = {}
        for label in sorted(spellings, key=lambda label: (-spellings[label], str(label))):
            labels.setdefault(key := key_of(label), label)
            counts[key] = counts.get(key, 0) + spellings[label]
        named = [("treated", label) for label in self._treated]
        if self.control is not None:
            if key_of(self.control) in map(key_of, self._treated):
                raise PolicyError(
                    f"treated= and control= are both {self.control!r}. Name two arms."
                )
            named.append(("control", self.control))
        keys = {option: key_of(label) for option, label in named}
        for option, label in named:
            if key_of(label) not in counts:
                raise PolicyError(
                    f"{option}={label!r} matches no complete row of {name!r}, whose values "
                    f"are {listing(seen)}."
                )
        if len(counts) > (2 if self.control is None else MOST_ARMS):
            raise self._not_binary(name, list(labels.values()))
        if len(counts) < 2:
            raise PolicyError(
                f"The {self.role} {name!r} is {listing(labels.values())} in every complete row, so "
                "one arm is empty. Both values are needed."
            )
        if len(counts) == 2:
            yes = self._treated_key(name, keys, labels)
            order = [*(counts.keys() - {yes}), yes]
        elif self._treated:
            order = [keys["control"], *map(key_of, self._treated)]
        else:
            check_distinct(name, {labels[key]: counts[key] for key in labels})
            order = [keys["control"], *sorted(counts.keys() - {keys["control"]}, key=_place)]
        return Arms(
            column=name,
            labels=tuple(labels[key] for key in order),
            counts=tuple(counts[key] for key in order),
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
        values = listing(sorted(labels, key=_place))
        found = f"The {self.role} {name!r} has {len(labels):,} distinct values ({values})"
        if self.role != "treatment":
            return PolicyError(f"{found} but must be binary. Recode it as 1 and 0.")
        if len(labels) <= MOST_ARMS:
            return PolicyError(
                f"{found} but must be binary unless control= alone names the arm that all the "
                "others are set against. Recode it, or pick two with treated= and control=."
            )
        limit = f"but must be binary, or have at most {MOST_ARMS} arms"
        if any(isinstance(label, str) for label in labels):
            return PolicyError(f"{found} {limit}. Pool some of them.")
        return PolicyError(
            f"{found} {limit}. A continuous treatment is not supported: cut it into a few doses."
        )


def _place(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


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
