"""`analyze`: statistics from a feature table, or again from a result."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard, Unpack

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.keywords import (
    AnalysisOptions,
    StrPath,
)
from RadiomicStabilityLib.progress import Progress
from RadiomicStabilityLib.protocols.selection import (
    resolve_protocol,
    resolve_table_protocol,
)
from RadiomicStabilityLib.study.execution.executors import SerialExecutor, create_executor
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    merge_settings_sources,
)
from RadiomicStabilityLib.study.storage.metadata import RUN_FILE
from RadiomicStabilityLib.study.storage.provenance import build_table_provenance
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.workflows.arguments import (
    open_result,
    validate_argument_types,
)
from RadiomicStabilityLib.workflows.pipeline import list_input_files, open_pipeline

if TYPE_CHECKING:
    import pandas as pd


@validate_argument_types
def analyze(
    table: StrPath | pd.DataFrame | Sequence[StrPath | pd.DataFrame] | Result,
    subject: str | None = None,
    condition: str | None = None,
    out: StrPath | None = None,
    *,
    subjects: Collection[str] | None = None,
    by: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    settings: FileOrMapping | None = None,
    report: bool | None = None,
    progress: Progress | None = None,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Compute ICCs and verdicts from any software's feature table, or again from a result.

    Parameters
    ----------
    table : str, path-like, pandas.DataFrame, list or Result
        A table with one row per subject and condition, whose numeric columns are the features; a
        list of tables, one per rater or scan; or a finished result or its directory.
    subject, condition : str, optional
        The table's column of subjects, and its column of raters or sessions. Required for a table.
        A list of tables needs only `subject`: they are raters, or scans with `condition="session"`.
    out : str or path-like, optional
        As for `run_study`. A directory that contains another table's result is refused.
    subjects : list of str, optional
        For a result: the subjects to analyze. The new result has only these, and needs its own
        `out`. Those that the manifest marks `test` still influence no verdict.
    by : str or list of str, optional
        The table's columns whose groups are analyzed separately.
    exclude : str or list of str, optional
        The table's columns to ignore, as names or as patterns such as `wavelet*`.
    settings, report, progress, **options
        As for `run_study`. For a result, only the settings of the statistics can change.

    Returns
    -------
    Result
        The new result.

    Raises
    ------
    InputError
        If an argument or the table is invalid, or `out` cannot be used.
    """
    overrides = merge_settings_sources(settings, options)
    group_columns, excluded_columns = _split_columns(by), _split_columns(exclude)
    if (
        condition == "variant"
        and not (group_columns or excluded_columns)
        and _is_stored_features(table)
    ):
        # One ICC over all variants would pool their sources, which only the result knows.
        table, subject, condition = Path(table).parent, None, None
    if isinstance(table, Result) or (isinstance(table, str | os.PathLike) and Path(table).is_dir()):
        if subject or condition or group_columns or excluded_columns:
            raise InputError("subject, condition, by and exclude apply to a table, not to a result")
        previous_result = open_result(table)
        if subjects is not None:
            subjects = _resolve_subset(previous_result, subjects, out)
        protocol = resolve_protocol(overrides, previous_result)
        executor, input_files = create_executor(overrides.workers), list_input_files(overrides)
        with open_pipeline(protocol, executor, out, report, progress, input_files) as pipeline:
            return pipeline.reanalyze_result(previous_result, subjects)
    if subjects is not None:
        raise InputError("subjects applies to a result; drop the other rows of a table instead")
    sources: list[Any] = list(table) if isinstance(table, list | tuple) else [table]
    for source in sources:
        if isinstance(source, str | os.PathLike) and not Path(source).exists():
            raise InputError("there is no such table or result directory", source)
    from RadiomicStabilityLib.study.inputs.feature_table import read_feature_table
    from RadiomicStabilityLib.study.inputs.table_concatenation import concatenate_tables

    if len(sources) != 1 and subject:
        condition = condition or "rater"
        source = concatenate_tables(sources, subject, condition, group_columns, excluded_columns)
    elif subject and condition:
        source = sources[0]
    else:
        raise InputError("subject and condition are required: each names a column of the table")
    protocol, role = resolve_table_protocol(overrides, condition)
    feature_table, notes = read_feature_table(
        source, subject, condition, group_columns, role, excluded_columns
    )
    executor = create_executor(overrides.workers) if overrides.workers else SerialExecutor(None)
    input_files = list_input_files(overrides, *sources)
    with open_pipeline(protocol, executor, out, report, progress, input_files) as pipeline:
        provenance = build_table_provenance(source, protocol.name, pipeline.output_directory)
        return pipeline.analyze_table(feature_table, notes, provenance)


def _resolve_subset(result: Result, subjects: Collection[str], out: StrPath | None) -> list[str]:
    from RadiomicStabilityLib.study.analysis import subject_subset

    if out is not None and Path(out).resolve() == result.folder.resolve():
        raise InputError("holds all subjects; choose another out for some of them", out)
    subject_ids = subject_subset.resolve_subjects(result, subjects)
    subject_subset.warn_of_fitted_values(result, subject_ids)
    return subject_ids


def _is_stored_features(table: object) -> TypeGuard[StrPath]:
    """Return whether `table` is the features.csv in a result directory."""
    if not isinstance(table, str | os.PathLike):
        return False
    return Path(table).name == "features.csv" and Path(table).with_name(RUN_FILE).exists()


def _split_columns(columns: str | Sequence[str] | None) -> list[str]:
    if isinstance(columns, str):
        return [name for name in columns.split(",") if name.strip()]
    return [] if columns is None else list(columns)
