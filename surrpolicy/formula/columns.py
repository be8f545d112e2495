"""Any pandas column as numbers or as labels, and the checks that tell which was meant."""

import datetime
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from decimal import Decimal
from keyword import iskeyword
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError, listing, suggestion

# Floats with NaN for a missing value, or labels.
Values: TypeAlias = "Array | pd.Categorical"
# Those, or what only an expression or C() can use: dates, and whole numbers too long for floats.
Source: TypeAlias = Any

MOST_LEVELS = 1_000
EXACT = 2**53
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)
_DIGITS = r"[.,]?\d[\d.,\s'\u2019]*([eE][+-]?\d+)?"
_MONEY = (
    r"[$¢-¥\u09f3\u0e3f\u20a0-\u20c0]|(US|NZ|HK|[ACRS])\$|Rs\.?|Rp|K[Ss]h|kr\.?"
    "|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|MXN|ZAR|KES|NGN|SEK|NOK|DKK"
)
_NUMBER_TEXT = re.compile(rf"([\s(+\u2212-]|{_MONEY})*{_DIGITS}([\s%)-]|{_MONEY})*")
_QUANTITY_TEXT = re.compile(rf"-?{_DIGITS}(?P<unit>[^\W\d]+)\.?")
_FEW_QUANTITIES = 8
_TRUTH = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n"), 0.0
)
_DATE_TEXT = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.]\d\d?[-/.]|[- ]?[A-Za-z]{3,9}[- ]?)(\d\d){1,2}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d.*)?"
)


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """The one column of that name."""
    require_column(name, frame.columns)
    if frame.columns.nlevels > 1:
        raise PolicyError("The data's columns have several levels. Give each column one name.")
    found = frame[name]
    if found.ndim > 1:
        raise PolicyError(
            f"The data has {found.shape[1]} columns named {name!r}. Rename or drop one."
        )
    return found


def require_column(name: Hashable, columns: Collection[Hashable]) -> None:
    """Refuse a name that is not a column."""
    if name not in columns:
        if len(columns) == 1 and (mark := re.search(r"[;\t|,]", only := str(*columns))):
            raise PolicyError(
                f"The data has no column {name!r}, only the one column {only[:80]!r}. Read the "
                f"file with sep={mark[0]!r}."
            )
        padded = any(str(other).strip() == name for other in columns if isinstance(other, str))
        hint = " Strip the spaces with data.rename(columns=str.strip)." * padded
        raise PolicyError(f"The data has no column {name!r}. {suggestion(name, columns)}{hint}")


def normalise(series: pd.Series, name: Hashable) -> Values:
    """A copy of a column as floats, or else as labels without stray spaces.

    A ``category`` of whole numbers stays labels, since that dtype declares categories.
    """
    if types.is_complex_dtype(series.dtype):
        raise PolicyError(f"{name!r} holds complex numbers. Use their real part.")
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if not declared and (types.is_numeric_dtype(series.dtype) or types.is_bool_dtype(series.dtype)):
        return series.to_numpy(dtype=float, na_value=np.nan, copy=True)
    codes, distinct = _factorize(series, name)
    if not len(distinct) and isinstance(series.dtype, pd.StringDtype):
        return pd.Categorical.from_codes(codes, pd.Index([], dtype=object))
    if types.infer_dtype(distinct) in _NUMBERS and not (declared and _are_codes(series)):
        return np.append(distinct.astype(float), np.nan)[codes]
    if raw := [value for value in distinct if isinstance(value, bytes)]:
        raise PolicyError(
            f"{name!r} holds bytes, such as {raw[0]!r}. Read the file with encoding=, or convert "
            "the column with .str.decode."
        )
    if dates := [value for value in distinct if isinstance(value, _DATES)]:
        raise _date_error(name, dates)
    merged, labels = pd.factorize(np.array([clean(value) for value in distinct], dtype=object))
    if "." in labels and not _mostly_numbers([label for label in labels if label != "."]):
        # Among words, Stata's mark for a missing value can mean nothing else.
        words = [None if label == "." else label for label in labels]
        merged, labels = pd.factorize(np.array([*words, None], dtype=object)[merged])
    if not declared and not any(isinstance(label, str) for label in labels):
        return np.append(labels.astype(float), np.nan)[merged[codes] * (codes >= 0) - (codes < 0)]
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(labels, dtype=object))


