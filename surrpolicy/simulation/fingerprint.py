"""A digest of a simulation's settings that is the same in every process."""

import dataclasses
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_CHANGED = r"\b{}(\[.*\]\s*[-+]?=(?!=)|\.(append|extend|add|update|setdefault|pop|clear)\()"


def fingerprint(*settings: object) -> str:
    """A digest of values, estimators' parameters, and functions with what they read."""
    from joblib import hash as digest

    return digest(repr(_describe(settings, ())))


def _describe(value: Any, parents: tuple[int, ...]) -> object:
    if id(value) in parents:
        return "itself"
    describe = partial(_describe, parents=(*parents, id(value)))
    if value is None or isinstance(value, int | float | str | bytes | np.generic):
        return value
    if isinstance(value, Mapping):
        return sorted((repr(key), repr(describe(item))) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if (parts := _parts(value)) is not None:
        return describe(parts)
    from joblib import hash as digest

    try:
        return digest(value)
    except (PicklingError, TypeError, AttributeError):  # An open file, a lock or the like.
        return type(value).__name__


def _parts(value: Any) -> list[Any] | None:
    """What an object is made of, or None if it is only data."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return [list(getattr(value, "columns", ())), pd.util.hash_pandas_object(value).to_numpy()]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType | type) and _is_installed(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        methods = [member for member in vars(value).values() if isinstance(member, FunctionType)]
        return [value.__qualname__, _source(value), methods]
    if hasattr(type(value), "get_params"):
        return [type(value), value.get_params(deep=False)]
    if dataclasses.is_dataclass(value):
        return [type(value), [getattr(value, field.name) for field in dataclasses.fields(value)]]
    if hasattr(value, "__dict__") and not _is_installed(type(value)):
        return [type(value), vars(value)]
    return None


def _is_installed(value: Any) -> bool:
    """Whether a function or class comes from Python or a package, and not from the user."""
    folders = (sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    name = value.__module__ or ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name == "builtins" or name.startswith("surrpolicy.") or file.startswith((*folders,))


def _function_parts(function: FunctionType) -> list[object]:
    codes, source = list(_nested(function.__code__)), _source(function)
    names = [name for code in codes for name in code.co_names]
    constants = [x for code in codes for x in code.co_consts if not isinstance(x, CodeType)]
    read = {name: function.__globals__[name] for name in names if name in function.__globals__}
    containers = [name for name in read if isinstance(read[name], list | dict | set)]
    # A function that keeps a cache or a log changes these itself. Estimators in them still count.
    if any(re.search(_CHANGED.format(name), source) for name in containers):
        for name in containers:
            items = read[name].values() if isinstance(read[name], dict) else read[name]
            read[name] = [item for item in items if hasattr(item, "get_params")]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [source, names, constants, function.__defaults__, function.__kwdefaults__, cells, read]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(value: Any) -> str:
    """The text of a function or class, which one typed at a bare prompt does not have."""
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        return ""
