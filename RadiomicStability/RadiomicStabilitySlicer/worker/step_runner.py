"""Runs work that changes the scene, and so needs the main thread, between the viewer's events."""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

from slicer.i18n import tr as _

from RadiomicStabilitySlicer.worker.client import Canceled, Job

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]
"""A generator that yields wherever events may be processed, and returns its result."""
TIME_SLICE_SECONDS = 0.05


class StepRunner:
    """Each `poll` advances `steps` for one time slice."""

    def __init__(self, stage: str, steps: Steps[Any]) -> None:
        self.job, self._steps = Job(self, None, (stage, 0, 0)), steps

    def poll(self) -> None:
        deadline = time.perf_counter() + TIME_SLICE_SECONDS
        try:
            while time.perf_counter() < deadline:
                next(self._steps)
        except StopIteration as stop:
            self.job.complete(stop.value)
        except Exception as error:
            self.job.complete(error=error)

    def stop(self) -> None:
        self._steps.close()
        self.job.complete(error=Canceled(_("Canceled.")))


def run_steps(steps: Steps[T]) -> T:
    """Run all `steps` now, and return their result."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value
