"""Time and peak memory of one job in surrpolicy, DoubleML and EconML, each in its own process.

    python benchmarks/compare.py [ROWS ...]

A process first runs the job on other, small data, so that no timing includes an import.
"""

import compileall
import json
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

from jobs import JOBS, draw

SIZES = [1_000, 10_000, 100_000, 1_000_000]
SECONDS_PER_CASE = 4
LEAST_RUNS = 3
IMPORT = """
import time, pandas
start = time.perf_counter()
import surrpolicy
print(time.perf_counter() - start)
"""


def measure(package: str, n: int) -> tuple[float, float]:
    """The median seconds over several fresh data sets, and the process's peak MB."""
    warnings.simplefilter("ignore")
    JOBS[package](draw(500, seed=999))
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < SECONDS_PER_CASE:
        data = draw(n, seed=len(times))
        start = time.perf_counter()
        JOBS[package](data)
        times.append(time.perf_counter() - start)
        del data
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return sorted(times)[len(times) // 2], peak / (2**20 if sys.platform == "darwin" else 2**10)


def in_own_process(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True
    ).stdout


def case(package: str, n: int) -> tuple[float, float]:
    return json.loads(in_own_process(__file__, "--one", package, str(n)).splitlines()[-1])


def main(sizes: list[int]) -> None:
    # pip compiles what it installs, the peers among them, but not a checkout.
    compileall.compile_dir(Path(__file__).parents[1] / "surrpolicy", quiet=1)
    print(f"| Rows | {' | '.join(JOBS)} | Default faster by | k=3 faster by | Default's memory |")
    print("|--:" * 8 + "|")
    for n in sizes:
        default, fixed, *peers = results = [case(package, n) for package in JOBS]
        cells = [f"{seconds:.3g} s, {peak:,.0f} MB" for seconds, peak in results]
        cells += [
            ", ".join(f"{seconds / ours:.1f}x" for seconds, _ in peers)
            for ours, _ in (default, fixed)
        ]
        leaner = min(peak for _, peak in peers)
        print(f"| {n:,} | {' | '.join(cells)} | {default[1] / leaner:.2f} |", flush=True)
    extra = sorted(float(in_own_process("-c", IMPORT)) for _ in range(5))[2]
    print(f"import surrpolicy after pandas: {extra:.3f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        main([int(size) for size in sys.argv[1:]] or SIZES)
