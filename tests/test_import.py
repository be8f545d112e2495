import subprocess
import sys

HEAVY = {"sklearn", "statsmodels", "matplotlib", "dask", "joblib", "pooch", "numba"}


def test_neither_importing_nor_a_default_fit_loads_a_heavy_library():
    script = (
        "import sys, surrpolicy as sp\n"
        "sp.policy('y ~ a | edu + earn', sp.datasets.job_training(500)).fit().band()\n"
        "print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert not HEAVY & set(run.stdout.split())
