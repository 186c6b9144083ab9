"""Runs work in a thread, if its result is too large to send or it needs no installed package."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from slicer.i18n import tr as _

from RadiomicStabilitySlicer.worker.client import Canceled, Job

# Slicer's event loop holds the GIL, so the thread runs while `poll` waits for it.
POLL_WAIT_SECONDS = 0.025


class ThreadRunner:
    """Runs `work` in a thread. It must touch no node or widget; `finish` may."""

    def __init__(
        self, stage: str, work: Callable[[], Any], finish: Callable[[Any], Any] = lambda x: x
    ) -> None:
        self.job = Job(self, finish, (stage, 0, 0))
        thread = ThreadPoolExecutor(1)
        self._future = thread.submit(work)
        thread.shutdown(wait=False)

    def poll(self) -> None:
        if wait([self._future], POLL_WAIT_SECONDS).done:
            error = self._future.exception()
            self.job.complete(None if error else self._future.result(), error)

    def stop(self) -> None:
        """Cancel the job. A thread cannot be killed, so its result is discarded."""
        self.job.complete(error=Canceled(_("Canceled.")))
