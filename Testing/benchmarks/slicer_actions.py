"""Times every action of the Slicer module in the test host, on small and large inputs.

    python -m Testing.benchmarks.slicer_actions [PART ...] [--params FILE]

Each time runs from the click until the scene, the panel and the host's table view are filled.
Rendering is left out: the host has only a software renderer. It needs the `slicer-test` extra.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from Testing.benchmarks import slicer_inputs as inputs
from Testing.benchmarks.commands import measure_radstab
from Testing.benchmarks.slicer_clock import Clock
from Testing.benchmarks.slicer_patient import time_console, time_patient_tab, time_targets
from Testing.benchmarks.slicer_study import time_large_result, time_study_tab
from Testing.helpers import requirements
from Testing.helpers.cohorts import ENVIRONMENT
from Testing.slicer_host.application import Host
from Testing.slicer_host.window import Window, wait_until

PARTS = {
    "targets": time_targets,
    **{
        f"{name}-{size}": partial(time_part, size)
        for name, time_part in (
            ("patient", time_patient_tab),
            ("study", time_study_tab),
            ("console", time_console),
        )
        for size in ("small", "large")
    },
    "many-subjects": partial(time_large_result, inputs.make_many_subjects_result),
    "many-features": partial(time_large_result, inputs.make_many_features_result),
}


class Session:
    """A host that has just opened the module, with the command line's `arguments`."""

    def __init__(self, arguments):
        self.host = host = Host()
        self.scratch, self.cache_directory = host.temporary, arguments.keep or host.temporary
        self.options = {"params": arguments.params.absolute()} if arguments.params else {}
        self.flags = ["--params", arguments.params] if arguments.params else []
        self._subject_count = arguments.subjects
        module = host.load_module("RadiomicStability")
        self._compile_kernels()
        self.clock = Clock(host, arguments.profile, arguments.cpu)
        self.clock.time_once(
            "Open the module, with its background imports",
            Window,
            host,
            module.RadiomicStabilityWidget,
        )
        (self.window,) = host.windows
        image, mask = map(requirements.require_data, inputs.PATIENTS["small"])
        case = {"image": image, "mask": mask, "out": self.scratch / "warm-worker", "report": False}
        job = self.window.widget.logic.start("assess_case", case)
        self.clock.time_once("Until the worker is warm", wait_until, job.poll)

    def enter_parameter_file(self):
        self.window.enter("paramsPath", self.options.get("params", ""))

    def write_manifest(self, size):
        return inputs.write_manifest(inputs.COHORTS[size], self.scratch, 1, self._subject_count)

    def _compile_kernels(self):
        """Run one case from the command line, which shares the worker's numba and its cache."""
        from RadiomicStabilitySlicer.worker.dependencies import get_private_directory

        paths = [str(get_private_directory()), ENVIRONMENT["PYTHONPATH"]]
        ENVIRONMENT["PYTHONPATH"] = os.pathsep.join(paths)
        files = map(requirements.require_data, inputs.PATIENTS["small"])
        measure_radstab("case", *files, *self.flags, "--out", self.scratch / "warm")


def run_part(name, arguments):
    print(f"\n| {name} | Seconds | Blocked | Command line |\n|---|---|---|---|", flush=True)
    session = Session(arguments)
    PARTS[name](session)
    session.window.close()
    assert not (faults := session.host.take_faults()), faults


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--params", type=Path, help="a pyradiomics parameter file")
    parser.add_argument("--subjects", type=int, help="use only the first subjects of each cohort")
    parser.add_argument("--keep", type=Path, help="a directory that keeps the two large results")
    parser.add_argument("--cpu", action="store_true", help="count only Slicer's own CPU time")
    parser.add_argument("--profile", nargs="*", default=(), help="words of actions to profile")
    arguments = parser.parse_args()
    if len(arguments.parts) == 1:
        run_part(arguments.parts[0], arguments)
        return
    options = [word for word in sys.argv[1:] if word not in arguments.parts]
    for name in arguments.parts or PARTS:  # Each in a Slicer that has just started.
        subprocess.run([sys.executable, "-m", __spec__.name, name, *options], check=True)


if __name__ == "__main__":
    main()
