"""Axes, ticks and legends that every plot shares."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.errors import PolicyError
from surrpolicy.report.latex import escape_latex
from surrpolicy.report.numbers import number
from surrpolicy.report.vocabulary import sentence_case

INK, SHADE, ACCENT = "#1a1a1a", "#c9dcec", "#2b6ca3"
_LEVEL_CHARACTERS = 30


@dataclass(frozen=True)
class Palette:
    """Colours for lines, for bands, for lines on bands, and for the three verdicts of a map."""

    ink: str
    shade: str
    accent: str
    verdicts: tuple[str, str, str]


_ON_LIGHT = Palette(INK, SHADE, ACCENT, ("#4a86b8", "#f0b478", "#f4f4f4"))
_ON_DARK = Palette("#f2f2f2", "#2c4a66", "#8fc1ec", ("#3f7fb5", "#7a4a12", "#1c1c1c"))


def palette(axis: Any) -> Palette:
    """The colours that can be read where the axes' own labels can."""
    from matplotlib.colors import to_rgb

    return _ON_DARK if np.mean(to_rgb(axis.xaxis.label.get_color())) > 0.5 else _ON_LIGHT


def literal(text: object, width: int = 44) -> str:
    """Wrapped text that neither matplotlib nor LaTeX will read as markup."""
    from matplotlib import rcParams

    lines = textwrap.wrap(str(text), width, break_long_words=False)
    if rcParams["text.usetex"]:
        return "\n".join(map(escape_latex, lines))
    return "\n".join(lines).replace("$", r"\$")


def panels(ax: Any, count: int, *, share: bool = True, height: float = 3.2) -> list[Any]:
    """The user's axes, or a new figure's."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise PolicyError(
                f"This plot needs {count} axes, one for each panel, but ax= holds {len(axes)}."
            )
        return axes
    import matplotlib.pyplot as plt

    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    size = (6.4 if count == 1 else (3.3 if share else 4.8) * columns, height * rows + 0.6)
    _, grid = plt.subplots(
        rows, columns, figsize=size, sharey=share, squeeze=False, layout="constrained"
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axis in grid.flat[:count]:
        axis.spines[["top", "right"]].set_visible(False)
    return list(grid.flat[:count])


def positions(side: Any, values: Sequence[Any], *, labelled: bool) -> Any:
    """Numbers as they are, or labels at 0, 1, 2 with their names as ticks."""
    from matplotlib.ticker import MaxNLocator

    if not labelled:
        whole = (np.asarray(values) % 1 == 0).all()
        long = np.abs(values).max() >= 1e4
        side.set_major_locator(MaxNLocator(4 if long else 6, integer=whole, steps=[1, 2, 5, 10]))
        return np.asarray(values, dtype=float)
    places, names = pd.factorize(pd.Series([number(value) for value in values]))
    crowded = side.axis_name == "x" and len(names) * max(map(len, names)) > _LEVEL_CHARACTERS
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    side.set_ticks(np.arange(len(names)), [literal(name, 18) for name in names], **slant)
    return places


def leftmost(axes: Sequence[Any]) -> list[Any]:
    """The axes that start a row of panels."""
    left = [axis.get_position().x0 for axis in axes]
    return [axis for axis, x in zip(axes, left, strict=True) if x <= min(left) + 1e-6]


def legend(
    axis: Any,
    handles: Sequence[Any],
    *,
    own: bool,
    columns: int = 4,
    held: Mapping[Hashable, Any] | None = None,
) -> None:
    """A legend below our own figure, or inside the user's axes. It names the covariates held."""
    labels = [sentence_case(handle.get_label()) for handle in handles]
    title = literal(f"At {settings(held)}", 80 if own else 40) if held else None
    style = {"title": title, "fontsize": "small", "title_fontsize": "small"}
    if own:
        below = {"loc": "outside lower center", "ncols": columns, "frameon": False}
        axis.figure.legend(handles, labels, **below, **style)
    else:
        axis.legend(handles, labels, **style)


def settings(values: Mapping[Hashable, Any]) -> str:
    """Covariates and their values, as in ``edu = 12, earn = 0``."""
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


def returned(axes: Sequence[Any]) -> Any:
    """One axes alone, or an array of several, as ``plt.subplots`` gives them."""
    return axes[0] if len(axes) == 1 else np.array(axes)
