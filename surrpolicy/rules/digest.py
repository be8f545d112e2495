"""A sketch of the rows that made a rule, by which they are known again.

Each row is hashed to a bucket and a sign, and only the sign of each bucket's total is kept. A guess
at a row can be checked against just one bit, so no row can be read back. Rows that were sketched
agree with their buckets more often than not, and other rows half the time.
"""

import base64
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows, Sums, scramble
from surrpolicy.data.reader import responses_among
from surrpolicy.data.study import Study
from surrpolicy.formula.columns import column, normalise

_BUCKETS_PER_ROW, _MOST_BUCKETS = 4, 2**16
_MOST_COVARIATES = 8
_ERRORS = 4.5
_DROPPED_BITS = 12
_KEY = "fingerprint"


@dataclass(frozen=True, kw_only=True)
class Digest:
    """The columns that were hashed, the sum of the rows' hashes, and the buckets' signs.

    ``assignment`` sums the hashes of the covariates and the arm alone, or is 0 if they do not tell
    people apart. It knows an experiment whatever is then done to its outcome.
    """

    covariates: tuple[Hashable, ...]
    responses: tuple[Hashable, ...]
    rows: int
    total: int
    signs: bytes
    assignment: int

    @classmethod
    def of(cls, study: Study, rows: Rows) -> "Digest":
        """Sketch some rows of a study by their policy covariates and responses."""
        names = dict.fromkeys(name for v in study.policy for name in v.term.columns)
        covariates, responses = tuple(names)[:_MOST_COVARIATES], _responses(study)
        assignment = _assignment(study, rows, covariates)
        rows = study.attach(rows, _KEY, partial(_fingerprints, covariates + responses))
        total, tally = rows.sum(
            partial(_sketch, 8 * (min(_BUCKETS_PER_ROW * rows.n, _MOST_BUCKETS) // 8))
        )
        signs = np.packbits(tally > 0).tobytes()
        return cls(
            covariates=covariates,
            responses=responses,
            rows=rows.n,
            total=total % 2**64,
            signs=signs,
            assignment=assignment,
        )

    def recognises(self, study: Study, rows: Rows) -> bool:
        """Whether these are the rows that were sketched, or clearly share some with them."""
        present = set(study.data.columns)
        responses = self.responses if present.issuperset(self.responses) else _responses(study)
        if not present.issuperset(self.covariates):
            return False
        whole = rows.n == self.rows
        if (
            whole
            and self.assignment
            and self.assignment == _assignment(study, rows, self.covariates)
        ):
            return True
        rows = study.attach(rows, _KEY, partial(_fingerprints, self.covariates + responses))
        if whole and rows.sum(partial(_sketch, 1))[0] % 2**64 == self.total:
            return True
        return self._overlaps(rows.sample[_KEY])

    def as_json(self) -> dict[str, Any]:
        """The digest as plain values."""
        return {
            "covariates": list(self.covariates),
            "responses": list(self.responses),
            "rows": self.rows,
            "total": f"{self.total:016x}",
            "signs": base64.b64encode(self.signs).decode(),
            "assignment": f"{self.assignment:016x}",
        }

    @classmethod
    def from_json(cls, entry: Any) -> "Digest":
        """The digest that `as_json` wrote. Anything else raises ``ValueError``."""
        match entry:
            case {
                "covariates": list(covariates),
                "responses": list(responses),
                "rows": int(rows),
                "total": str(total),
                "signs": str(signs),
                "assignment": str(assignment),
            } if 0 < rows < 2**63 and all(isinstance(x, str | int) for x in covariates + responses):
                if bits := base64.b64decode(signs, validate=True):
                    columns = {"covariates": tuple(covariates), "responses": tuple(responses)}
                    sums = int(total, 16), int(assignment, 16)
                    return cls(**columns, rows=rows, total=sums[0], signs=bits, assignment=sums[1])
        raise ValueError("its digest of the training rows is malformed")

    def _overlaps(self, fingerprints: Array) -> bool:
        signs = 2.0 * np.unpackbits(np.frombuffer(self.signs, np.uint8)) - 1
        distinct, counts = np.unique(fingerprints, return_counts=True)
        bucket, sign = _place(distinct[counts == 1], len(signs))
        # Rows with few possible values also match by chance, at Good and Turing's rate.
        pairs = np.count_nonzero(counts == 2)
        chance = min(1.0, 2 * pairs / max(len(sign), 1) * self.rows / len(fingerprints))
        pull = np.sqrt(min(1.0, len(signs) / self.rows))
        return bool(sign @ signs[bucket] > _ERRORS * len(sign) ** 0.5 + chance * pull * len(sign))


def _responses(study: Study) -> tuple[Hashable, ...]:
    reader = study.coding.reader
    terms = responses_among(reader.numbers)
    return tuple(name for term in terms or filter(None, [reader.binary]) for name in term.columns)


def _assignment(study: Study, rows: Rows, covariates: tuple[Hashable, ...]) -> int:
    reader = study.coding.reader
    if reader.binary is None or "outcome" not in reader.numbers:
        return 0
    rows = study.attach(rows, _KEY, partial(_fingerprints, covariates + reader.binary.columns))
    if 2 * len(np.unique(rows.sample[_KEY])) < len(rows.sample[_KEY]):
        return 0
    return rows.sum(partial(_sketch, 1))[0] % 2**64


def _fingerprints(names: Sequence[Hashable], frame: pd.DataFrame, kept: Array) -> Array:
    mixed = np.zeros(np.count_nonzero(kept), np.uint64)
    for name in names:
        values = normalise(column(frame, name), name)[kept]
        if isinstance(values, pd.Categorical):
            codes = [
                zlib.crc32(x.encode()) if isinstance(x, str) else _bits(x)
                for x in values.categories
            ]
            bits = np.array([*codes, _bits(np.nan)], np.uint64)[values.codes]
        else:
            bits = _bits(values)
        mixed = scramble((mixed >> np.uint64(29)) ^ mixed ^ bits, np.uint64(1))
    return mixed


def _bits(values: Any) -> Array:
    """Numbers to three or four digits, which mostly survive being written out and read back."""
    with np.errstate(over="ignore"):
        single = np.asarray(values, np.float32) + np.float32(0)
    bits = np.where(np.isnan(single), np.float32(np.nan), single).view(np.uint32).astype(np.uint64)
    return (bits + np.uint64(2 ** (_DROPPED_BITS - 1))) >> np.uint64(_DROPPED_BITS)


def _place(fingerprints: Array, buckets: int) -> tuple[Array, Array]:
    bucket = (fingerprints >> np.uint64(24)) % np.uint64(2**39) % np.uint64(buckets)
    return bucket.astype(np.intp), 2.0 * (fingerprints >> np.uint64(63)) - 1


def _sketch(buckets: int, block: Block) -> Sums:
    return int(block[_KEY].sum()), np.bincount(*_place(block[_KEY], buckets), buckets)
