"""Every command, protocol and public Python call, on a small and a large input.

python -m Testing.benchmarks.entry_points [WORD ...] [--params DIRECTORY] [--size small]

A command is timed as a whole process, and stands for the Python function that it calls. The calls
of `python_calls` follow, in this process, each after an untimed call that imports and compiles.
A command that is the first to use a kernel includes its compilation, so use a second run's times.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from Testing.benchmarks.commands import matches_words, measure_call, measure_radstab
from Testing.benchmarks.inputs import write_diffusion_image, write_feature_table, write_manifest
from Testing.helpers.cohorts import ENVIRONMENT
from Testing.helpers.requirements import require_data

SIZES = ("small", "large")


class Input(NamedTuple):
    description: str
    prepare_arguments: Callable
    """Takes a scratch directory, and returns the command's arguments that name the input."""


def define_files(description, *names):
    return Input(description, lambda _: [require_data(name) for name in names])


def define_cohorts(name, *subject_counts):
    return [
        Input(
            f"{count} of {name}",
            lambda directory, count=count: [
                write_manifest(directory, f"{name}/manifest.csv", count)
            ],
        )
        for count in subject_counts
    ]


def define_result(cohort):
    @cache
    def run_study(directory):
        out = create_output_path(directory)
        measure_radstab("run", *cohort.prepare_arguments(directory), "--out", out)
        return [out]

    return Input(cohort.description, run_study)


def define_table(row_count, feature_count):
    design = ["--subject", "subject", "--condition", "rater"]
    return Input(
        f"{row_count:,} x {feature_count:,}",
        lambda directory: [write_feature_table(directory, row_count, feature_count), *design],
    )


def define_diffusion_image(side):
    return Input(
        f"{side} x {side} x 30", lambda directory: [write_diffusion_image(directory, side)]
    )


def create_output_path(directory, name="result"):
    return Path(tempfile.mkdtemp(dir=directory)) / name


NO_INPUT = [define_files("")]
LESIONS = [
    define_files(
        "453 voxels", *(f"pyradiomics-baseline/brain2_{part}.nrrd" for part in ("image", "label"))
    ),
    define_files(
        "125,256 voxels",
        *(f"ibsi1/ct_phantom_NONCOMMERCIAL/{part}.nii.gz" for part in ("image", "mask")),
    ),
]
CT_COHORTS = define_cohorts("lidc-4raters", 5, 25)
PET_COHORTS = define_cohorts("sts-pet", 2, 10)
RESULTS = [define_result(cohort) for cohort in CT_COHORTS]
ARRAYS = [Input("40 x 100", lambda _: [40, 100]), Input("400 x 1,000", lambda _: [400, 1000])]

COMMANDS = {
    "--help": NO_INPUT,
    "demo": NO_INPUT,
    "scan": [
        define_files("2 DICOM series", "formats/dicom_rtstruct"),
        define_files("600 NIfTI files", "lidc-4raters"),
    ],
    "adc": [define_diffusion_image(32), define_diffusion_image(256)],
    "extract IMAGE MASK": LESIONS,
    "extract MANIFEST": CT_COHORTS,
    "case": LESIONS,
    "map": LESIONS,
    "map --stability --feature glcm_Contrast": LESIONS,
    "check": CT_COHORTS,
    "run": CT_COHORTS,
    "compare": define_cohorts("lidc-4raters", 5, 15),
    "calibrate": define_cohorts("lidc-4raters", 10, 25),
    "analyze RUN_DIR --threshold 0.75": RESULTS,
    "analyze TABLE": [define_table(40, 100), define_table(400, 1000)],
    "figures": RESULTS,
    "export-masks": RESULTS,
    "run --protocol translation": PET_COHORTS,
    "run --protocol chain": PET_COHORTS,
    "run --protocol quantization": CT_COHORTS,
    "run --protocol resampling": CT_COHORTS,
    "run --protocol retest": define_cohorts("prostatex-rescan", 5, 25),
    "run --protocol margins": define_cohorts("prostatex-raters", 3, 15),
}
"""The small and the large input of each command line. Upper-case words stand for the input."""

