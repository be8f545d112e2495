"""Finished replications on disk, each tied to the settings that made it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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
