"""Labels that are probably one arm, written in two ways."""

import math
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from itertools import combinations
from typing import Any

from surrpolicy.errors import PolicyError

# "Mens" and "Womens" are alike too, so a slip must also be much rarer than the label it mistypes.
_ALIKE, _RARER = 0.8, 10
_JOINTS = re.compile(r"['\u2019]|(?<=[^\W\d])[\s_.-]+(?=\w)|(?<=\d)[\s_]+(?=[^\W\d])|\.$")


def check_distinct(column: str, counts: Mapping[Any, int]) -> None:
    """Refuse two labels that differ only by punctuation, by rounding or by a rare slip."""
    for first, second in combinations(sorted(counts, key=counts.__getitem__), 2):
        if _alike(first, second, rare=_RARER * counts[first] <= counts[second]):
            raise PolicyError(
                f"The labels {second!r} ({counts[second]:,} rows) and {first!r} "
                f"({counts[first]:,}) of {column!r} look like one arm written in two ways. Recode "
                "them, or if they do differ, list the arms in treated=."
            )


def _alike(first: Any, second: Any, *, rare: bool) -> bool:
    if not isinstance(first, str) and not isinstance(second, str):
        return bool(first % 1 or second % 1) and math.isclose(first, second, rel_tol=1e-6)
    first, second = (_JOINTS.sub("", str(label).strip().casefold()) for label in (first, second))
    if re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    return first == second or (rare and SequenceMatcher(None, first, second).ratio() > _ALIKE)
