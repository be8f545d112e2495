"""The plot of gradient descent's path."""

from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.report.axes import palette, panels

_LABELS = {
    "loss": "Weighted logistic loss",
    "norm": "Norm of the coefficients",
    "cosine": "Cosine with the max-margin rule",
}


def plot_path(frame: pd.DataFrame, ax: Any) -> Any:
    """The loss, the norm and the cosine against the step."""
    axes = panels(ax, len(_LABELS), share=False)
    ink = palette(axes[0]).ink
    for axis, (name, label) in zip(axes, _LABELS.items(), strict=True):
        axis.plot(frame.index, frame[name], color=ink)
        axis.set(xscale="log", xlabel="Step", ylabel=label)
    if frame["cosine"].isna().all():
        axes[-1].set(xlim=axes[0].get_xlim(), yticks=[])
        axes[-1].text(0.5, 0.5, "Not separable", ha="center", transform=axes[-1].transAxes)
    else:
        axes[-1].axhline(1, color=ink, linewidth=0.7, linestyle=":")
    return np.array(axes)
