"""Threads within one task, for the cores that no other task uses."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")

_thread_count = ContextVar("thread_count", default=1)


def get_thread_count() -> int:
    """Return the number of threads that `map_in_threads` would use."""
    return _thread_count.get()


@contextmanager
def use_threads(thread_count: int) -> Iterator[None]:
    """Let `map_in_threads` use `thread_count` threads until the block ends."""
    token = _thread_count.set(thread_count)
    try:
        yield
    finally:
        _thread_count.reset(token)


def map_in_threads(
    function: Callable[[Item], Output], items: Iterable[Item]
) -> Generator[Output, None, None]:
    """Yield `function(item)` for each of `items`, in order. `function` itself gets one thread.

    Unlike `Executor.map`, this reads only one item per thread ahead, which bounds memory.
    Closing the generator waits for the running calls, and starts no other.
    """
    thread_count = get_thread_count()
    if thread_count == 1:
        yield from map(function, items)
        return
    futures: deque[Future[Output]] = deque()
    pool = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            futures.append(pool.submit(Context().run, function, item))
            if len(futures) > thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
