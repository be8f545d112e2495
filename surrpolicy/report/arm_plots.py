"""Plots of several arms, each by its own label."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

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
from surrpolicy.report.plots import band_panels

# Lines and marks tell the arms apart without their colours.
_LINES = "-", "--", "-.", ":"
_MARKS = "o", "s", "^", "D", "v", "P", "X"


def plot_band(
    pairs: pd.DataFrame,
    covariates: Sequence[Hashable],
    *,
    held: Mapping[Hashable, Any],
    labelled: bool,
    quantity: str,
    level: str,
    ax: Any,
) -> Any:
    """Each arm's band along the first covariate, with a panel for each value of the others."""
    along, *others = covariates
    groups, count = band_panels(pairs, covariates), pairs["arm"].nunique()
    axes = panels(ax, len(groups))
    for axis, (values, group) in zip(axes, groups, strict=True):
        keys = []
        for arm, (label, own) in enumerate(group.groupby("arm", sort=False), start=1):
            apart = labelled or len(own) == 1
            own = own if apart else own.sort_values(along)
            x, colour = positions(axis.xaxis, own[along].tolist(), labelled=apart), _colour(arm)
            style = {"linestyle": _LINES[(arm - 1) % len(_LINES)]}
            if apart:
                x = x + 0.6 * (arm / (count + 1) - 0.5)
                style = {"linestyle": "none", "marker": _MARKS[arm % len(_MARKS)]}
                axis.vlines(x, own["lower"], own["upper"], color=colour)
            else:
                axis.fill_between(x, own["lower"], own["upper"], color=colour, alpha=0.15, lw=0)
            keys += axis.plot(x, own["estimate"], color=colour, label=_key(label), **style)
        axis.axhline(0, color=palette(axis).ink, linewidth=0.7)
        title = settings(dict(zip(others, values, strict=True)))
        axis.set_title(literal(title, 36), fontsize="medium")
        axis.set(xlabel=literal(along))
    for axis in leftmost(axes):
        axis.set_ylabel(literal(f"{quantity} ({level} uniform bands)", 36))
    legend(axes[0], keys, own=ax is None, held=held)
    return returned(axes)


def plot_map(
    frame: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    labels: Sequence[Any],
    *,
    held: Mapping[Hashable, Any],
    labelled: Collection[Hashable],
    ax: Any,
) -> Any:
    """The rule's arm over a grid, in full colour where every other arm is ruled out."""
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Patch

    (axis,) = panels(ax, 1, height=3.9)
    ink = palette(axis).ink
    xs = positions(axis.xaxis, frame[x].drop_duplicates().tolist(), labelled=x in labelled)
    ys = positions(axis.yaxis, frame[y].drop_duplicates().tolist(), labelled=y in labelled)
    shape = len(ys), len(xs)
    arms = frame["decision"].map(list(labels).index).to_numpy(int).reshape(shape)
    fills = to_rgba_array([_colour(arm) for arm in range(len(labels))])[arms]
    fills[..., 3] = np.where(frame["verdict"].map(len).to_numpy().reshape(shape) == 1, 0.85, 0.25)
    axis.pcolormesh(xs, ys, fills, shading="nearest", rasterized=True)
    sparse = tuple(slice(size // 24, None, -(-size // 12)) for size in shape)
    keys = []
    for arm, label in enumerate(labels):
        marks = (mesh[sparse][arms[sparse] == arm] for mesh in np.meshgrid(xs, ys))
        style = {"marker": _MARKS[arm % len(_MARKS)], "edgecolors": ink, "linewidths": 0.5}
        keys.append(axis.scatter(*marks, s=22, color=_colour(arm), label=_key(label), **style))
    for alpha, meaning in ((0.85, "all others ruled out"), (0.25, "others remain")):
        keys.append(Patch(facecolor="grey", alpha=alpha, label=meaning))
    axis.set(xlabel=literal(x), ylabel=literal(y))
    legend(axis, keys, own=ax is None, columns=3, held=held)
    return axis


def _colour(arm: int) -> Any:
    from matplotlib import colormaps

    return colormaps["tab20"](2 * arm % 20 + arm // 10)


def _key(label: Any) -> str:
    """A legend's entry, in quotes so that the label keeps its own case."""
    return literal(f'"{label}"')
