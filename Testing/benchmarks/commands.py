"""Measures the time and peak memory of a whole process, or of a call in this one. Linux only."""

import ctypes
import gc
import os
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from Testing.helpers.cohorts import ENVIRONMENT, RADSTAB

_PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of the largest process, workers included; for a call, the increase."""
    cpu_seconds: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def matches_words(title, words):
    """Return whether `title` contains one of `words` as a whole word, or there are no `words`."""
    return not words or any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", title) for word in words)


def measure_command(command):
    # Workers are children of a fork server that outlives the command, so it is adopted here.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            list(map(str, command)), env=ENVIRONMENT, process_group=0, stdout=log, stderr=log
        ) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds, usages = time.perf_counter() - start, [usage]
        if process.returncode:
            log.seek(0)
            output = log.read().decode(errors="replace")[-2000:]
            raise RuntimeError(f"{command} exited with status {process.returncode}:\n{output}")
    with suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-process.pid, 0)[2])
    peak_bytes = max(usage.ru_maxrss for usage in usages) * 1024
    return Cost(seconds, peak_bytes / 1e9, sum(usage.ru_utime + usage.ru_stime for usage in usages))


def measure_radstab(*arguments):
    return measure_command([*RADSTAB, *arguments])


def measure_call(function):
    """Return the cost of `function()` in this process, without that of any worker."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the resident size.
    initial_bytes = _read_peak_bytes()
    start, cpu_start = time.perf_counter(), time.process_time()
    function()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Cost(seconds, (_read_peak_bytes() - initial_bytes) / 1e9, cpu_seconds)


def _read_peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
