"""Executors for lesion tasks: the calling process, worker processes, or a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from functools import partial
from importlib import import_module
from itertools import islice
from logging import LogRecord
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, Self

from RadiomicStabilityLib.errors import LOGGER, InputError
from RadiomicStabilityLib.study.execution.thread_limits import limit_native_threads
from RadiomicStabilityLib.study.execution.workers import WORKER_ENVIRONMENT

Arguments = tuple[Any, ...]

_MAX_ATTEMPTS = 2
_RESTART_DELAYS_SECONDS = (0, 0.1, 0.5, 2, 0)
"""A killed fork server accepts connections until it has exited completely."""
_WORKER_DIED = InputError("its worker process died, perhaps out of memory; use fewer workers")


class Executor(ABC):
    """Runs pure tasks. The result of a task that fails is its exception."""

    workers = 1
    """The number of workers to start before their tasks."""
    core_count = 1
    """The number of local cores that the running tasks share."""

    def count_threads(self, task_count: int) -> int:
        """Return the number of threads that each of `task_count` tasks may use."""
        return max(1, self.core_count // max(1, min(self.workers, task_count)))

    @abstractmethod
    def map(
        self, task: Callable[..., Any], calls: Sequence[Arguments]
    ) -> Iterator[tuple[int, Any]]:
        """Yield each call's index in `calls` and its result, in order of completion."""

    def close(self) -> None:  # noqa: B027 - not every executor has resources to release
        """Terminate everything that this executor started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SerialExecutor(Executor):
    """Runs tasks serially in the calling process. None for `core_count` means all cores."""

    def __init__(self, core_count: int | None = 1) -> None:
        self.core_count = core_count or count_cores()

    def map(
        self, task: Callable[..., Any], calls: Sequence[Arguments]
    ) -> Iterator[tuple[int, Any]]:
        for index, arguments in enumerate(calls):
            try:
                with limit_native_threads():
                    result = task(*arguments)
            except Exception as error:
                result = error
            yield index, result


class ProcessExecutor(Executor):
    """Runs each worker in a separate pool, so that a crash fails only the task that caused it."""

    def __init__(self, workers: int | None) -> None:
        self.workers = self.core_count = workers or count_cores()
        self._pools: list[Any] = []

    def map(
        self, task: Callable[..., Any], calls: Sequence[Arguments]
    ) -> Iterator[tuple[int, Any]]:
        while len(self._pools) < min(self.workers, len(calls)):
            self._pools.append(_create_pool())
        pending, attempt_counts = deque(range(len(calls))), Counter[int]()
        running: dict[Future[Any], tuple[int, int]] = {}

        def submit_next_call(pool_index: int) -> None:
            if pending:
                call_index = pending.popleft()
                future = self._submit_task(pool_index, task, calls[call_index])
                running[future] = pool_index, call_index

        for pool_index in range(len(self._pools)):
            submit_next_call(pool_index)
        while running:
            for future, (pool_index, _) in running.items():
                _unblock_if_worker_died(self._pools[pool_index], future)
            # Without a timeout, Ctrl-C does not interrupt the wait on Windows.
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                pool_index, call_index = running.pop(future)
                error = future.exception()
                has_died = isinstance(error, BrokenExecutor)
                attempt_counts[call_index] += 1
                if has_died and attempt_counts[call_index] < _MAX_ATTEMPTS:
                    pending.appendleft(call_index)
                    submit_next_call(pool_index)
                    continue
                submit_next_call(pool_index)
                yield call_index, _WORKER_DIED if has_died else error or _unpack_result(future)

    def _submit_task(
        self, pool_index: int, task: Callable[..., Any], arguments: Arguments
    ) -> Future[Any]:
        for delay in _RESTART_DELAYS_SECONDS:
            try:
                return self._pools[pool_index].submit(_run_and_capture_log, task, arguments)
            except (
                BrokenExecutor,
                EOFError,
                ConnectionError,
            ):  # A fork server raises the last two.
                self._pools[pool_index].shutdown(kill_workers=True)
                self._pools[pool_index] = _create_pool()
                time.sleep(delay)
        raise InputError("no worker process stays alive, perhaps for lack of memory")

    def close(self) -> None:
        while self._pools:
            self._pools.pop().shutdown(kill_workers=True)


def count_cores() -> int:
    """Return the number of cores, within the process's affinity and its container's quota."""
    from loky import cpu_count

    return cpu_count()


def _run_and_capture_log(
    task: Callable[..., Any], arguments: Arguments
) -> tuple[Any, list[LogRecord]]:
    """Run `task` in a worker, and return its result with the library's log records."""
    queue = SimpleQueue[LogRecord]()
    handler, thread_id = QueueHandler(queue), threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread_id)
    LOGGER.addHandler(handler)
    try:
        return task(*arguments), [queue.get() for _ in range(queue.qsize())]
    finally:
        LOGGER.removeHandler(handler)