def read_column(series: pd.Series, name: Hashable) -> Source:
    """A column as `normalise` gives it, unless that would lose digits or refuse dates."""
    if series.dtype.kind in "mM" or isinstance(series.dtype, pd.PeriodDtype):
        return series.array
    values = normalise(series, name)
    if isinstance(values, pd.Categorical) or series.dtype.kind == "f":
        return values
    if not (np.abs(values) >= EXACT).any():
        return values
    codes, distinct = _factorize(series, name)
    return np.array([*map(clean, distinct), np.nan], dtype=object)[codes]


def as_values(source: Source, name: Hashable) -> Values:
    """A source as floats or labels."""
    if isinstance(source, pd.Categorical):
        return source
    if isinstance(source, np.ndarray):
        return source.astype(float, copy=False)
    return normalise(pd.Series(source), name)


def label_text(label: float | str) -> str:
    """A label as text, with every digit of a whole number."""
    if isinstance(label, str):
        return label
    return str(int(label)) if label % 1 == 0 else f"{label:.15g}"


def clean(value: Any) -> float | str | None:
    """One value as a number or as trimmed text, or None if it is blank.

    Numbers are floats, apart from whole ones that a float cannot tell from their neighbours.
    """
    if isinstance(value, Real | Decimal | np.bool_):
        long = isinstance(value, Integral | Decimal) and EXACT <= abs(float(value)) < np.inf
        return int(value) if long else float(value)  # type: ignore[arg-type]
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    return text or None


def group_codes(series: pd.Series, name: Hashable) -> Array:
    """A float code for each distinct label, exact for any id, and NaN where it is missing."""
    codes, distinct = _factorize(series, name)
    if types.infer_dtype(distinct) not in _NUMBERS:
        texts = [clean(re.sub(r"^(\s*\d+)\.0\s*$", r"\1", str(label))) for label in distinct]
        texts = [None if text == "." else text for text in texts]
        _check_spellings(texts, name, "number them with pd.factorize")
        codes = np.append(pd.factorize(np.array(texts, dtype=object))[0], -1)[codes]
    return np.where(codes < 0, np.nan, codes)


def as_labels(values: Source) -> pd.Categorical:
    """Values as labels, each distinct number being one."""
    if isinstance(values, pd.Categorical):
        return values
    codes, distinct = pd.factorize(values)
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))


def as_numbers(values: Values, name: Hashable) -> Array:
    """Values that must be numbers. Text that says only yes or no counts as 1 or 0."""
    if not isinstance(values, pd.Categorical):
        return values
    labels = [_TRUTH.get(folded(str(label)), label) for label in values.categories]
    codes = np.setdiff1d(values.codes, -1)
    if not {labels[code] for code in codes} <= {0, 1}:
        labels = list(values.categories)  # Among other values, "n" is a stray word.
    used = [labels[code] for code in codes]
    if any(isinstance(label, str) for label in used):
        if not (_mostly_numbers(texts := list(values.categories)) or _mostly_one_unit(texts)):
            raise _label_error(name, texts)
        # The cell that made the column text may be in a row that is not used.
        raise _text_error(name, [label for label in labels if isinstance(label, str)], "")
    numbers = [np.nan if isinstance(label, str) else label for label in labels]
    return np.array([*numbers, np.nan], dtype=float)[values.codes]


def check_finite(values: Array, name: Hashable) -> None:
    """Refuse infinite and undefined numbers."""
    if not np.isfinite(values).all():
        bad = values[~np.isfinite(values)]
        raise PolicyError(
            f"{name!r} is {bad[0]} in {len(bad):,} of its rows. Correct or drop those rows; for a "
            "logarithm of zero, use np.log1p."
        )


