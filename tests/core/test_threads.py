import os
import platform
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from surrpolicy.core.threads import single_threaded_blas

# A block that fits a gap which imports left in the heap is never handed back, so ours is larger.
FAULTS = """
import resource
from surrpolicy.core.threads import reused_memory

def faults(size=2**24):
    b"x" * size
    start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        b"x" * size
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start

before = faults()
with reused_memory:
    inside = faults()
print(before, inside, faults())
"""


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_the_blas_limit_lasts_until_the_outermost_user_leaves():
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with single_threaded_blas:
            with single_threaded_blas:
                pass
            assert 1 in blas_threads()
        assert blas_threads() == before


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_temporaries_reuse_memory_under_the_trimming_that_dask_sets():
    environment = {**os.environ, "MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.check_output([sys.executable, "-c", FAULTS], env=environment)
    before, inside, afterwards = map(int, output.split())
    assert inside * 10 < before
    assert inside * 10 < afterwards
