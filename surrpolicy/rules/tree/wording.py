"""A tree's conditions in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from surrpolicy.data.variables import Variable
from surrpolicy.rules.tree.nodes import Route


@dataclass(frozen=True, kw_only=True)
class _Range:
    """The values of one covariate that follow a route."""

    above: float
    most: float
    levels: list[str]
    binary: bool
    missing: bool

    @classmethod
    def of(cls, variable: Variable, covariate: int, route: Route) -> "_Range":
        turns = [(split, left) for split, left in route if split.covariate == covariate]
        cuts = [(split.threshold, left) for split, left in turns if split.threshold is not None]
        return cls(
            above=max((cut for cut, left in cuts if not left), default=-inf),
            most=min((cut for cut, left in cuts if left), default=inf),
            levels=[
                repr(name) if isinstance(level, str) else name
                for code, (level, name) in enumerate(
                    zip(variable.levels or (), variable.level_names(), strict=True)
                )
                if all((code in split.levels) == left for split, left in turns)
            ],
            binary=any(split.binary for split, _ in turns),
            missing=all(split.missing_left == left for split, left in turns),
        )

    def words(self, variable: Variable) -> str:
        term = variable.term
        name = str(term.columns[0]) if term.code is None else term.name
        if variable.levels is not None:
            return f"{name} is {'one of ' if len(self.levels) > 1 else ''}{', '.join(self.levels)}"
        if self.binary:
            return f"{name} is {int(self.most == inf)}"
        if self.most == inf:
            return f"{name} > {_exactly(self.above)}"
        lower = "" if self.above == -inf else f"{_exactly(self.above)} < "
        return f"{lower}{name} <= {_exactly(self.most)}"


def condition(variables: Mapping[int, Variable], route: Route) -> str:
    """What the last turn of a route asks, and whether a missing value takes it."""
    j = route[-1][0].covariate
    values = _Range.of(variables[j], j, route)
    return values.words(variables[j]) + (" (or missing)" if values.missing else "")


def region(variables: Mapping[int, Variable], route: Route) -> str:
    """All that a route asks of the rows that have every covariate."""
    asked = dict.fromkeys(split.covariate for split, _ in route)
    parts = [_Range.of(variables[j], j, route).words(variables[j]) for j in asked]
    return " and ".join(parts) or "everyone"


def _exactly(threshold: float) -> str:
    """Every digit, so that the text decides as the rule does. A year gets no comma."""
    return format(threshold, "," if abs(threshold) >= 1e4 else "").removesuffix(".0")
