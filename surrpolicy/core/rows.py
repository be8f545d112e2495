"""A data set as blocks of rows, and sums over them.

Every pass over the data is a function of one block whose results add up. That keeps memory flat,
and lets the same statistics run in a loop, on threads or on Dask.

A block maps names to arrays with one entry per row. Three names are reserved: ``position``, the
row's place among the rows used; ``weight``, with mean 1; and ``cluster``. The last two are
optional. A cluster's rows are adjacent and lie in one block.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from surrpolicy.core.threads import cores, single_threaded_blas

Array = NDArray[Any]
Block = Mapping[str, Array]
Step = Callable[[Block], Block]
Sums = tuple[Any, ...]
T = TypeVar("T")

BLOCK_ROWS = 32_768
SAMPLE_ROWS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """Rows held in memory.

    ``sample`` is a fixed random subset, or every row of a small data set. It supplies starting
    values and quantiles, and may hold parts of clusters. ``steps`` add columns afresh on each pass.
    """

    blocks: Sequence[Any]
    sample: Block
    n: int
    steps: tuple[Step, ...] = ()
    n_jobs: int | None = None

    @classmethod
    def from_columns(cls, columns: Block) -> "Rows":
        """Cut whole columns into blocks, bringing each cluster's rows together."""
        n = len(next(iter(columns.values())))
        columns = {**columns, "position": np.arange(n)}
        edges = np.arange(0, n, BLOCK_ROWS)
        if "cluster" in columns:
            columns = take(columns, np.argsort(columns["cluster"], kind="stable"))
            codes = columns["cluster"]
            edges = np.unique(np.searchsorted(codes, codes[edges]))
        blocks = [take(columns, slice(*ends)) for ends in pairwise([*edges, n])]
        return cls(blocks=blocks, sample=take(columns, sample_positions(n)), n=n)

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        """Add up a function's results over the blocks, entry by entry."""
        return reduce(add, self._each(function))

    def derive(self, step: Step, *, store: bool = True) -> Self:
        """The rows with the columns that a step makes, stored or made again on each pass."""
        if self.n == len(self.sample["position"]) and len(self.blocks) == 1:
            whole = extend(self.sample, [step])
            return replace(self, blocks=[whole], sample=whole)
        sample = extend(self.sample, [step])
        if not store:
            return replace(self, steps=(*self.steps, step), sample=sample)
        blocks = [{**old, **new} for old, new in zip(self.blocks, self._each(step), strict=True)]
        return replace(self, blocks=blocks, sample=sample)

    def where(self, chosen: Callable[[Block], Array]) -> Self:
        """The rows that a mask keeps, at their old positions and with weights of mean 1 again."""
        n, mass = self.sum(partial(_count, chosen))
        few = self._filtered(Filter(chosen), int(n))
        return few.derive(partial(_reweighed, n / mass)) if n and "weight" in self.sample else few

    def _filtered(self, step: "Filter", n: int) -> Self:
        blocks = [b for b in self._each(step) if len(b["position"])]
        sample = step(self.sample)
        return replace(self, blocks=blocks or [sample], sample=sample, n=n, steps=())

    def without(self, name: str) -> Self:
        """Let go of a stored column and of those that are not stored. The sample keeps them."""
        blocks = [{key: b[key] for key in b if key != name} for b in self.blocks]
        return replace(self, blocks=blocks, steps=())

    def gather(self, function: Callable[[Block], Array]) -> Array:
        """A per-row result for all the rows, in their original order."""
        values = np.concatenate(list(self._each(function)))
        if "cluster" in self.sample:
            return values[np.concatenate([b["position"] for b in self.blocks]).argsort()]
        return values

    def _each(self, function: Callable[[Block], T]) -> Iterator[T]:
        task = partial(run, function, self.steps)
        if len(self.blocks) == 1:
            yield task(self.blocks[0])
            return
        workers = self.n_jobs or min(cores(), 8)
        with single_threaded_blas, ThreadPoolExecutor(workers) as pool:
            # Results come in order, so sums do not depend on the threads, and few wait at once.
            pending: deque[Future[T]] = deque()
            for block in self.blocks:
                pending.append(pool.submit(task, block))
                if len(pending) > workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


@dataclass(frozen=True)
class Filter:
    """The step that drops rows, where every other step adds columns."""

    chosen: Callable[[Block], Array]

    def __call__(self, block: Block) -> Block:
        return take(block, np.flatnonzero(self.chosen(block)))


def _count(chosen: Callable[[Block], Array], block: Block) -> Sums:
    mask = chosen(block)
    return np.count_nonzero(mask), weights(block) @ mask


def _reweighed(factor: float, block: Block) -> Block:
    return {"weight": block["weight"] * factor}


def sample_positions(n: int) -> Array:
    """The sorted positions of the fixed sample. They depend on the number of rows alone."""
    if n <= SAMPLE_ROWS:
        return np.arange(n)
    return np.sort(np.random.default_rng(n).choice(n, SAMPLE_ROWS, replace=False))


def by_position(columns: Block, block: Block) -> Block:
    """The step that gives a block its part of columns which span all the rows."""
    return {name: values[block["position"]] for name, values in columns.items()}


def take(block: Block, index: Array | slice) -> dict[str, Array]:
    """Some rows of a block."""
    return {name: values[index] for name, values in block.items()}


def concatenate(blocks: Sequence[Block]) -> dict[str, Array]:
    """Several blocks as one."""
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def scramble(index: Array, key: np.uint64) -> Array:
    """64 random-looking bits for each whole number, the same in whichever block it lies."""
    mixed = (index.astype(np.uint64) + key) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)


@single_threaded_blas
def extend(block: Block, steps: Sequence[Step]) -> Block:
    """A block with the columns of each step in turn."""
    for step in steps:
        block = step(block) if isinstance(step, Filter) else {**block, **step(block)}
    return block


@single_threaded_blas
def run(function: Callable[[Block], T], steps: Sequence[Step], block: Block) -> T:
    """A function of a block that has been through the steps."""
    return function(extend(block, steps))


def add(first: Sums, second: Sums) -> Sums:
    """Two results added entry by entry."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


def weighted(block: Block, values: Array) -> Array:
    """Values, with rows along the first axis, times the rows' weights."""
    return (values.T * block["weight"]).T if "weight" in block else values


def weights(block: Block) -> Array:
    """The rows' weights."""
    return weighted(block, np.ones(len(block["position"])))


def unit_starts(block: Block) -> Array:
    """The first row of each independent unit: a cluster, or else a row."""
    if "cluster" not in block:
        return np.arange(len(block["position"]))
    return np.flatnonzero(np.diff(block["cluster"], prepend=-1))


def unit_sizes(block: Block) -> Array:
    """The number of rows in each unit."""
    return np.diff(unit_starts(block), append=len(block["position"]))


def spread(block: Block, values: Array) -> Array:
    """Each unit's value on every one of its rows."""
    return np.repeat(values, unit_sizes(block), axis=0) if "cluster" in block else values


def by_unit(block: Block, values: Array) -> Array:
    """Values summed within each independent unit."""
    return np.add.reduceat(values, unit_starts(block)) if "cluster" in block else values
