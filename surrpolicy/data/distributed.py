"""A study on a Dask DataFrame. The client sees only tallies, sums and the fixed sample."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from dask import delayed

from surrpolicy.core.distributed import DaskRows, compute
from surrpolicy.core.rows import (
    Array,
    Block,
    Rows,
    Step,
    concatenate,
    extend,
    sample_positions,
    take,
)
from surrpolicy.core.threads import reused_memory
from surrpolicy.data.arms import key_of
from surrpolicy.data.reader import Reader, Tally
from surrpolicy.data.study import Coding, RowFunction, Study
from surrpolicy.errors import PolicyError


@dataclass(frozen=True, kw_only=True, eq=False)
class _Loader:
    """Turns one partition into a block. ``earlier`` counts the rows before it, by arm."""

    coding: Coding
    earlier: tuple[int, int]
    attached: tuple[tuple[str, RowFunction], ...] = ()

    def __call__(self, frame: pd.DataFrame) -> Block:
        return self._load(frame)[0]

    def sample(self, positions: Array, frame: pd.DataFrame) -> Block:
        return take(self(frame), positions - sum(self.earlier))

    def table(
        self,
        steps: Sequence[Step],
        function: Callable[[Block], Array],
        names: Sequence[Any],
        frame: pd.DataFrame,
    ) -> pd.DataFrame:
        block, kept = self._load(frame)
        values = function(extend(block, steps))
        return pd.DataFrame(values, index=frame.index[kept], columns=names)

    @reused_memory
    def _load(self, frame: pd.DataFrame) -> tuple[Block, Array]:
        selection = self.coding.reader.select(frame)
        block = self.coding.encode(selection, self.coding.reader.evaluate(selection), self.earlier)
        block["position"] = sum(self.earlier) + np.arange(selection.tally.n)
        block |= {name: function(frame, selection.kept) for name, function in self.attached}
        return block, selection.kept


@dataclass(frozen=True, kw_only=True, eq=False)
class _PartitionRows(DaskRows):
    loaders: Sequence[tuple[_Loader, Any, int]]  # With each partition and its number.


@dataclass(frozen=True, kw_only=True, eq=False)
class DaskStudy(Study):
    """The rows used from a Dask frame. There is no mask of them, so ``kept`` is empty."""

    @classmethod
    def read(cls, frame: Any, reader: Reader) -> "DaskStudy":
        """Survey the partitions, agree on one coding, and draw the sample."""
        terms = [*reader.covariates, *reader.numbers.values(), *filter(None, [reader.binary])]
        needed = {name: None for term in terms for name in term.columns}
        frame = _with_known_categories(frame, needed)
        partitions = frame[list(needed)].to_delayed()
        tallies = compute([delayed(partial(_survey, reader))(part) for part in partitions])
        coding = Coding.agree(reader, reduce(add, tallies))
        treated_key = None if coding.arms is None else key_of(coding.arms.treated)
        loaders, untreated, treated = [], 0, 0
        for index, tally in enumerate(tallies):
            if tally.n:
                loaders.append((_Loader(coding=coding, earlier=(untreated, treated)), index))
            more = sum(n for label, n in tally.arms.items() if key_of(label) == treated_key)
            untreated, treated = untreated + tally.n - more, treated + more
        rows = _rows(
            [(loader, partitions[index], index) for loader, index in loaders], coding.tally.n
        )
        return cls(data=frame, coding=coding, rows=rows, kept=np.zeros(0, bool))

    def attach(self, rows: Any, name: str, function: RowFunction) -> Rows:
        """The rows with a column computed from each partition of the user's frame."""
        partitions = self.data.to_delayed()
        loaders = [
            (
                replace(loader, attached=(*loader.attached, (name, function))),
                partitions[index],
                index,
            )
            for loader, _, index in rows.loaders
        ]
        fresh = _rows(loaders, rows.n)
        return replace(fresh, steps=rows.steps, sample={**rows.sample, name: fresh.sample[name]})

    def table(self, rows: Any, function: Callable[[Block], Array], names: Sequence[Any]) -> Any:
        """A function's columns as a lazy Dask DataFrame."""
        import dask.dataframe as dd

        parts = [
            delayed(partial(loader.table, rows.steps, function, names))(part)
            for loader, part, _ in rows.loaders
        ]
        meta = pd.DataFrame(columns=names, index=self.data._meta.index, dtype=float)
        return dd.from_delayed(parts, meta=meta, verify_meta=False)


def _with_known_categories(frame: Any, names: Iterable[Hashable]) -> Any:
    """One list of categories for all partitions, so that they all read a column alike."""
    frame = frame.copy()
    for name in names:
        if isinstance(frame[name].dtype, pd.CategoricalDtype) and not frame[name].cat.known:
            frame[name] = frame[name].cat.as_known()
    return frame


def _rows(loaders: Sequence[tuple[_Loader, Any, int]], n: int) -> _PartitionRows:
    starts = [sum(loader.earlier) for loader, _, _ in loaders]
    positions = sample_positions(n)
    wanted = np.split(positions, np.searchsorted(positions, starts[1:]))
    pieces: list[Mapping[str, Array]] = compute(
        [
            delayed(partial(loader.sample, own))(part)
            for (loader, part, _), own in zip(loaders, wanted, strict=True)
            if own.size
        ]
    )
    return _PartitionRows(
        blocks=[delayed(partial(loader))(part) for loader, part, _ in loaders],
        sample=concatenate(pieces),
        n=n,
        loaders=loaders,
    )


def _survey(reader: Reader, frame: pd.DataFrame) -> Tally:
    selection = reader.select(frame)
    if not selection.tally.n:
        return selection.tally
    for term in (*reader.covariates, *reader.numbers.values(), *filter(None, [reader.binary])):
        if term.stateful:
            raise PolicyError(
                f"{term.name!r} learns from all the rows at once, which a Dask frame does not "
                "allow. Make it a column first."
            )
        term.check_rowwise(selection.sources)
    return reader.survey(frame, selection, reader.evaluate(selection))
