"""Several fits in one table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from surrpolicy.data.arm_benchmarks import BEST_ARM
from surrpolicy.errors import PolicyError, check_choice
from surrpolicy.report import numbers
from surrpolicy.report.layout import INDENT
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import NET, sentence_case
from surrpolicy.results.evaluated import RuleResults
from surrpolicy.results.value import SIDES, precision

Name = tuple[str, str]
_METHODS = {"calibrated": "calibrated", "paper": "published"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Table):
    """The table that `compare` returns."""

    _frame: pd.DataFrame
    _content: Layout

    @property
    def frame(self) -> pd.DataFrame:
        """The numbers behind the table."""
        return self._frame.copy()

    def _layout(self) -> Layout:
        return self._content


def compare(
    results: Sequence[RuleResults],
    names: Sequence[str | tuple[str, str]] | None = None,
    *,
    table: str = "summary",
    alpha: float = 0.05,
) -> Comparison:
    """Set fits side by side.

    Parameters
    ----------
    results : list of results
    names : list, optional
        A name for each fit, or a ``(group, name)`` pair to put the fits in groups.
    table : {"summary", "values", "tests"}, default "summary"
        The headline figures, or the layout of the paper's Table 4 or Table 5.
    alpha : float, default 0.05
        One minus the confidence level.

    Examples
    --------
    >>> from surrpolicy import compare, datasets, policy
    >>> df = datasets.job_training()
    >>> fits = [policy("y ~ a | edu + earn", df, k=k).fit() for k in ("linear", 3)]
    >>> list(compare(fits, names=["Linear", "Quadratic"]).frame.columns)
    ['Linear', 'Quadratic']
    """
    check_choice("table", table, _BUILDERS)
    if (
        not isinstance(results, Sequence)
        or not results
        or not all(isinstance(r, RuleResults) for r in results)
    ):
        raise PolicyError("compare takes a list of results, each from a model's fit().")
    names = [f"({i + 1})" for i in range(len(results))] if names is None else names
    pairs = [(str(n[0]), str(n[-1])) if isinstance(n, tuple) else ("", str(n)) for n in names]
    if isinstance(names, str) or not len(pairs) == len(set(pairs)) == len(results):
        raise PolicyError(f"names must list {len(results)} different names, one for each fit.")
    words = {(r._record.vocabulary.everyone, r._record.vocabulary.nobody) for r in results}
    if len(words) > 1:
        raise PolicyError(
            "compare needs fits of one kind of problem, since it shares their labels."
        )
    arms = {tuple(map(str, r._record.labels)) if r._several else () for r in results}
    if len(arms) > 1:
        raise PolicyError(
            "compare needs fits over the same arms, since it shares their labels. Compare the "
            "others in a second table."
        )
    return Comparison(*_BUILDERS[table](dict(zip(pairs, results, strict=True)), alpha))


def _keys(fits: Mapping[Name, Any]) -> list[Any]:
    return list(fits) if any(group for group, _ in fits) else [name for _, name in fits]


def _constant(result: RuleResults) -> str:
    return BEST_ARM if result._several else "everyone"


def _gain_note(fits: Mapping[Name, RuleResults]) -> str:
    gains = sorted({result._record.vocabulary.gain for result in fits.values()}, key=len)
    if len({gain.removesuffix(NET) for gain in gains}) == 1:
        return f"A gain is the {gains[-1]}."
    return "Each gain is in the units of its own fit's outcome."


def _budget_note(fits: Mapping[Name, RuleResults]) -> list[str]:
    budgeted = any(result._record.budgeted for result in fits.values())
    return ["With a budget, random means spending the same at random."] if budgeted else []


def _summary(fits: Mapping[Name, RuleResults], alpha: float) -> tuple[pd.DataFrame, Layout]:
    figures, cells, budget_note = [], [], _budget_note(fits)
    limits = [result._record.limits for result in fits.values()]
    money = any(limit is not None and limit.costs is not None for limit in limits)
    for result in fits.values():
        gains = result._headline(alpha)
        headline = dict(zip(("nobody", _constant(result).replace(" ", "_")), gains, strict=False))
        if result._record.budgeted:
            headline["random"] = gains[-1]
        write = precision([value for value, _ in headline.values()])
        known = {"share_treated": result.share_treated, "nobs": result.nobs}
        shares = {result._record.vocabulary.act: result.share_treated}
        if result._several:
            shares = result.shares.to_dict()
            known |= {f"share_of_{arm}": share for arm, share in shares.items()}
        column = [(f'Share assigned "{arm}"', numbers.percent(x)) for arm, x in shares.items()]
        if money:
            known["spent"] = getattr(result, "spent", math.nan)
            column.append(("Spending a head", numbers.number(known["spent"])))
        labels = ["Held out", f"{numbers.level(alpha)} interval", "p-value"]
        labels = [INDENT + label for label in labels]
        for word, (value, test) in headline.items():
            known |= value.frame.assign(pvalue=test.pvalue).iloc[0].add_suffix(f"_{word}").to_dict()
            # These two are named after what each fit chose, which the others need not share.
            name = word.replace("_", " ") if word in ("random", "best_arm") else test.benchmark
            title = f'Gain over "{name}"'
            texts = [write(value.estimate), write(value.held_out), write.interval(*value)]
            column += zip([title, *labels], [*texts, numbers.pvalue(test.pvalue)], strict=True)
        if budget_note and "random" not in headline:
            column += [(label, "") for label in ('Gain over "random"', *labels)]
        figures.append(pd.Series(known))
        cells.append([*column, ("Rows", f"{result.nobs:,}")])
    rows = [[line[0][0], *(text for _, text in line)] for line in zip(*cells, strict=True)]
    groups = ["", *(group for group, _ in fits)]
    panel = Panel(
        header=["", *(name for _, name in fits)], rows=rows, groups=groups if any(groups) else ()
    )
    notes = [_gain_note(fits), "A small p-value says that the rule beats the benchmark."]
    return pd.concat(figures, axis=1, keys=_keys(fits)), Layout(
        title="Fits compared", panels=[panel], notes=[" ".join(notes + budget_note)]
    )


def _values(fits: Mapping[Name, RuleResults], alpha: float) -> tuple[pd.DataFrame, Layout]:
    tables, rows, previous = [result.value_table(alpha) for result in fits.values()], [], ""
    for (group, name), table in zip(fits, tables, strict=True):
        rows += [[group, *[""] * (1 + len(table.intervals))]] * (group != previous)
        rows += [
            [INDENT * bool(group) + label, *row]
            for label, row in zip((name, ""), table.rows(), strict=True)
        ]
        previous = group
    words = next(iter(fits.values()))._record.vocabulary
    header = ["", "", "Learned rule", *tables[0].header()[2:-1], "Random"]
    covers = {note for table in tables for note in table.intervals[0].notes()}
    notes = [_gain_note(fits), *sorted(covers, key=len)[:1], *_budget_note(fits)]
    layout = Layout(
        title=f'Gains over "{words.nobody}"',
        panels=[Panel(header=header, rows=rows, labels=2)],
        notes=[" ".join(notes)],
    )
    return pd.concat([table.frame for table in tables], keys=_keys(fits)), layout


def _tests(fits: Mapping[Name, RuleResults], alpha: float) -> tuple[pd.DataFrame, Layout]:
    tests = {name: fit.test_against([_constant(fit), "random"]) for name, fit in fits.items()}
    groups, names = (list(dict.fromkeys(part)) for part in zip(*fits, strict=True))
    rows = []
    for group in groups:
        rows += [[group, *[""] * 2 * len(names)]] * bool(group)
        for index, side in enumerate(SIDES):
            row = [INDENT * bool(group) + sentence_case(side.removesuffix("-sided") + "-sided")]
            for pair in (tests.get((group, name)) for name in names):
                row += [numbers.pvalue(t.own_pvalues[index]) for t in pair] if pair else ["", ""]
            rows.append(row)
    first = next(iter(fits.values()))
    everyone = sentence_case(BEST_ARM if first._several else first._record.vocabulary.everyone)
    panel = Panel(
        header=["", *[everyone, "Random"] * len(names)],
        groups=["", *(name for name in names for _ in range(2))],
        rows=rows,
    )
    methods = " or ".join(sorted({_METHODS[result.method] for result in fits.values()}))
    notes = [f"By the {methods} test. A small right-sided p-value favours the learned rule."]
    layout = Layout(
        title="P-values against benchmarks", panels=[panel], notes=notes + _budget_note(fits)
    )
    return pd.concat([pair.frame for pair in tests.values()], keys=_keys(fits)), layout


_BUILDERS = {"summary": _summary, "values": _values, "tests": _tests}
