"""The benchmark's job on Parquet files, through a Dask cluster on this machine.

    python benchmarks/beyond_memory.py [ROWS]

The default of 100 million rows needs 2 GB of temporary disk space.
"""

import sys
import tempfile
import threading
import time
from contextlib import suppress

import dask
import dask.dataframe as dd
import psutil
from distributed import Client, LocalCluster
from jobs import draw, run_surrpolicy

PARTITION_ROWS = 1_000_000
MALLOC = {
    "MALLOC_TRIM_THRESHOLD_": 2**26,
    "MALLOC_MMAP_THRESHOLD_": 2**25,
}  # As docs/dask.md advises.


def resident_memory() -> int:
    """The bytes held by this process and its workers together."""
    total, client = 0, psutil.Process()
    for process in (client, *client.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def watch(readings: list[int], done: threading.Event) -> None:
    while not done.wait(0.2):
        readings.append(resident_memory())


def run(folder: str, n: int, workers: int) -> None:
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in MALLOC.items()})
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
        readings, done = [resident_memory()], threading.Event()
        threading.Thread(target=watch, args=(readings, done), daemon=True).start()
        start = time.perf_counter()
        _, value = run_surrpolicy(dd.read_parquet(folder))
        seconds = time.perf_counter() - start
        done.set()
    figures = f"{seconds:.0f} s | {n / seconds:,.0f} | {max(readings) / 2**30:.2f} GB"
    print(f"| {workers} | {figures} | {value.estimate:.10f} |", flush=True)


def main(n: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part, start in enumerate(range(0, n, PARTITION_ROWS)):
            draw(min(PARTITION_ROWS, n - start), seed=part).to_parquet(
                f"{folder}/{part:05}.parquet"
            )
        print("| Workers | Time | Rows per second | Peak memory, all processes | Value |")
        print("|---|---|---|---|---|")
        for workers in (2, 1):
            run(folder, n, workers)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000_000)
