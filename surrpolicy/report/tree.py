"""A decision tree as indented text and as a diagram."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from surrpolicy.report.axes import ACCENT, INK, SHADE, literal, panels
from surrpolicy.report.layout import one_line

_STEP = "    "
_CHARACTERS = 26
_POINTS = 9
# In inches, for text of that size.
_PER_CHARACTER, _PER_LINE, _MARGIN = 0.078, 0.16, 0.4
_FILLS = ("#eeeeee", SHADE, "#f3d9b1", "#cfe6c8", "#e3d0ea", "#f2c9c9")


@dataclass(frozen=True, kw_only=True)
class Branch:
    """Those who meet a condition, with further branches or else an action and its label."""

    condition: str
    branches: tuple["Branch", ...] = ()
    action: int = 0
    label: Any = None

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Branch"]]:
        """This branch and those below it, from the top down, each with its depth."""
        yield depth, self
        for branch in self.branches:
            yield from branch.walk(depth + 1)


def as_text(tree: Branch) -> str:
    """A line for each condition."""
    if not tree.branches:
        return f"Always choose {tree.label!r}."
    lines = []
    for depth, branch in list(tree.walk())[1:]:
        action = "" if branch.branches else f" choose {branch.label!r}"
        lines.append(f"{_STEP * (depth - 1)}If {one_line(branch.condition)}:{action}")
    return "\n".join(lines)


def plot(tree: Branch, details: Sequence[str] = (), ax: Any = None) -> Any:
    """Conditions from left to right, ending in a box for each leaf with any ``details``."""
    nodes = list(tree.walk())
    ends = [branch for _, branch in nodes if not branch.branches]
    boxes = [literal(f"Choose {end.label}", _CHARACTERS) for end in ends]
    if details:
        boxes = [f"{box}\n{detail}" for box, detail in zip(boxes, details, strict=True)]
    columns: list[list[str]] = [[] for _ in range(1 + max(depth for depth, _ in nodes))]
    for depth, branch in nodes:
        columns[depth].append(_words(branch))
    columns.append(boxes)
    starts = [0.0]
    for texts in columns:
        longest = max(len(line) for text in texts for line in text.splitlines())
        starts.append(starts[-1] + _PER_CHARACTER * longest + _MARGIN)
    lines = max(text.count("\n") + 1 for texts in columns for text in texts)
    (axis,) = panels(ax, 1)
    if ax is None:
        axis.figure.set_size_inches(starts[-1], len(ends) * (_PER_LINE * lines + _MARGIN * 0.8))
    rows = iter(range(len(ends)))

    def write(x: float, y: float, text: str, fill: str, edge: str) -> None:
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": edge}
        axis.text(x, y, text, va="center", fontsize=_POINTS, color=INK, bbox=box)

    def draw(branch: Branch, depth: int) -> float:
        heights = [draw(below, depth + 1) for below in branch.branches] or [next(rows)]
        y = sum(heights) / len(heights)
        end = starts[depth + 1] if branch.branches else starts[-2]
        fork = end - _MARGIN / 2
        for height in heights:
            xs, ys = [starts[depth], fork, fork, end], [y, y, height, height]
            axis.plot(xs, ys, color=ACCENT, linewidth=1)
        write(starts[depth], y, _words(branch), "white", ACCENT)
        if not branch.branches:
            fill = _FILLS[1 + (branch.action - 1) % (len(_FILLS) - 1) if branch.action else 0]
            write(end, y, boxes[int(y)], fill, "none")
        return y

    draw(tree, 0)
    axis.set(xlim=(-_MARGIN / 4, starts[-1] - _MARGIN / 4), ylim=(len(ends) - 0.5, -0.5))
    axis.set_axis_off()
    return axis


def _words(branch: Branch) -> str:
    return literal(branch.condition or "Everyone", _CHARACTERS)
