"""The gain over the best single action, which is the least of the gains over each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from surrpolicy.evaluation.value import PValues, Value


@dataclass(frozen=True, kw_only=True)
class LeastGain(Value):
    """The least of ``each`` gain. Its estimates are those of the one that looks least.

    To beat the best action is to beat them all, so the lower limit needs no correction (Berger,
    1982). The upper limit does, since the action that looks best has been lucky.
    """

    each: tuple[Value, ...]

    @classmethod
    def among(cls, gains: Sequence[Value]) -> "LeastGain":
        """The least of these gains."""
        return cls(**vars(min(gains, key=lambda gain: gain.plug_in.centre)), each=tuple(gains))

    @property
    def best(self) -> int:
        """The number of the action that looks best."""
        return [gain.plug_in for gain in self.each].index(self.plug_in)

    def published(self) -> "LeastGain":
        """The same from the plug-in estimates and their normal intervals."""
        return replace(super().published(), each=tuple(gain.published() for gain in self.each))

    def interval(self, alpha: float) -> tuple[float, float]:
        """See `Value`."""
        lower = min(gain.interval(alpha)[0] for gain in self.each)
        return lower, min(gain.interval(alpha / len(self.each))[1] for gain in self.each)

    def pvalues(self, null: float = 0.0) -> PValues:
        """See `Value`."""
        _, lefts, rights = zip(*(gain.pvalues(null) for gain in self.each), strict=True)
        left, right = min(1.0, len(lefts) * min(lefts)), max(rights)
        return min(1.0, 2 * min(left, right)), left, right
