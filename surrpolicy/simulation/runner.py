"""Run experiments on designs many times, and average what they measure."""

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import surrpolicy
from surrpolicy.errors import PolicyError, check_count, listing, warn
from surrpolicy.simulation.calibration import Calibration
from surrpolicy.simulation.checkpoint import Checkpoint, Label, Record
from surrpolicy.simulation.design import Design
from surrpolicy.simulation.fingerprint import fingerprint

Experiment = Callable[[Design, int, np.random.Generator], Mapping[str, float]]
Experiments = Experiment | Iterable[Experiment] | Mapping[str, Experiment] | None

_CELL = ["design", "n", "experiment"]
_RESERVED = [*_CELL, "replication", "error", "warning"]
_BATCH = 20
# Warning filters and BLAS limits belong to the process, so its threads take turns with them.
_PROCESS_STATE = threading.RLock()


class ReplicationWarning(UserWarning):
    """Some replications raised an error, so the averages describe only the others."""


def simulate(
    designs: Design | Iterable[Design],
    n: int | Iterable[int],
    experiments: Experiments = None,
    *,
    replications: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run every experiment on every design at every sample size, and average the results.

    Parameters
    ----------
    designs : Design or list of Design
    n : int or list of int
    experiments : callable, or list or dict of callables, default ``Calibration()``
        Functions of ``(design, n, rng)`` that return a dict of numbers or booleans. A dict's
        keys name them. One that has a method ``prepare(design, n)`` is replaced, once in each
        cell, by the function which that returns.
    replications : int, default 1000
    seed : int, default 0
        Replication r gets child r of this seed in every cell. So experiments meet the same
        samples, and no result depends on the workers or on the other cells.
    n_jobs : int, optional
        Worker processes, as in joblib. The backend follows ``joblib.parallel_config``.
    checkpoint : path, optional
        A file that keeps finished replications. The same call resumes from it, and may add
        cells or replications. A file made with other settings is refused.
    progress : bool, default True
        Show a progress bar.

    Returns
    -------
    DataFrame
        One row for each cell and measure, as from `summarize`.

    Examples
    --------
    >>> from surrpolicy.simulation import simulate, treatment_design
    >>> def share(design, n, rng):
    ...     return {"treated": design.sample(n, rng)["a"].mean()}
    >>> design = treatment_design(treated=0.15)
    >>> table = simulate(design, 500, share, replications=50, progress=False)
    >>> table[["measure", "estimate", "mc_error", "failed"]].round(3)
       measure  estimate  mc_error  failed
    0  treated     0.167     0.002       0
    """
    draws = replicate(
        designs,
        n,
        experiments,
        replications=replications,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
    )
    return summarize(draws)


def replicate(
    designs: Design | Iterable[Design],
    n: int | Iterable[int],
    experiments: Experiments = None,
    *,
    replications: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run a study as `simulate` does, and return every replication.

    Returns
    -------
    DataFrame
        ``design``, ``n``, ``experiment`` and ``replication``; the text of any ``error`` and
        first ``warning``; and one column for each measure.

    Examples
    --------
    >>> from surrpolicy.simulation import replicate, treatment_design
    >>> def rows(design, n, rng):
    ...     return {"rows": len(design.sample(n, rng))}
    >>> replicate(treatment_design(), [10, 20], rows, replications=1, progress=False)
       design   n experiment  replication error warning  rows
    0  medium  10       rows            0  None    None  10.0
    1  medium  20       rows            0  None    None  20.0
    """
    from joblib import Parallel, delayed
    from tqdm import tqdm

    check_count("replications", replications, 1, 10**8)
    check_count("seed", seed, 0, 2**63 - 1)
    cells = _cells(designs, n, experiments)
    shared = (int(seed), surrpolicy.__version__)
    settings = {key: fingerprint(shared, c) if checkpoint else "" for key, c in cells.items()}
    store = Checkpoint(checkpoint, settings)
    done = store.read()
    to_do = {label: [r for r in range(replications) if r not in done[label]] for label in cells}
    total, left = len(cells) * replications, sum(map(len, to_do.values()))
    with tqdm(total=total, initial=total - left, unit="rep", disable=not progress) as bar:
        for label, (design, size, experiment) in cells.items():
            if not (numbers := to_do[label]):
                continue
            _ = design.truth  # computed here, it travels to the workers with the design
            if hasattr(experiment, "prepare"):
                experiment = experiment.prepare(design, size)
            for records in Parallel(n_jobs, return_as="generator_unordered")(
                delayed(_run)(experiment, design, size, seed, numbers[start : start + _BATCH])
                for start in range(0, len(numbers), _BATCH)
            ):
                store.append(label, records)
                done[label] |= {record["replication"]: record for record in records}
                bar.update(len(records))
    draws = pd.DataFrame(
        dict(zip(_CELL, label, strict=True)) | done[label][r]
        for label, r in product(cells, range(replications))
    )
    if len(errors := draws["error"].dropna()):
        warn(
            f"{len(errors):,} of {total:,} replications failed, most often with "
            f"{errors.mode().iloc[0]}",
            ReplicationWarning,
        )
    return draws


def summarize(draws: pd.DataFrame) -> pd.DataFrame:
    """Average the replications that `replicate` returned.

    Returns
    -------
    DataFrame
        ``design``, ``n``, ``experiment`` and ``measure``; the mean ``estimate`` and its standard
        error ``mc_error``; the number of ``replications`` behind them; and how many of the
        cell's replications ``failed`` or ``warned``. A cell with failures has the further
        measure ``failure``, their share.

    Examples
    --------
    >>> from surrpolicy.simulation import replicate, summarize, treatment_design
    >>> def coin(design, n, rng):
    ...     return {"heads": rng.random() < 0.5}
    >>> draws = replicate(treatment_design(), 10, coin, replications=100, progress=False)
    >>> summarize(draws)["mc_error"].round(2).item()
    0.05
    """
    if not isinstance(draws, pd.DataFrame) or not set(_RESERVED) <= set(draws):
        raise PolicyError("summarize takes the DataFrame that replicate returned.")
    rows = []
    for label, cell in draws.groupby(_CELL, sort=False):
        failed, warned = cell["error"].notna(), cell["warning"].notna()
        measures = cell.drop(columns=_RESERVED).dropna(axis="columns", how="all")
        if failed.any():
            measures = measures.assign(failure=failed.astype(float))
        rows += [
            (*label, name, values.mean(), values.sem(), values.count(), failed.sum(), warned.sum())
            for name, values in measures.items()
        ]
    columns = ["measure", "estimate", "mc_error", "replications", "failed", "warned"]
    return pd.DataFrame(rows, columns=[*_CELL, *columns])


def _cells(designs: Any, n: Any, experiments: Any) -> dict[Label, tuple[Design, int, Any]]:
    designs, sizes = _as_list(designs), _as_list(n)
    experiments = Calibration() if experiments is None else experiments
    if isinstance(experiments, Mapping):
        named = [(str(name), experiment) for name, experiment in experiments.items()]
    else:
        named = [(_name(experiment), experiment) for experiment in _as_list(experiments)]
    if not (designs and sizes and named):
        raise PolicyError("A study needs at least one design, sample size and experiment.")
    if not all(isinstance(design, Design) for design in designs):
        raise PolicyError(
            "designs must be a Design, such as treatment_design(), or a list of them."
        )
    if not all(callable(experiment) for _, experiment in named):
        raise PolicyError("An experiment must be a function of (design, n, rng), or a Calibration.")
    for size in sizes:
        check_count("n", size, 1, 10**9)
    cells = {}
    for design, size, (name, experiment) in product(designs, map(int, sizes), named):
        if (design.name, size, name) in cells:
            raise PolicyError(
                f"Two cells are both {(design.name, size, name)}. Give each design its own name, "
                "and pass the experiments as a dict by name."
            )
        cells[design.name, size, name] = design, size, experiment
    return cells


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _name(experiment: object) -> str:
    name = getattr(experiment, "name", None) or getattr(experiment, "__name__", None)
    return str(name or type(experiment).__name__)


def _run(
    experiment: Experiment, design: Design, n: int, seed: int, numbers: list[int]
) -> list[Record]:
    from threadpoolctl import threadpool_limits

    records = []
    with _PROCESS_STATE, threadpool_limits(1):
        for number in numbers:
            record: Record = {"replication": number, "error": None, "warning": None}
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    measures = experiment(design, n, rng)
                except Exception as error:
                    measures, record["error"] = {}, f"{type(error).__name__}: {error}"
            if caught:
                record["warning"] = f"{caught[0].category.__name__}: {caught[0].message}"
            records.append(record | _as_numbers(measures))
    return records


def _as_numbers(measures: Any) -> dict[str, float]:
    try:
        numbers = {str(name): float(value) for name, value in measures.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise PolicyError(
            f"An experiment must return a dict of numbers or booleans, not {measures!r:.100}."
        ) from error
    if taken := [name for name in numbers if name in [*_RESERVED, "failure"]]:
        raise PolicyError(f"The runner uses the name {listing(taken)}. Rename that measure.")
    return numbers
