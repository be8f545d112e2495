"""Numbers as text. One that does not exist is shown as ``n/a``."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

ABSENT = "n/a"


@dataclass(frozen=True)
class Precision:
    """Writes related numbers with one number of decimals."""

    decimals: int

    @classmethod
    def of(cls, scales: Iterable[float], digits: int = 3) -> "Precision":
        """Enough decimals to show the largest of some magnitudes to a few digits."""
        sizes = [abs(x) for x in scales if math.isfinite(x) and x]
        return cls(max(0, digits - 1 - math.floor(math.log10(max(sizes)))) if sizes else 2)

    def __call__(self, value: float) -> str:
        if math.isnan(value):
            return ABSENT
        return (
            f"{value:z.3g}"
            if self.decimals > 7 or abs(value) >= 1e13
            else f"{value:z,.{self.decimals}f}"
        )

    def interval(self, lower: float, upper: float) -> str:
        """Two limits in brackets."""
        return ABSENT if math.isnan(lower) else f"[{self(lower)}, {self(upper)}]"


def number(value: object) -> str:
    """A value that stands alone: a number to about four digits, or a label."""
    if not isinstance(value, float):
        return str(value)
    if value % 1 == 0 and abs(value) < 1e4:
        return f"{value:z.0f}"  # It may be a year.
    text = Precision.of([value], 4)(value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def column(values: Sequence[object]) -> list[str]:
    """Labels as they are, or numbers with the decimals that tell them apart."""
    floats = [value for value in values if isinstance(value, float)]
    if len(floats) < len(values) or len(set(floats)) < 2:
        return list(map(number, values))
    if all(value % 1 == 0 for value in floats):
        return [f"{value:z,.0f}" if max(floats) >= 1e4 else number(value) for value in floats]
    return list(map(Precision.of([max(floats) - min(floats)]), floats))


def pvalue(value: float) -> str:
    """A p-value to three decimals."""
    return ABSENT if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def percent(share: float) -> str:
    """A share, never rounded to 0% or 100% unless it is exactly that."""
    if math.isnan(share):
        return ABSENT
    if 1e-12 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def level(alpha: float) -> str:
    """A confidence level."""
    return f"{100 * (1 - alpha):.6g}%"
