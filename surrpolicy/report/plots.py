"""Plots that read in greyscale and leave matplotlib's settings alone."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.errors import PolicyError
from surrpolicy.report.numbers import number
from surrpolicy.report.vocabulary import sentence_case

_MOST_PANELS = 24
_MOST_BALANCE_ROWS = 20
_INK, _SHADE, _ACCENT = "#1a1a1a", "#c9dcec", "#2b6ca3"


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def panels(ax: Any, count: int, *, share: bool = True) -> list[Any]:
    """The user's axes, or a new figure's."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise PolicyError(f"This plot has {count} panel(s), so ax= must hold {count} axes.")
        return axes
    import matplotlib.pyplot as plt

    columns = min(count, 3)
    rows = -(-count // columns)
    size = (6.4 if count == 1 else (3.3 if share else 4.8) * columns, 3.2 * rows + 0.6)
    _, grid = plt.subplots(
        rows, columns, figsize=size, sharey=share, squeeze=False, layout="constrained"
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axis in grid.flat[:count]:
        axis.spines[["top", "right"]].set_visible(False)
    return list(grid.flat[:count])


def plot_band(
    frame: pd.DataFrame,
    covariates: Sequence[Hashable],
    *,
    labelled: bool,
    quantity: str,
    level: str,
    threshold: float,
    ax: Any,
) -> Any:
    """The band along the first covariate, with a panel for each value of the others."""
    along, *others = covariates
    groups = list(frame.groupby(others, sort=False, observed=True)) if others else [((), frame)]
    if len(groups) > _MOST_PANELS:
        raise PolicyError(
            f"The plot would have {len(groups):,} panels. Give at= a dict with a few values for "
            f"each covariate after {along!r}, or use decision_map()."
        )
    axes = panels(ax, len(groups))
    limits = frame[["estimate", "lower", "upper"]].to_numpy()
    limits = np.append(limits[np.isfinite(limits)], threshold)
    margin = 0.08 * (np.ptp(limits) or 1)
    for axis, (values, group) in zip(axes, groups, strict=True):
        span = limits.min() - margin, limits.max() + margin
        _draw_band(axis, group, along, labelled or len(group) == 1, span, level)
        axis.axhline(threshold, color=_INK, linewidth=0.7)
        title = ", ".join(f"{name} = {number(x)}" for name, x in zip(others, values, strict=True))
        axis.set_title(literal(title), fontsize="medium")
        axis.set(xlabel=literal(along), ylim=span)
    axes[0].set_ylabel(literal(quantity))
    _legend(axes, own=ax is None)
    return _returned(axes)


def plot_map(
    frame: pd.DataFrame, x: Hashable, y: Hashable, verdicts: Sequence[str], ax: Any
) -> Any:
    """Verdicts over a grid of two covariates, with the rule's boundary."""
    from matplotlib.colors import ListedColormap
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    (axis,) = panels(ax, 1)
    xs, ys = (_positions(side, frame[n].unique()) for side, n in ((axis.xaxis, x), (axis.yaxis, y)))
    shape, colours = (len(ys), len(xs)), ["#3f7fb5", "#f6c99a", "#ffffff"]
    codes = frame["verdict"].map({verdict: i for i, verdict in enumerate(verdicts)}).to_numpy(float)
    axis.pcolormesh(
        xs,
        ys,
        codes.reshape(shape),
        cmap=ListedColormap(colours),
        vmin=0,
        vmax=2,
        shading="nearest",
    )
    keys: list[Any] = [
        Patch(facecolor=colour, edgecolor=_INK, linewidth=0.5, label=literal(verdict))
        for colour, verdict in zip(colours, verdicts, strict=True)
    ]
    g = frame["estimate"].to_numpy().reshape(shape)
    if min(shape) > 1 and g.min() < 0 < g.max():
        axis.contour(xs, ys, g, levels=[0], colors=_INK, linewidths=1.5)
        keys.append(Line2D([], [], color=_INK, label="rule's boundary"))
    mesh_x, mesh_y = np.meshgrid(xs, ys)
    dots = (slice(None, None, -(-shape[0] // 15)), slice(None, None, -(-shape[1] // 20)))
    acting = (g >= 0)[dots]
    label = literal(f"rule says {verdicts[0]}")
    keys.append(
        axis.scatter(
            mesh_x[dots][acting],
            mesh_y[dots][acting],
            s=14,
            marker="+",
            linewidths=0.7,
            color=_INK,
            label=label,
        )
    )
    axis.set(xlabel=literal(x), ylabel=literal(y))
    axis.legend(
        handles=keys, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small"
    )
    return axis


def plot_gain_curve(frame: pd.DataFrame, *, xlabel: str, ylabel: str, level: str, ax: Any) -> Any:
    """The gain against the share acted on, beside the straight line of acting at random."""
    (axis,) = panels(ax, 1)
    share = frame["share"]
    axis.fill_between(
        share, frame["lower"], frame["upper"], color=_SHADE, label=f"{level} uniform band"
    )
    axis.plot(share, frame["gain"], color=_INK, label="highest estimated gains first")
    axis.plot(share, frame["random"], color=_ACCENT, linestyle="--", label="at random")
    axis.axhline(0, color=_INK, linewidth=0.7)
    axis.set(xlabel=literal(xlabel), ylabel=literal(ylabel), xlim=(0, 1))
    _legend([axis], own=ax is None)
    return axis


def plot_diagnostics(histogram: pd.DataFrame, balance: pd.DataFrame, ax: Any) -> Any:
    """Propensities by arm, and standardised differences before and after weighting."""
    left, right = axes = panels(ax, 2, share=False)
    edges = [*histogram["from"], histogram["to"].iloc[-1]]
    left.stairs(histogram["control"], edges, fill=True, color=_SHADE, label="control")
    left.stairs(histogram["treated"], edges, color=_INK, linewidth=1.4, label="treated")
    left.set(xlabel="Propensity", ylabel="Share of the arm", xlim=(0, 1))
    left.legend(frameon=False, fontsize="small")
    worst = balance.iloc[np.argsort(balance["before"].abs().to_numpy())[-_MOST_BALANCE_ROWS:]]
    places = np.arange(len(worst))
    right.axvspan(-0.1, 0.1, color=_SHADE, label="within 0.1")
    right.plot(
        worst["before"], places, "o", color=_INK, markerfacecolor="none", label="before weighting"
    )
    right.plot(worst["after"], places, "s", color=_INK, markersize=4, label="after weighting")
    right.set_yticks(places, [literal(name) for name in worst.index])
    right.set(xlabel="Standardised difference, treated less control", ylim=(-0.7, len(worst) - 0.3))
    right.legend(frameon=False, fontsize="small")
    return _returned(axes)


def _draw_band(
    axis: Any,
    group: pd.DataFrame,
    along: Hashable,
    apart: bool,
    span: tuple[float, float],
    level: str,
) -> None:
    if not apart:
        group = group.sort_values(along)
    x = _positions(
        axis.xaxis, group[along].to_numpy(dtype=object) if apart else group[along].to_numpy()
    )
    lower, upper = group["lower"].clip(lower=span[0]), group["upper"].clip(upper=span[1])
    band = f"{level} uniform band"
    if apart:
        axis.bar(x, upper - lower, bottom=lower, width=0.4, color=_SHADE, label=band)
    else:
        axis.fill_between(x, lower, upper, color=_SHADE, label=band)
    dashes = (
        {"linestyle": "none", "marker": "_", "markersize": 16} if apart else {"linestyle": "--"}
    )
    for name, label in (("pointwise_lower", f"{level} pointwise"), ("pointwise_upper", None)):
        axis.plot(x, group[name], color=_ACCENT, linewidth=1, label=label, **dashes)
    axis.plot(x, group["estimate"], "o" if apart else "-", color=_INK, label="estimate")


def _positions(side: Any, values: Any) -> Any:
    """Numbers as they are, and labels at 0, 1, 2 with their names as ticks."""
    if pd.api.types.is_numeric_dtype(values):
        if (np.asarray(values) % 1 == 0).all():
            from matplotlib.ticker import MaxNLocator

            side.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        return np.asarray(values, dtype=float)
    side.set_ticks(np.arange(len(values)), [literal(number(value)) for value in values])
    return np.arange(len(values))


def _legend(axes: Sequence[Any], *, own: bool) -> None:
    handles, labels = axes[0].get_legend_handles_labels()
    labels = [sentence_case(label) for label in labels]
    if own:
        axes[0].figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    else:
        axes[0].legend(handles, labels, frameon=False, fontsize="small")


def _returned(axes: Sequence[Any]) -> Any:
    return axes[0] if len(axes) == 1 else np.array(axes)
