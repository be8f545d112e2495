"""Rows that stay on Dask's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

from surrpolicy.core.rows import BLOCK_ROWS, Block, Filter, Rows, Step, Sums, add, extend, run, take

_FAN_IN = 8
_MOST_RETURNED = 128
_SECONDS_BEFORE_PROGRESS = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class DaskRows(Rows):
    """Rows whose ``blocks`` are delayed partitions.

    Nothing is stored: each pass reads a partition, takes it through the steps in pieces that fit
    the cache, and keeps only the sums. A lost worker's share is therefore simply done again.
    """

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        """Add up a function's results over the partitions, on the workers."""
        from dask import delayed

        task = delayed(partial(_sum_partition, function, self.steps))
        parts = [task(partition) for partition in self.blocks]
        while len(parts) > _MOST_RETURNED:
            starts = range(0, len(parts), _FAN_IN)
            parts = [delayed(_total)(*parts[start : start + _FAN_IN]) for start in starts]
        return _total(*compute(parts))

    def derive(self, step: Step, *, store: bool = True) -> Self:
        """The rows with the columns that a step will make on each pass."""
        return replace(self, steps=(*self.steps, step), sample=extend(self.sample, [step]))

    def _filtered(self, step: Filter, n: int) -> Self:
        return replace(self.derive(step), n=n)

    def without(self, name: str) -> Self:
        """The same rows, since none of their columns is stored."""
        return self


def compute(parts: Sequence[Any]) -> list[Any]:
    """The values of delayed objects, with a progress bar if they take long."""
    import dask
    from dask.base import get_scheduler
    from tqdm import tqdm
    from tqdm.dask import TqdmCallback

    bar = {"desc": "Pass over the data", "delay": _SECONDS_BEFORE_PROGRESS, "leave": False}
    client: Any = getattr(get_scheduler(collections=parts), "__self__", None)
    if not hasattr(client, "futures_of"):
        with TqdmCallback(tqdm_class=tqdm, **bar):
            return list(dask.compute(*parts))
    from distributed import as_completed

    futures = client.compute(list(parts))
    for _ in tqdm(as_completed(futures, loop=client.loop), total=len(futures), **bar):
        pass
    return client.gather(futures)


def _total(*parts: Sums) -> Sums:
    return reduce(add, parts)


def _sum_partition(function: Callable[[Block], Sums], steps: Sequence[Step], rows: Block) -> Sums:
    starts = range(0, len(rows["position"]), BLOCK_ROWS)
    pieces = (take(rows, slice(start, start + BLOCK_ROWS)) for start in starts)
    return reduce(add, (run(function, steps, piece) for piece in pieces))
