"""Checks on values that come from JSON."""

from math import isfinite
from typing import Any

MISSING = "a part of the rule is missing"


def are(kind: Any, values: list[Any]) -> bool:
    """Whether all the values are of a type."""
    return all(isinstance(value, kind) for value in values)


def is_number(value: Any) -> bool:
    """Whether a value is a finite number."""
    return type(value) in (int, float) and isfinite(value)


def is_index(value: Any, count: int) -> bool:
    """Whether a value is a place among so many."""
    return type(value) is int and 0 <= value < count


def require(holds: bool, otherwise: str) -> None:
    """Raise ``ValueError`` unless a condition holds."""
    if not holds:
        raise ValueError(otherwise)
