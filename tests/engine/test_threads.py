import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from logitkit import LogisticRegression
from tests.samples import arrays


def large_fit(_=None):
    return LogisticRegression().fit(*arrays(0, 60_000, 20)).coef_


def test_concurrent_fits_agree_and_leave_nothing_behind():
    expected, limits, n_threads = large_fit(), threadpool_info(), threading.active_count()
    with ThreadPoolExecutor(3) as pool:
        for coef in pool.map(large_fit, range(6)):
            assert_allclose(coef, expected, rtol=1e-6)
    assert threadpool_info() == limits
    assert threading.active_count() == n_threads


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_fit():
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(large_fit).get(timeout=60), expected)
