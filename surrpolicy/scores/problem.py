"""What a problem must supply, and the options of a fit."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from surrpolicy.core.distributed import DaskRows
from surrpolicy.core.rows import Rows
from surrpolicy.core.threads import cores
from surrpolicy.data.reader import missing_by_column
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError, check_choice, check_count
from surrpolicy.report.vocabulary import Vocabulary
from surrpolicy.scores.scores import Scores

Method = Literal["calibrated", "paper"]
LEAST_CLUSTERS = 10
_MOST_FOLDS = 20
_MOST_REPEATS = 100


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of ``fit``, checked."""

    method: Method
    folds: int | None
    repeats: int
    seed: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("calibrated", "paper"))
        check_count("repeats", self.repeats, 1, _MOST_REPEATS)
        check_count("seed", self.seed, 0, 2**128)
        if self.folds is not None:
            check_count("folds", self.folds, 2, _MOST_FOLDS)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, int) and self.n_jobs == -1):
            check_count("n_jobs", self.n_jobs, 1, 1024)
        if self.published and self.repeats > 1:
            raise PolicyError("The paper uses one split, so method='paper' takes no repeats=.")

    @property
    def published(self) -> bool:
        """Whether to follow the paper to the letter."""
        return self.method == "paper"

    @property
    def fold_count(self) -> int:
        """The folds asked for, or the method's default."""
        return self.folds or (2 if self.published else 5)

    def threaded(self, rows: Rows) -> Rows:
        """The rows, set to use the threads asked for."""
        if self.n_jobs is not None and isinstance(rows, DaskRows):
            raise PolicyError(
                "n_jobs= does not apply to a Dask frame. Its scheduler sets the workers."
            )
        return replace(rows, n_jobs=cores() if self.n_jobs == -1 else self.n_jobs)


class Problem(Protocol):
    """A way to get every action's payoff on each row from a study."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def labels(self) -> tuple[Any, ...]:
        """The actions as the data spells them, the control first."""

    @property
    def response(self) -> str:
        """The name of the formula's left side."""

    def score(self, study: Study, options: FitOptions) -> Scores: ...


def check_study(study: Study) -> None:
    """Refuse ids among the covariates, and too few clusters."""
    for variable in study.covariates:
        variable.check_not_id(study.rows.sample, study.rows.n)
    check_clusters(study)


def check_clusters(study: Study) -> None:
    """Refuse too few clusters."""
    if study.clusters is not None and study.clusters < LEAST_CLUSTERS:
        raise PolicyError(
            f"cluster={study.coding.reader.cluster!r} has {study.clusters} clusters, and honest "
            f"standard errors need at least {LEAST_CLUSTERS}. If they are strata, make it a "
            "control."
        )


def study_notes(study: Study) -> list[str]:
    """Sentences on the design and on the rows left out."""
    reader, tally, notes = study.coding.reader, study.coding.tally, []
    if "weight" in reader.numbers:
        notes.append(f"Weighted by {reader.numbers['weight'].name.rstrip('=')}.")
    if study.clusters is not None:
        notes.append(f"{study.clusters:,} clusters, by {str(reader.cluster).rstrip('=')}.")
    for reason, count in tally.left_out.items():
        columns = f" ({missing_by_column(tally)})" if reason == "with missing values" else ""
        notes.append(f"Left out {count:,} {'row' if count == 1 else 'rows'} {reason}{columns}.")
    return notes