WHOLE_COHORT_COMMANDS = {
    "run": [
        define_files(f"whole {name}", f"{name}/manifest.csv")
        for name in ("lidc-4raters", "sts-pet", "sts-mr-t1")
    ],
    "run --protocol margins": [
        define_files("whole lidc-4raters", "lidc-4raters/manifest_consensus.csv"),
        define_files("whole sts-pet", "sts-pet/manifest.csv"),
    ],
}
"""These take minutes, so they run only with `--size whole`."""

PARAMETER_FILES = ("Params.yaml", "exampleCT.yaml", "exampleMR_*.yaml")
OUTPUT_NAMES = {"scan": "out.csv", "extract": "out.csv", "adc": "out.nrrd", "calibrate": "out.yaml"}


def list_parameter_commands(params_directory):
    """Return the commands that use pyradiomics' example parameter files."""
    files = [file for name in PARAMETER_FILES for file in sorted(params_directory.glob(name))]
    if not files:
        raise SystemExit(f"{params_directory} has none of {', '.join(PARAMETER_FILES)}")
    commands = {f"extract IMAGE MASK --params {file.name}": LESIONS for file in files}
    for file in files:
        name = "prostatex-raters" if "MR" in file.name else "lidc-4raters"
        commands[f"run --params {file.name}"] = define_cohorts(name, 5)
    return commands


def measure_command_line(command_line, source, directory, params_directory=None):
    command, *options = (word for word in command_line.split() if not word.isupper())
    options = [params_directory / word if word.endswith(".yaml") else word for word in options]
    if not command_line.startswith(("--help", "check", "extract IMAGE")):
        options += ["--out", create_output_path(directory, OUTPUT_NAMES.get(command, "result"))]
    return measure_radstab(command, *source.prepare_arguments(directory), *options)


def print_row(title, description, cost):
    print(
        f"| {title} | {description} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} "
        f"| {cost.gigabytes:.2f} |",
        flush=True,
    )


def select_rows(rows, arguments):
    """Yield the title and input of each row that the words and the size select."""
    for title, sources in rows.items():
        for index, source in enumerate(sources):
            has_size = arguments.size not in SIZES or index == SIZES.index(arguments.size)
            if has_size and matches_words(f"{title} {source.description}", arguments.words):
                yield title, source


def print_commands(arguments, directory):
    commands = COMMANDS | (list_parameter_commands(arguments.params) if arguments.params else {})
    print("| Command | Input | Seconds | CPU seconds | GB |\n|---|---|---|---|---|")
    if arguments.compile:
        ENVIRONMENT["NUMBA_CACHE_DIR"] = os.fspath(directory / "cache")
        cost = measure_command_line("extract IMAGE MASK", LESIONS[0], directory)
        print_row("extract IMAGE MASK, with compilation", LESIONS[0].description, cost)
        del ENVIRONMENT["NUMBA_CACHE_DIR"]
    rows = WHOLE_COHORT_COMMANDS if arguments.size == "whole" else commands
    for title, source in select_rows(rows, arguments):
        cost = measure_command_line(title, source, directory, arguments.params)
        print_row(f"`{title}`", source.description, cost)


def print_calls(arguments, directory):
    # Imported last, because a child process starts at its parent's peak memory.
    from Testing.benchmarks import python_calls

    print("\n| Call | Input | Seconds | CPU seconds | Added GB |\n|---|---|---|---|---|")
    for fixture_type, calls, sources in (
        (python_calls.LesionFixture, python_calls.LESION_CALLS, LESIONS),
        (python_calls.ResultFixture, python_calls.RESULT_CALLS, RESULTS),
        (python_calls.TableFixture, python_calls.TABLE_CALLS, ARRAYS),
    ):
        get_fixture = cache(fixture_type)
        for title, source in select_rows(dict.fromkeys(calls, sources), arguments):
            fixture = get_fixture(directory, *source.prepare_arguments(directory))
            calls[title](get_fixture(directory, *sources[0].prepare_arguments(directory)))
            cost = measure_call(partial(calls[title], fixture))
            print_row(f"`{title}`", source.description, cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="run the rows whose title or input has a word")
    parser.add_argument("--params", type=Path, help="pyradiomics' examples/exampleSettings")
    parser.add_argument("--size", choices=[*SIZES, "whole"], help="default: small and large")
    parser.add_argument("--compile", action="store_true", help="also time an empty numba cache")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print_commands(arguments, Path(directory))
        if arguments.size != "whole":
            print_calls(arguments, Path(directory))


if __name__ == "__main__":
    main()
