"""The contour plot of a sensitivity analysis."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from surrpolicy.report.axes import legend, literal, palette, panels
from surrpolicy.report.numbers import number


def plot_contours(
    shares: NDArray[Any],
    bound: NDArray[Any],
    marks: Mapping[str, tuple[float, float]],
    *,
    title: str,
    ax: Any,
) -> Any:
    """A bound over the confounder's two shares, with its zero and some confounders marked."""
    from matplotlib.lines import Line2D
    from matplotlib.ticker import PercentFormatter

    (axis,) = panels(ax, 1, height=4.2)
    colours, keys = palette(axis), []
    if bound.min() < bound.max():
        style = {"colors": colours.accent, "linewidths": 0.8, "linestyles": "solid"}
        lines = axis.contour(shares, shares, bound, **style)
        axis.clabel(lines, fmt=lambda level: number(float(level)), fontsize="small")
    if bound.min() < 0 < bound.max():
        axis.contour(shares, shares, bound, levels=[0], colors=colours.ink, linewidths=1.8)
        keys.append(Line2D([], [], color=colours.ink, linewidth=1.8, label="no gain left"))
    for (label, point), marker in zip(marks.items(), "Do", strict=True):
        keys += axis.plot(*point, marker, color=colours.ink, label=literal(label), clip_on=False)
    for side in (axis.xaxis, axis.yaxis):
        side.set_major_formatter(PercentFormatter(1))
    axis.set(xlabel="Share explained in the treatment", ylabel="Share explained in the outcome")
    axis.set_title(literal(title, 70), fontsize="medium")
    legend(axis, keys, own=ax is None)
    return axis
