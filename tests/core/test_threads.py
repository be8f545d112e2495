from threadpoolctl import threadpool_info, threadpool_limits

from surrpolicy.core.threads import single_threaded_blas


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
