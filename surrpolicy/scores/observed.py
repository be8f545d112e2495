"""Problems whose payoffs are observed, so that nothing has to be estimated first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Step, Sums
from surrpolicy.core.streams import stream
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.folds import Folds
from surrpolicy.report.vocabulary import Vocabulary
from surrpolicy.scores.problem import FitOptions
from surrpolicy.scores.scores import Scores, as_columns

# Keyed by (action, outcome). None stands for the rows' column ``payoff_key(action, outcome)``.
PayoffTable = Mapping[tuple[int, int], float | None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Observed:
    """A problem given by the step that makes the payoffs."""

    response: str
    vocabulary: Vocabulary
    labels: tuple[Any, ...]
    payoffs: Step
    notes: tuple[str, ...] = ()
    origin: float | None = 0.0

    def score(self, study: Study, options: FitOptions) -> Scores:
        """The payoffs, with folds if the paper's fold-wise fits need them."""
        if not options.published and (options.folds is not None or options.repeats > 1):
            raise PolicyError("This model cross-fits nothing, so folds= and repeats= do not apply.")
        rows = options.threaded(study.rows).derive(self.payoffs)
        if options.published:
            folds = Folds.draw(options.fold_count, stream(options.seed, "folds"))
            rows = rows.derive(partial(_fold, folds))
        return Scores(
            study=study, rows=rows, labels=self.labels, notes=self.notes, origin=self.origin
        )


def correct_predictions(block: Block) -> Block:
    """Maximum score: a right prediction pays 1."""
    chosen = 1.0 * block["treated"]
    return as_columns(1 - chosen, chosen)


def avoided_costs(count: int, block: Block) -> Block:
    """Any cost-sensitive problem: a payoff is minus a cost."""
    return as_columns(*(-block[f"cost{action}"] for action in range(count)))


def payoff_key(action: int, outcome: int) -> str:
    """A payoff's name in a block."""
    return f"payoff{action}{outcome}"


def utilities(table: PayoffTable, block: Block) -> Block:
    """Elliott and Lieli: each action's payoff at the row's outcome, and the implied cut-off."""
    payoff, happened = _payoff_columns(table, block), block["treated"]
    hit, miss = payoff[1, 1] - payoff[0, 1], payoff[0, 0] - payoff[1, 0]
    return {
        **as_columns(*(np.where(happened, payoff[a, 1], payoff[a, 0]) for a in (0, 1))),
        "cutoff": miss / (hit + miss),
    }


def cutoff_note(table: PayoffTable, rows: Rows) -> str:
    """Describe the cut-off, after refusing payoffs under which the right action pays no more."""
    *wrong, cutoffs = rows.sum(partial(_check_utilities, table))
    for outcome, count in enumerate(wrong):
        if count:
            raise PolicyError(
                f"When the outcome is {outcome}, action {outcome} must pay more than action "
                f"{1 - outcome}, but payoff[{outcome}, {outcome}] is not above "
                f"payoff[{1 - outcome}, {outcome}] in {count:,} of {rows.n:,} rows. The keys are "
                "(action, outcome)."
            )
    low, high = f"{min(cutoffs):.3g}", f"{max(cutoffs):.3g}"
    span = f"= {low}" if low == high else f"(from {low} to {high})"
    return f"Action 1 pays where the chance of outcome 1 exceeds the cut-off c(x) {span}."


def _payoff_columns(table: PayoffTable, block: Block) -> dict[tuple[int, int], Array]:
    n = len(block["position"])
    return {
        key: block[payoff_key(*key)] if x is None else np.full(n, x) for key, x in table.items()
    }


def _check_utilities(table: PayoffTable, block: Block) -> Sums:
    payoff = _payoff_columns(table, block)
    wrong = [np.count_nonzero(payoff[y, y] <= payoff[1 - y, y]) for y in (0, 1)]
    cutoff = np.zeros(1) if any(wrong) else utilities(table, block)["cutoff"]
    return *wrong, [cutoff.min(), cutoff.max()]


def _fold(folds: Folds, block: Block) -> Block:
    return {"fold": folds.fold(block)}
