"""Times a user's actions in the Slicer test host, and how long each blocks the event loop."""

import cProfile
import itertools
import pstats
import time

import numpy as np
from PySide6 import QtCore

from Testing.benchmarks.commands import measure_radstab

HEARTBEAT_MILLISECONDS = 5
REPEAT_COUNT = 5


class Clock:
    """Prints a table row per action, and a profile if its title has one of `profiled_words`.

    With `uses_cpu_time`, it counts only the CPU time of Slicer's process, and runs no command.
    """

    def __init__(self, host, profiled_words=(), uses_cpu_time=False):
        self.host, self._profiled_words, self._uses_cpu_time = host, profiled_words, uses_cpu_time
        self._get_time = time.process_time if uses_cpu_time else time.perf_counter
        self._heartbeats = []
        self._timer = QtCore.QTimer(interval=HEARTBEAT_MILLISECONDS)
        self._timer.setTimerType(QtCore.Qt.PreciseTimer)
        self._timer.timeout.connect(self._record_heartbeat)
        self._timer.start()

    def time_once(self, title, action, *arguments, command=()):
        """`command` is the `radstab` command that does the same work."""
        seconds, blocked_seconds = self.measure(title, action, *arguments)
        comparison = ""
        if command and not self._uses_cpu_time:
            command_seconds = measure_radstab(*command).seconds
            comparison = f"{command_seconds:.2f} s, {command_seconds / seconds:.2f}x"
        print_row(title, seconds, blocked_seconds, comparison)

    def time_repeated(self, title, action, *arguments):
        """Print the median of several calls, which cycle through the values of `arguments[-1]`."""
        *fixed, values = arguments
        values = itertools.islice(itertools.cycle(values), REPEAT_COUNT)
        print_median(title, [self.measure(title, action, *fixed, value) for value in values])

    def measure(self, title, action, *arguments, waits_for_jobs=True):
        """Return the duration of `action`, and the longest gap between two heartbeats in it."""
        is_profiled = any(word in title for word in self._profiled_words)
        profile = cProfile.Profile() if is_profiled else None
        self.host.qt.processEvents()
        self._heartbeats = [self._get_time()]
        if profile:
            profile.enable()
        action(*arguments)
        (window,) = self.host.windows
        if waits_for_jobs:
            window.wait()
        self._record_heartbeat()
        if profile:
            pstats.Stats(profile).sort_stats("cumulative").print_stats(45)
        for label in filter(window.is_visible, ("statusLabel", "watchLabel")):
            assert not (output := window.text(label)).startswith("\u26a0"), output
        return self._heartbeats[-1] - self._heartbeats[0], np.diff(self._heartbeats).max()

    def _record_heartbeat(self):
        self._heartbeats.append(self._get_time())


def print_median(title, measurements):
    print_row(title, *np.median(measurements, axis=0))


def print_row(title, seconds, blocked_seconds, comparison=""):
    print(f"| {title} | {seconds:.2f} | {blocked_seconds:.2f} | {comparison} |", flush=True)