def check_not_numbers(labels: Collection[float | str], name: Hashable) -> None:
    """Refuse labels that look like numbers or dates held as text."""
    texts = [label for label in labels if isinstance(label, str)]
    if 2 * sum(bool(_DATE_TEXT.fullmatch(text)) for text in texts) > len(labels):
        raise _date_error(name, texts)
    if texts and (_mostly_numbers(labels) or _mostly_one_unit(texts)):
        raise _text_error(name, texts, f" If categories are meant, write C({quoted(name)}).")


def check_categories(labels: Collection[float | str], name: Hashable) -> None:
    """Refuse labels that are numbers or dates, or that look like one label typed twice."""
    check_not_numbers(labels, name)
    _check_spellings(labels, name, f"write C({quoted(name)})")


def folded(text: str) -> str:
    """What the ways of typing one label share."""
    letters = unicodedata.normalize("NFKC", text).casefold()
    return "".join(x for x in letters if unicodedata.category(x) != "Cf").rstrip(". ")


def _check_spellings(labels: Iterable[object], name: Hashable, otherwise: str) -> None:
    spellings: dict[str, str] = {}
    for text in (label for label in labels if isinstance(label, str)):
        if (other := spellings.setdefault(folded(text), text)) != text:
            raise PolicyError(
                f"{name!r} has the labels {other!r} and {text!r}, which look like one typed twice. "
                f"Spell them alike, or {otherwise} if they are different."
            )


def quoted(name: Hashable) -> str:
    """A column's name as a formula must spell it."""
    if not isinstance(name, str):
        return f"Q({name})"
    # Python rewrites some letters in a bare name, such as the micro sign.
    plain = name.isidentifier() and not iskeyword(name) and unicodedata.is_normalized("NFKC", name)
    return name if plain else f"Q({json.dumps(name, ensure_ascii=False)})"


def _are_codes(series: pd.Series) -> bool:
    """Judged by the dtype, since a subset or a partition may hold few of its categories."""
    known = series.cat.categories
    numbers = known.to_numpy(dtype=float) if types.infer_dtype(known) in _NUMBERS else np.zeros(0)
    return len(numbers) > 2 and bool((numbers == numbers.round()).all())


def _mostly_one_unit(texts: Collection[float | str]) -> bool:
    """Whether many labels read like ``"12 years"``. A few such may well be categories."""
    found = filter(None, map(_QUANTITY_TEXT.fullmatch, map(str, texts)))
    units = Counter(match["unit"].casefold().removesuffix("s") for match in found)
    del units["th"]
    return max(units.values(), default=0) > max(_FEW_QUANTITIES, len(texts) / 2)


def _mostly_numbers(labels: Collection[float | str]) -> bool:
    words = sum(isinstance(x, str) and x != "." and not _NUMBER_TEXT.fullmatch(x) for x in labels)
    return len(labels) > 0 and 2 * words <= len(labels)


def _factorize(series: pd.Series, name: Hashable) -> tuple[Array, Array]:
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise PolicyError(
            f"{name!r} holds lists or the like. It needs one value per row."
        ) from None
    return codes, distinct.to_numpy(dtype=object)


def _text_error(name: Hashable, texts: Iterable[str], otherwise: str) -> PolicyError:
    oddest_first = sorted(texts, key=lambda text: text.replace(".", "", 1).lstrip("-").isdigit())
    return PolicyError(
        f"{name!r} holds text where numbers are expected, such as {listing(oddest_first[:3])}. "
        "Convert it with pd.to_numeric, or read the file with thousands=, decimal= or na_values=."
        + otherwise
    )


def _label_error(name: Hashable, labels: list[float | str]) -> PolicyError:
    written = quoted(name)
    return PolicyError(
        f"{name!r} holds text where numbers are expected: the labels {listing(labels)}. Pick one, "
        f"as in I({written} == {labels[0]!r}), or give each a number with {written}.map({{...}}). "
        f"{written}.cat.codes numbers an ordered category from 0."
    )


def _date_error(name: Hashable, values: Iterable[Any]) -> PolicyError:
    return PolicyError(
        f"{name!r} holds dates or times, such as {next(iter(values))}. Make a column of numbers "
        "from it, such as an age or a year, and use that."
    )
