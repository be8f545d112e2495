"""Plots that read in greyscale and leave matplotlib's settings alone."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.errors import PolicyError
from surrpolicy.report.axes import (
    leftmost,
    legend,
    literal,
    palette,
    panels,
    positions,
    returned,
    settings,
)

_MOST_PANELS = 24


def plot_band(
    frame: pd.DataFrame,
    covariates: Sequence[Hashable],
    *,
    held: Mapping[Hashable, Any],
    labelled: bool,
    quantity: str,
    level: str,
    threshold: float,
    ax: Any,
) -> Any:
    """The band along the first covariate, with a panel for each value of the others."""
    along, *others = covariates
    groups = band_panels(frame, covariates)
    axes, span = panels(ax, len(groups)), _span(frame, threshold)
    for low, high in (axis.get_ylim() for axis in axes if not axis.get_autoscaley_on()):
        span = min(span[0], low), max(span[1], high)
    apart = labelled or all(len(group) == 1 for _, group in groups)
    for axis, (values, group) in zip(axes, groups, strict=True):
        colours = palette(axis)
        keys = _draw_band(axis, group, along, apart, span, level)
        axis.axhline(0, color=colours.ink, linewidth=0.7)
        if threshold:
            keys.append(
                axis.axhline(threshold, color=colours.ink, linestyle=":", label="shadow price")
            )
        title = settings(dict(zip(others, values, strict=True)))
        axis.set_title(literal(title, 36), fontsize="medium")
        axis.set(xlabel=literal(along), ylim=span)
    for axis in leftmost(axes):
        axis.set_ylabel(literal(quantity, 36))
    legend(axes[0], keys, own=ax is None, held=held)
    return returned(axes)


def band_panels(frame: pd.DataFrame, covariates: Sequence[Hashable]) -> list[Any]:
    """The values and rows of each panel."""
    along, *others = covariates
    groups = list(frame.groupby(others, sort=False, observed=True)) if others else [((), frame)]
    if len(groups) > _MOST_PANELS:
        raise PolicyError(
            f"The plot would have {len(groups):,} panels. Give at= a dict with a few values for "
            f"each covariate after {along!r}, or use decision_map()."
        )
    return groups


def plot_map(
    frame: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    *,
    held: Mapping[Hashable, Any],
    labelled: Collection[Hashable],
    verdicts: Sequence[str],
    ax: Any,
) -> Any:
    """Verdicts over a grid of two covariates, with a mark wherever the rule acts."""
    from matplotlib.colors import ListedColormap
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    (axis,) = panels(ax, 1, height=3.9)
    colours = palette(axis)
    xs = positions(axis.xaxis, frame[x].drop_duplicates().tolist(), labelled=x in labelled)
    ys = positions(axis.yaxis, frame[y].drop_duplicates().tolist(), labelled=y in labelled)
    shape, fills = (len(ys), len(xs)), ListedColormap(colours.verdicts)
    codes = frame["verdict"].map(list(verdicts).index).to_numpy(float).reshape(shape)
    axis.pcolormesh(xs, ys, codes, cmap=fills, vmin=0, vmax=2, shading="nearest", rasterized=True)
    keys: list[Any] = [
        Patch(
            facecolor=colour,
            edgecolor=colours.ink,
            linewidth=0.5,
            label=literal(f"band: {verdict}"),
        )
        for colour, verdict in zip(colours.verdicts, verdicts, strict=True)
    ]
    g = frame["estimate"].to_numpy().reshape(shape)
    sparse = (slice(None, None, -(-shape[0] // 20)), slice(None, None, -(-shape[1] // 20)))
    marks = (mesh[sparse][g[sparse] >= 0] for mesh in np.meshgrid(xs, ys))
    label = literal(f"rule: {verdicts[0]}")
    keys.append(
        axis.scatter(*marks, s=16, marker="+", linewidths=0.7, color=colours.ink, label=label)
    )
    if x not in labelled and y not in labelled and g.min() < 0 < g.max():
        axis.contour(xs, ys, g, levels=[0], colors=colours.ink, linewidths=1.5)
        keys.append(Line2D([], [], color=colours.ink, label="rule's boundary"))
    axis.set(xlabel=literal(x), ylabel=literal(y))
    legend(axis, keys, own=ax is None, columns=3, held=held)
    return axis


def plot_gain_curve(frame: pd.DataFrame, *, xlabel: str, ylabel: str, level: str, ax: Any) -> Any:
    """The gain against the share or the money used, beside that of using as much at random."""
    from matplotlib.ticker import PercentFormatter

    (axis,) = panels(ax, 1)
    colours = palette(axis)
    used, band = frame.iloc[:, 0], literal(f"{level} uniform band")
    keys = [
        *axis.plot(used, frame["gain"], color=colours.ink, label="highest estimated gains first"),
        axis.fill_between(used, frame["lower"], frame["upper"], color=colours.shade, label=band),
        *axis.plot(used, frame["random"], color=colours.accent, linestyle="--", label="at random"),
    ]
    axis.axhline(0, color=colours.ink, linewidth=0.7)
    if "share" in frame:
        axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.set(xlabel=literal(xlabel), ylabel=literal(ylabel, 36), xlim=(0, used.iloc[-1]))
    legend(axis, keys, own=ax is None)
    return axis


def plot_diagnostics(histogram: pd.DataFrame, balance: pd.DataFrame, ax: Any) -> Any:
    """Propensities by arm, and standardised differences before and after weighting."""
    shown = balance.iloc[::-1]
    left, right = axes = panels(ax, 2, share=False, height=max(3.2, 0.24 * len(shown)))
    colours = palette(left)
    edges = [*histogram["from"], histogram["to"].iloc[-1]]
    *treated, control = histogram.columns[2:]
    for arm in treated:
        style = {"color": colours.ink, "label": "Treated"}
        if len(treated) > 1:
            style = {"label": literal(f'"{arm}"')}
        left.stairs(histogram[arm], edges, linewidth=1.4, zorder=2, **style)
    label = "Control" if len(treated) == 1 else literal(f'"{control}"')
    left.stairs(histogram[control], edges, fill=True, color=colours.shade, label=label)
    left.set(xlabel="Propensity", ylabel="Share of the arm", xlim=(0, 1))
    places = np.arange(len(shown))
    right.plot(
        shown["before"], places, "o", color=colours.ink, markerfacecolor="none", label="Unweighted"
    )
    right.plot(shown["after"], places, "s", color=colours.ink, markersize=4, label="Weighted")
    right.axvspan(-0.1, 0.1, color=colours.shade, label="Within 0.1")
    right.set_yticks(places, [literal(name, 24) for name in shown.index])
    right.set(xlabel="Treated less control,\nin standard deviations", ylim=(-0.7, len(shown) - 0.3))
    low, high = right.get_xlim()
    right.set_xlim(min(low, -0.2), max(high, 0.2))
    above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "columnspacing": 1}
    for axis in axes:
        axis.legend(frameon=False, fontsize="small", handletextpad=0.3, **above)
    return returned(axes)


def _span(frame: pd.DataFrame, threshold: float) -> tuple[float, float]:
    # Where rows are separated g runs off to infinity, and would flatten everything else.
    banded = frame[frame["se"].notna()] if frame["se"].notna().any() else frame
    limits = banded[["estimate", "lower", "upper"]].to_numpy()
    limits = np.append(limits[np.isfinite(limits)], threshold)
    margin = 0.08 * (np.ptp(limits) or 1)
    return limits.min() - margin, limits.max() + margin


def _draw_band(
    axis: Any,
    group: pd.DataFrame,
    along: Hashable,
    apart: bool,
    span: tuple[float, float],
    level: str,
) -> list[Any]:
    colours = palette(axis)
    group = group if apart else group.sort_values(along)
    x = positions(axis.xaxis, group[along].tolist(), labelled=apart)
    # An open side must still look open if the user widens the axes.
    far = 20 * (span[1] - span[0])
    lower, upper = (
        group["lower"].clip(lower=span[0] - far),
        group["upper"].clip(upper=span[1] + far),
    )
    shading = {"color": colours.shade, "label": literal(f"{level} uniform band")}
    if apart:
        band = axis.bar(x, upper - lower, bottom=lower, width=0.4, **shading)
        axis.set_xlim(-0.6, x.max() + 0.6)
    else:
        band = axis.fill_between(x, lower, upper, **shading)
    dashes = {"linestyle": "none", "marker": "_", "markersize": 12} if apart else {"ls": "--"}
    limits = group[["pointwise_lower", "pointwise_upper"]].to_numpy()
    pointwise, _ = axis.plot(x, limits, color=colours.accent, linewidth=1, **dashes)
    pointwise.set_label(literal(f"{level} pointwise"))
    (estimate,) = axis.plot(
        x, group["estimate"], "o" if apart else "-", color=colours.ink, label="estimate"
    )
    if (absent := group["se"].isna().to_numpy()).any():
        edge = group["estimate"].to_numpy()[absent].clip(*span)
        style = {"color": colours.ink, "markersize": 4, "clip_on": False, "in_layout": False}
        for marker, off in (("^", edge == span[1]), ("v", edge == span[0])):
            axis.plot(x[absent][off], edge[off], marker, **style)
        where = {"transform": axis.transAxes, "ha": "center", "fontsize": "small"}
        axis.text(0.5, 0.03, "No band where the rows are separated", **where)
    return [estimate, band, pointwise]
