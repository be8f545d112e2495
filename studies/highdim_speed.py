"""Processor time of highdim_policy on 1,000 rows and 5,000 covariates, from formula to summary.

OMP_NUM_THREADS=1 python studies/highdim_speed.py
"""

from time import process_time

import numpy as np
from highdim_coverage import Study

from surrpolicy import highdim_policy


def main() -> None:
    data = Study(5_000, "sparse")(1_000, np.random.default_rng(0)).drop(columns="effect")
    for solver in ("auto", "gd", "max-margin"):
        start = process_time()
        highdim_policy("y ~ a | .", data, solver=solver).fit().summary().as_text()
        print(f"{solver}: {process_time() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
