import threading

import pytest

from RadiomicStabilityLib.utils.threads import get_thread_count, map_in_threads, use_threads


def test_calls_run_concurrently_with_one_thread_each_and_yield_in_order():
    barrier = threading.Barrier(3, timeout=60)

    def wait_for_other_calls(item):
        barrier.wait()
        return item, get_thread_count()

    with use_threads(3):
        results = list(map_in_threads(wait_for_other_calls, range(9)))
    assert results == [(item, 1) for item in range(9)]
    assert get_thread_count() == 1


def test_read_ahead_is_bounded():
    items = iter(range(100))
    with use_threads(4):
        assert next(map_in_threads(abs, items)) == 0
    assert next(items) == 5


def test_exception_reaches_caller():
    with use_threads(2), pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda item: 1 / item, [2, 1, 0, 3]))
