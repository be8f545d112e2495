"""The welfare problem with three or more arms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from surrpolicy.core.rows import Array, Block, take
from surrpolicy.data.by_arm import ByArm, Entry
from surrpolicy.data.separation import check_no_copy
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import OverlapWarning, PolicyError, warn
from surrpolicy.nuisance.learner import ASSIGNMENT, in_arms
from surrpolicy.nuisance.one_arm import against_rest
from surrpolicy.nuisance.strata import has_both_arms, whole
from surrpolicy.report import numbers, vocabulary
from surrpolicy.scores import stratified
from surrpolicy.scores.arm_chances import (
    ArmScorer,
    count_below,
    estimated_chances,
    least_chances,
    scaled,
)
from surrpolicy.scores.assignment import check_chance
from surrpolicy.scores.cost import check_arm_cost
from surrpolicy.scores.cross_fit import CrossFit
from surrpolicy.scores.doubly_robust import LEAST_IN_ARM, Welfare, cause_of_extremes
from surrpolicy.scores.overlap import lacks_overlap, most_precise
from surrpolicy.scores.problem import FitOptions


@dataclass(frozen=True, kw_only=True, eq=False)
class SeveralArms(Welfare):
    """``costs`` are those of the arms but the control, and ``known`` the chances of them all."""

    costs: ByArm
    known: ByArm | None

    @property
    def vocabulary(self) -> vocabulary.Vocabulary:
        """The words for treatments, with the control by name."""
        words = vocabulary.treatment(self.response, minimize=self.minimize, costly=self._costly)
        return vocabulary.several(words, self.labels)

    @property
    def cost_entries(self) -> Sequence[Entry]:
        """See `Welfare`."""
        return self.costs.entries

    def check_given_columns(self, study: Study) -> None:
        """Refuse a known chance or a cost that the assignment contradicts."""
        if self.known is not None:
            check_no_copy(study, randomised=True)
            for arm, label in enumerate(self.labels):
                rows = study.rows.derive(partial(_one_chance, self.known, arm), store=False)
                remedy = f"have {self.arms.column} = {label!r}. Give each arm's own chance"
                check_chance(rows, None, remedy)
        for key in dict.fromkeys(x for x in self.costs.entries if isinstance(x, str)):
            for arm in (1 + i for i, entry in enumerate(self.costs.entries) if entry == key):
                check_arm_cost(study, key, arm, self.known)

    @property
    def _costly(self) -> bool:
        return any(entry != 0 for entry in self.costs.entries)

    def _known(self, study: Study) -> bool:
        return self.known is not None

    def _scorer(
        self, study: Study, strata: Variable | None, options: FitOptions
    ) -> tuple[Study, CrossFit, ArmScorer, list[str]]:
        floors, notes = least_chances(study.rows), []
        if self.trim:
            study, floors = self._trimmed(study, strata, floors, options)
            notes.append(
                f"Trimmed to rows that overlap with every arm: the results describe only those "
                f"{study.rows.n:,} rows."
            )
        targets = ["outcome"] if self.known else ["outcome", ASSIGNMENT]
        fit = self._cross_fit(study, strata, targets, options)
        scorer = ArmScorer(
            outcome_range=study.coding.tally.ranges["outcome"],
            sign=-1.0 if self.minimize else 1.0,
            costs=self.costs,
            known=self.known,
            floors=floors,
        )
        if self.known is None:
            notes += [*self._overlap(study, fit, floors), *stratified.one_armed_levels(study)]
            scorer = scorer.balanced(fit.rows)
        return study, fit, scorer, notes

    def _trimmed(
        self, study: Study, strata: Variable | None, floors: Array, options: FitOptions
    ) -> tuple[Study, Array]:
        """The rows on which the arms are compared most precisely, and the floors for them."""
        block = whole(study.rows)
        if self.known is not None:
            chances = scaled(self.known(block))
        else:
            # Who is studied must not change with the seed.
            fit = self._cross_fit(study, strata, [ASSIGNMENT], replace(options, seed=0, repeats=1))
            chances = fit.rows.gather(estimated_chances)
        inside = (chances - (0 if self.known else floors)).min(axis=1) >= 0
        keep = most_precise((1 / chances).sum(axis=1), inside)
        if strata is not None and self.known is None and keep.any():
            keep[keep] = has_both_arms(take(block, keep), block[strata.key][keep])
        left = in_arms(block)[keep].sum(axis=0)
        if left.min() < LEAST_IN_ARM:
            raise PolicyError(
                f"The arms of {self.arms.column!r} lack overlap, and trimming leaves only "
                f"{left.min()} rows in {self.labels[left.argmin()]!r}. The covariates all but "
                "determine the arm. Compare fewer arms with treated=."
            )
        if keep.all():
            return study, floors
        # The refit on fewer rows must not bring back the extremes that were trimmed.
        return stratified.restricted(study, keep), chances[keep].min(axis=0)

    def _overlap(self, study: Study, fit: CrossFit, floors: Array) -> list[str]:
        """Refuse an arm that many rows have next to no chance of, and count the rows clipped."""
        least, n = least_chances(study.rows), study.rows.n
        outside, _ = fit.rows.sum(partial(count_below, least))
        if lacks_overlap(outside[arm := int(outside.argmax())], n):
            remedy = "Pass trim=True to keep the rows with overlap, or compare fewer arms"
            if self.trim:
                remedy = "Trimming did not help, so compare fewer arms"
            cause = cause_of_extremes(study, in_arms(study.rows.sample)[:, arm], outside[arm] / n)
            raise PolicyError(
                f"The arm {self.arms.column} = {self.labels[arm]!r} lacks overlap: "
                f"{numbers.percent(outside[arm] / n)} of the rows have an estimated chance of it "
                f"below {least[arm]:.3g}, so nobody like them is in it.{cause} {remedy} with "
                "treated=."
            )
        by_arm, clipped = fit.rows.sum(partial(count_below, floors))
        if not clipped:
            return []
        arms = ", ".join(str(label) for label, x in zip(self.labels, by_arm, strict=True) if x)
        note = f"Clipped the propensities of {clipped:,} rows with next to no chance of: {arms}."
        if not self.trim:
            warn(f"{note} See diagnostics().", OverlapWarning)
        return [note]

    def _describe_arms(self, study: Study) -> list[str]:
        sizes = zip(self.labels, study.arms.counts, strict=True)
        notes = [f"Rows by {self.arms.column}: {', '.join(f'{x} ({n:,})' for x, n in sizes)}."]
        if self._costly:
            costs = zip(self.labels[1:], self.costs.entries, strict=True)
            notes.append(f"Costs: {', '.join(f'{x} ({_written(study, c)})' for x, c in costs)}.")
        return notes


def _written(study: Study, cost: Entry) -> str:
    if isinstance(cost, str):
        return study.coding.reader.numbers[cost].name.rstrip("=")
    return numbers.number(cost)


def _one_chance(known: ByArm, arm: int, block: Block) -> Block:
    return {**against_rest(arm, block), "known_propensity": scaled(known(block))[:, arm]}
