"""The package's error and its warnings."""

import difflib
import inspect
import warnings
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class PolicyError(ValueError):
    """Input that cannot give a sound answer. The message names the cause and the way out.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> policy("y ~ a | educ", datasets.job_training())
    Traceback (most recent call last):
    surrpolicy.errors.PolicyError: The data has no column 'educ'. Did you mean 'edu'?
    """


class OverlapWarning(UserWarning):
    """Some estimated propensities were close to 0 or 1 and were clipped, or a row lacks overlap."""


class SeparationWarning(UserWarning):
    """One action wins on every row of some region, so standard errors do not exist there."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it met its tolerance."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("surrpolicy."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values, as they would be typed."""
    shown = [f"{v:.10g}" if isinstance(v, float) else repr(v) for v in values]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def suggestion(word: object, known: Iterable[object]) -> str:
    """A sentence offering the nearest spellings, or else the choices."""
    names = {str(name).strip().casefold(): name for name in known}
    close = difflib.get_close_matches(str(word).casefold(), names, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(names[name]) for name in close)}?"
    return f"It has {listing(names.values(), most=12)}." if names else "It has none."


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not isinstance(value, str) or value not in choices:
        raise PolicyError(f"{option}={value!r} is unknown. Choose from {listing(choices, 12)}.")


def check_count(option: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number in a closed range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"from {least} to {most:,}" if most < 2**64 else f"from {least} up"
        raise PolicyError(f"{option}={value!r} must be a whole number {span}.")


def check_share(option: str, value: object) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise PolicyError(f"{option}={value!r} must be a number between 0 and 1, such as 0.05.")


def check_alpha(alpha: object) -> None:
    """Refuse a significance level that is out of reach, or is really a confidence level."""
    if not isinstance(alpha, Real) or not 1e-4 <= float(alpha) <= 0.5:
        raise PolicyError(f"alpha={alpha!r} must be from 0.0001 to 0.5. For 95%, use alpha=0.05.")
