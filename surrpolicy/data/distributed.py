"""A study on a Dask DataFrame. The client sees only tallies, sums and the fixed sample."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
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
from surrpolicy.data.arms import key_of
from surrpolicy.data.reader import Reader, Tally
from surrpolicy.data.study import Coding, RowFunction, Study
from surrpolicy.errors import PolicyError


@dataclass(frozen=True, kw_only=True, eq=False)
class _Loader:
    """Turns one partition into a block. ``earlier`` counts the rows before it, by arm."""

    coding: Coding
    earlier: tuple[int, ...]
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

    def _load(self, frame: pd.DataFrame) -> tuple[Block, Array]:
        selection = self.coding.reader.select(frame)
        block = self.coding.encode(selection, self.coding.reader.evaluate(selection), self.earlier)
        block["position"] = sum(self.earlier) + np.arange(selection.tally.n)
        block |= {name: function(frame, selection.kept) for name, function in self.attached}
        return block, selection.kept


@dataclass(frozen=True, kw_only=True, eq=False)
class _PartitionRows(DaskRows):
    loaders: Sequence[tuple[_Loader, Any]]  # Each with its partition.
    attached: tuple[tuple[str, RowFunction], ...] = ()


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
        rows = _rows(_loaders(coding, partitions, tallies), coding.tally.n)
        return cls(data=frame, coding=coding, rows=rows, kept=np.zeros(0, bool))

    def attach(self, rows: Any, name: str, function: RowFunction) -> Rows:
        """The rows with a column computed from each partition of the user's frame."""
        attached = (*rows.attached, (name, function))
        loaders = [(replace(loader, attached=attached), part) for loader, part in self._whole]
        fresh = _rows(loaders, self.coding.tally.n)
        # A filter among the steps has taken rows out of the sample.
        places = np.searchsorted(fresh.sample["position"], rows.sample["position"])
        sample = {**rows.sample, name: fresh.sample[name][places]}
        return replace(rows, blocks=fresh.blocks, loaders=loaders, attached=attached, sample=sample)

    @cached_property
    def _whole(self) -> list[tuple[_Loader, Any]]:
        """The partitions with all their columns, which Dask cuts differently from a selection."""
        partitions = self.data.to_delayed()
        tallies = compute([delayed(partial(_count, self.coding.reader))(p) for p in partitions])
        return _loaders(self.coding, partitions, tallies)

    def table(self, rows: Any, function: Callable[[Block], Array], names: Sequence[Any]) -> Any:
        """A function's columns as a lazy Dask DataFrame."""
        import dask.dataframe as dd

        parts = [
            delayed(partial(loader.table, rows.steps, function, names))(part)
            for loader, part in rows.loaders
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


def _loaders(
    coding: Coding, partitions: Sequence[Any], tallies: Sequence[Tally]
) -> list[tuple[_Loader, Any]]:
    """A loader for each partition that has rows to use."""
    keys = [] if coding.arms is None else list(map(key_of, coding.arms.labels))
    loaders, earlier = [], [0] * max(len(keys), 1)
    for part, tally in zip(partitions, tallies, strict=True):
        if tally.n:
            loaders.append((_Loader(coding=coding, earlier=tuple(earlier)), part))
        for label, count in tally.arms.items():
            earlier[keys.index(key_of(label))] += count
        if not keys:
            earlier[0] += tally.n
    return loaders


def _rows(loaders: Sequence[tuple[_Loader, Any]], n: int) -> _PartitionRows:
    starts = [sum(loader.earlier) for loader, _ in loaders]
    positions = sample_positions(n)
    wanted = np.split(positions, np.searchsorted(positions, starts[1:]))
    pieces: list[Mapping[str, Array]] = compute(
        [
            delayed(partial(loader.sample, own))(part)
            for (loader, part), own in zip(loaders, wanted, strict=True)
            if own.size
        ]
    )
    return _PartitionRows(
        blocks=[delayed(partial(loader))(part) for loader, part in loaders],
        sample=concatenate(pieces),
        n=n,
        loaders=loaders,
    )


def _count(reader: Reader, frame: pd.DataFrame) -> Tally:
    selection = reader.select(frame)
    return reader.survey(frame, selection, {}) if selection.tally.n else selection.tally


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
