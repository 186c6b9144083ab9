"""`extract_cohort`: the feature matrix of a cohort, with no perturbation."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

import pandas as pd

from RadiomicStabilityLib.errors import InputError, InputWarning
from RadiomicStabilityLib.imaging.read import attach_path_to_errors
from RadiomicStabilityLib.keywords import StrPath, StudyOptions
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.execution.executors import create_executor
from RadiomicStabilityLib.study.execution.runner import Runner
from RadiomicStabilityLib.study.inputs.manifest import read_manifest
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    SettingsOverrides,
    merge_settings_sources,
)
from RadiomicStabilityLib.study.storage.csv_tables import write_table
from RadiomicStabilityLib.study.storage.hashing import InputDigests
from RadiomicStabilityLib.study.storage.matrix import list_selected_features
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.study.storage.result_directory import lock_result_directory
from RadiomicStabilityLib.utils.temporary_directory import TemporaryResultDirectory
from RadiomicStabilityLib.workflows.arguments import (
    open_result,
    validate_argument_types,
    validate_new_file,
)
from RadiomicStabilityLib.workflows.baseline_extraction import (
    Baselines,
    build_matrix,
    measure_with_reference,
    measure_with_settings,
)

_OPTIONS_WITH_REFERENCE = {"segment", "extractors"}
_MAX_NOTES = 20


@validate_argument_types
def extract_cohort(
    manifest: StrPath | pd.DataFrame,
    reference: StrPath | Result | None = None,
    *,
    out: StrPath | None = None,
    selected_only: bool = True,
    settings: FileOrMapping | None = None,
    progress: Progress | None = None,
    **options: Unpack[StudyOptions],
) -> pd.DataFrame:
    """Extract the feature matrix of a cohort, without perturbation.

    Parameters
    ----------
    manifest : str, path-like or pandas.DataFrame
        As for `run_study`. Each lesion's baseline is measured at the primary binning.
    reference : str, path-like or Result, optional
        A finished study, whose settings, fitted values and selection are applied.
    out : str or path-like, optional
        A CSV file to create, with the columns of matrix.csv. It must not exist.
    selected_only : bool, default True
        Whether to return only the features that `reference` selected.
    settings, progress, **options
        As for `run_study`. With `reference`, only `segment`, `workers` and the study's own
        `extractors` can be set.

    Returns
    -------
    pandas.DataFrame
        The matrix, as from `Result.get_matrix`. `attrs["failed_rows"]` counts the manifest's rows
        that could not be measured.

    Raises
    ------
    InputError
        If an argument is invalid, no row can be measured, or `out` exists.

    Warns
    -----
    InputWarning
        For each row that fails, and for images of another modality or intensity unit than those of
        `reference`. Notes on the input are status messages of `progress`.
    """
    if out is not None:
        validate_new_file(out)
    overrides = merge_settings_sources(settings, options)
    study = None if reference is None else open_result(reference)
    if study:
        _validate_reference(study, overrides, selected_only)
    protocol, cohort = resolve_protocol(overrides, study), read_manifest(manifest)
    temporary_directory = TemporaryResultDirectory()
    with (
        create_executor(overrides.workers) as executor,
        open_progress_display(progress) as progress_callback,
        lock_result_directory(temporary_directory.path, "matrix", []) as directory,
    ):
        inputs = InputDigests(cohort.iterate_sources())
        runner = Runner(cohort, inputs, directory, executor, progress_callback)
        measured, groups = (
            measure_with_reference(runner, study, overrides, selected_only)
            if study
            else measure_with_settings(runner, protocol)
        )
        problems = pd.concat([item.tables.problems for item in measured]).drop_duplicates()
        for note in _summarize_notes(problems):
            progress_callback(note, 0, 0)
    failures = problems.query("kind == 'row_failed'")
    if all(item.tables.table.rows.empty for item in measured):
        cause = failures["problem"].iloc[0]
        raise InputError(f"none of the {len(failures)} rows could be used. First, {cause}")
    matrix = build_matrix(measured, groups)
    if out is not None:
        with attach_path_to_errors(out):
            Path(out).parent.mkdir(parents=True, exist_ok=True)
            write_table(Path(out), matrix.to_frame())
    messages = [
        f"a row of subject {row.subject} was not measured: {row.problem}"
        for row in failures.itertuples()
    ]
    if study:
        messages += [message for item in measured for message in _compare_images(item, study)]
    for message in dict.fromkeys(messages):
        warnings.warn(message, InputWarning, stacklevel=3)  # The decorator adds one frame.
    matrix.features.attrs["failed_rows"] = len(failures)
    return matrix.features


def _validate_reference(study: Result, overrides: SettingsOverrides, selected_only: bool) -> None:
    if study.metadata.kind != "study":
        raise InputError(f"reference must be a study, not a {study.metadata.title}", study.folder)
    names = overrides.values.keys() - _OPTIONS_WITH_REFERENCE
    names |= {name for name in ("params", "protocol") if getattr(overrides, name) is not None}
    if names:
        raise InputError(f"reference supplies the settings, so {min(names)} cannot be set with it")
    if selected_only and not any(map(list_selected_features, study.substudies)):
        raise InputError(
            "selected no feature; analyze it with a lower threshold, or extract all features",
            study.folder,
        )


def _compare_images(measured: Baselines, study: Result) -> Iterator[str]:
    """Yield a message for each modality or intensity unit that no image of `study` has."""
    readings = measured.tables.table.readings
    view = next(view for view in study.substudies if view.labels == measured.labels)
    if readings is None or "readings" not in view.table_names:
        return
    for column in ("modality", "intensity_unit"):
        expected = set(view.table("readings").get(column, ())) - {""}
        for value in sorted(set(readings[column]) - {"", *expected}) if expected else ():
            subjects = readings.loc[readings[column] == value, "subject"]
            yield (
                f"{len(subjects)} rows, the first of subject {subjects.iloc[0]}, have the {column} "
                f"{value}, but the reference study has {' and '.join(sorted(expected))}"
            )


def _summarize_notes(problems: pd.DataFrame) -> Iterator[str]:
    """Yield a message for each of the first few distinct notes."""
    notes = problems[problems["kind"] == "note"].groupby("problem")["subject"].unique()
    for note, subjects in notes[:_MAX_NOTES].items():
        others = f" and {len(subjects) - 1} more" if len(subjects) > 1 else ""
        yield f"subject {subjects[0]}{others}: {note}" if subjects[0] else str(note)
    if len(notes) > _MAX_NOTES:
        yield f"there are {len(notes) - _MAX_NOTES} more notes, which `check` lists"
