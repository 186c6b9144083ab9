"""The status panel: progress bar, Cancel button and status line. Every action runs through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _

from RadiomicStabilityLib import InputError
from RadiomicStabilitySlicer.widgets.form import Action, Form
from RadiomicStabilitySlicer.widgets.job_monitor import JobMonitor
from RadiomicStabilitySlicer.worker.client import Canceled, Job, Worker, WorkerError


class StatusPanel(Form):
    def __init__(self, parent: Any, buttons: Sequence[Any]) -> None:
        """The `buttons` are disabled while a job runs."""
        super().__init__("Activity", parent)
        self.buttons = list(buttons)
        self._monitor = JobMonitor(self.widget, self._show_progress)
        self.ui.cancelButton.connect("clicked()", self.cancel)
        self._update_running_state()
        self.set_status()

    @property
    def is_running(self) -> bool:
        return self._monitor.job is not None

    def set_status(self, *sentences: str) -> None:
        self.ui.statusLabel.text = " ".join(filter(None, sentences))
        self.ui.statusLabel.visible = any(sentences)

    def run_with_error_display(self, action: Action) -> bool:
        """Run `action`, display any error that it raises, and return whether it succeeded."""
        try:
            action()
        except InputError as error:
            text = str(error)
            self.set_status("\u26a0", text if error.file else text[:1].upper() + text[1:])
        except Canceled as error:
            self.set_status(str(error))
        except WorkerError as error:
            self.set_status("\u26a0", str(error))
            slicer.util.errorDisplay(str(error), detailedText=error.details)
        except Exception as error:
            self.set_status(
                _("\u26a0 Unexpected error: {error}. The Python console has the details.").format(
                    error=error
                )
            )
            raise
        else:
            return True
        return False

    def connect_button(self, button: Any, action: Action) -> None:
        button.connect("clicked()", lambda: self.run_with_error_display(action))

    def monitor_job(
        self, job: Job, on_done: Callable[[Any], None], on_error: Action = lambda: None
    ) -> None:
        """Show the progress of `job`, then pass its result to `on_done`."""

        def finish(_job: Job) -> None:
            self._update_running_state()
            if not self.run_with_error_display(lambda: on_done(job.wait())):
                on_error()

        self._monitor.start(job, finish)
        self._update_running_state()

    def monitor_background_job(self, job: Job, on_done: Callable[[Any], None]) -> None:
        """Monitor `job`, and restore the current status text when it is done."""
        previous_status = self.ui.statusLabel.text

        def restore(value: Any) -> None:
            self.set_status(previous_status)
            on_done(value)

        self.monitor_job(job, restore)

    def cancel(self) -> None:
        if (job := self._monitor.job) and not job.done:
            job.worker.stop()
        self._monitor.poll()

    def cancel_local_job(self) -> None:
        """Cancel the job if it runs in this process, where stopping the worker has no effect."""
        if self._monitor.job and not isinstance(self._monitor.job.worker, Worker):
            self.cancel()

    def _show_progress(self, job: Job) -> None:
        stage, finished, total = job.progress
        # A maximum of zero makes the bar indeterminate.
        self.ui.progressBar.maximum = total if total > 1 else 0
        self.ui.progressBar.value = finished
        self.set_status(
            _("{stage}: {finished} of {total}").format(stage=stage, finished=finished, total=total)
            if total > 1
            else stage
        )

    def _update_running_state(self) -> None:
        self.ui.running.visible = self.is_running
        for button in self.buttons:
            if self.is_running:
                button.clearFocus()  # Qt would pass the focus on, and scroll the panel to it.
            button.enabled = not self.is_running
