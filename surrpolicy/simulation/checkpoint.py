"""Finished replications on disk, each tied to the settings that made it."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.errors import PolicyError

_HEADER = b'{"format": "surrpolicy simulation", "version": 1}\n'

Label = tuple[str, int, str]
Record = dict[str, Any]


class Checkpoint:
    """An append-only JSON Lines file. With no path it keeps nothing.

    `settings` maps each cell of the run to its fingerprint. Cells that the file has and the run
    lacks are left alone, so a study can grow, or run in parts, on one file.
    """

    def __init__(self, path: str | Path | None, settings: Mapping[Label, str]) -> None:
        self._path = None if path is None else Path(path)
        self._settings = settings

    def read(self) -> dict[Label, dict[int, Record]]:
        """The replications already done, by cell and number. Starts the file if there is none."""
        done: dict[Label, dict[int, Record]] = {label: {} for label in self._settings}
        if self._path is None:
            return done
        if self._path.is_dir():
            raise PolicyError(f"The checkpoint '{self._path}' is a folder. Give a file's path.")
        if not self._path.exists() or not self._path.stat().st_size:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(_HEADER)
        content = self._path.read_bytes()
        if not content.startswith(_HEADER):
            raise PolicyError(f"'{self._path}' is not a simulation checkpoint. Give another path.")
        # An interruption can leave half a line, which is cut off and run again.
        whole = content.rindex(b"\n") + 1
        for line in content[len(_HEADER) : whole].splitlines():
            label, settings, records = self._parse(line)
            if label not in done:
                continue
            if settings != self._settings[label]:
                raise PolicyError(
                    f"The checkpoint '{self._path}' was made with other settings: the seed, "
                    f"design, experiment or package version of {label} differs. Delete it or "
                    "give another path."
                )
            done[label] |= records
        with self._path.open("r+b") as file:
            file.truncate(whole)
        return done

    def append(self, label: Label, records: list[Record]) -> None:
        """Add a batch of one cell's replications."""
        if self._path is not None:
            batch = {"cell": label, "settings": self._settings[label], "records": records}
            with self._path.open("ab") as file:
                file.write(json.dumps(batch).encode() + b"\n")

    def _parse(self, line: bytes) -> tuple[Label, str, dict[int, Record]]:
        try:
            batch = json.loads(line)
            design, n, experiment = batch["cell"]
            records = {record["replication"]: record for record in batch["records"]}
            return (design, n, experiment), batch["settings"], records
        except (ValueError, KeyError, TypeError) as error:
            raise PolicyError(
                f"The checkpoint '{self._path}' is damaged. Delete it or give another path."
            ) from error


def fingerprint(*settings: object) -> str:
    """A digest of values and functions that is the same in every process."""
    return hashlib.sha256(repr(_describe(settings, ())).encode()).hexdigest()[:16]


def _describe(value: Any, parents: tuple[int, ...]) -> object:
    if id(value) in parents:
        return "itself"
    describe = partial(_describe, parents=(*parents, id(value)))
    if isinstance(value, pd.DataFrame):
        return describe(dict(value.items()))
    if isinstance(value, np.ndarray | pd.Series):
        return np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return sorted((repr(key), repr(describe(item))) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return describe([value.__func__, value.__self__])
    if isinstance(value, FunctionType):
        return describe(_function_parts(value))
    if isinstance(value, CodeType):
        return describe([value.co_code, value.co_names, value.co_consts])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return describe([type(value).__name__, state])
    if repr(value) == object.__repr__(value):
        return describe([type(value).__name__, getattr(value, "__dict__", None)])
    return re.sub(r" at 0x\w+", "", repr(value))


def _function_parts(function: FunctionType) -> list[object]:
    """A function's code and the constants it reads. Containers it reads may be its own caches."""
    if (function.__module__ or "").startswith("surrpolicy."):
        return [function.__module__, function.__qualname__]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    names = [function.__globals__.get(name) for name in function.__code__.co_names]
    constant = int | float | str | tuple | np.generic | np.ndarray | FunctionType
    read = [value for value in names if isinstance(value, constant)]
    own = [v for v in read if not callable(v) or v.__module__ == function.__module__]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, own]