def _unpack_result(future: Any) -> Any:
    """Emit the log records of a finished `_run_and_capture_log`, and return the task's result."""
    result, log_records = future.result()
    for record in log_records:
        if LOGGER.isEnabledFor(record.levelno):
            LOGGER.handle(record)
    return result


def _create_pool() -> Any:
    # Unlike multiprocessing, loky does not rerun the user's script in each worker.
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        max_workers=1,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=WORKER_ENVIRONMENT,
    )


def _unblock_if_worker_died(pool: Any, future: Future[Any]) -> None:
    """Make `future` fail if the worker of `pool` died while sending its result.

    loky waits for the rest of the message until the pipe's write end is closed in this process too.
    It has no public method for that.
    """
    has_died = any(process.exitcode for process in list(pool._processes.values()))
    # After any other death, loky fails the future at once and closes the pipe itself.
    if has_died and wait([future], timeout=1).not_done:
        pool._result_queue._writer.close()


def _initialize_worker(parent_pid: int) -> None:
    """Ignore Ctrl-C, which the parent handles, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after_parent, args=(parent_pid,), daemon=True).start()


def _exit_after_parent(parent_pid: int) -> None:
    import psutil

    try:
        process = psutil.Process(parent_pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    finally:
        os._exit(1)


class DaskExecutor(Executor):
    """Runs tasks on a Dask cluster whose workers see the same files at the same paths."""

    def __init__(self, client: Any = None, address: str | None = None) -> None:
        try:
            self._distributed = import_module("distributed")
        except ImportError:
            raise InputError("a cluster needs Dask; install the `cluster` extra") from None
        if not isinstance(client, self._distributed.Client | None):
            raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
        self._owns_client = client is None
        try:
            self._client = client or self._distributed.Client(
                address, timeout=15, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        self._running: dict[Any, int] = {}

    def map(
        self, task: Callable[..., Any], calls: Sequence[Arguments]
    ) -> Iterator[tuple[int, Any]]:
        pending = iter(enumerate(calls))
        completed = self._distributed.as_completed(loop=self._client.loop)

        def submit_calls(count: int) -> None:
            for index, arguments in islice(pending, count):
                # Binding the arguments prevents Dask from searching them for its task keys.
                call = partial(_run_and_capture_log, task, arguments)
                future = self._client.submit(call, pure=False)
                self._running[future] = index
                completed.add(future)

        # A bounded queue limits the number of finished records in the cluster's memory.
        submit_calls(max(256, 4 * sum(self._client.nthreads().values())))
        for future in completed:
            index = self._running.pop(future)
            try:
                result = _unpack_result(future)
            except self._distributed.KilledWorker:
                result = _WORKER_DIED
            except CancelledError:
                raise InputError(
                    "the connection to the Dask cluster was lost; run the same command to resume"
                ) from None
            except Exception as error:
                result = error
            submit_calls(1)
            yield index, result

    def close(self) -> None:
        if self._running and self._client.status == "running":
            self._client.cancel(list(self._running))
        if self._owns_client:
            self._client.close()


def create_executor(workers: int | None) -> Executor:
    """Return an executor with `workers` processes. None means one per core, if possible."""
    is_daemon = multiprocessing.current_process().daemon
    if workers == 1 or (workers is None and is_daemon):
        return SerialExecutor()
    if is_daemon:
        raise InputError(
            f"workers must be 1, not {workers}, in a daemonic process such as a multiprocessing "
            "worker, which cannot start other processes"
        )
    return ProcessExecutor(workers)
