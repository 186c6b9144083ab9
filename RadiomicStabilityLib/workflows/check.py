"""A dry run, which describes each reading and predicts a study's problems and cost."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from RadiomicStabilityLib.keywords import (
    StrPath,
    StudyOptions,
)
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.protocols.base import StudyProtocol
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.analysis.context import add_label_columns
from RadiomicStabilityLib.study.cohort import Cohort, Lesion
from RadiomicStabilityLib.study.execution.assembly import (
    build_nullable_table,
    build_problems_table,
    find_duplicate_files,
    list_entry_problems,
)
from RadiomicStabilityLib.study.execution.cohort_statistics import (
    compute_cohort_statistics,
    make_partials_function,
)
from RadiomicStabilityLib.study.execution.compilation import compile_in_workers
from RadiomicStabilityLib.study.execution.dry_run import (
    DryRunRecord,
    benchmark_lesion,
    inspect_lesion,
)
from RadiomicStabilityLib.study.execution.executors import (
    Executor,
    create_executor,
)
from RadiomicStabilityLib.study.execution.loading import build_failure_entry
from RadiomicStabilityLib.study.execution.runner import check_size
from RadiomicStabilityLib.study.inputs.manifest import read_manifest
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    merge_settings_sources,
)
from RadiomicStabilityLib.study.plan import ORIGINAL, ExtractionPlan
from RadiomicStabilityLib.study.storage.hashing import InputDigests
from RadiomicStabilityLib.workflows.arguments import validate_argument_types
from RadiomicStabilityLib.workflows.measurement import label_progress
from RadiomicStabilityLib.workflows.substudies import Substudy, list_substudies

_CASE_COLUMNS = (
    *("subject", "lesion", "rater", "session", "usable", "size", "spacing_mm", "oblique"),
    *("labels", "voxels", "gray_levels", "suggested_width", "lost_variants"),
)


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """The prediction of what `run_study` would do with a manifest.

    Attributes
    ----------
    cases : pandas.DataFrame
        One row per reading and region. `gray_levels` has one number per binning; `size` is x by y
        by z.
    problems : pandas.DataFrame
        The predicted content of problems.csv.
    protocol : str
        The protocol's name.
    binnings : list of str
        The binnings' labels.
    variants, features : int
        The number of variants per lesion, and of features per measurement.
    workers : int
        The number of workers that the study would use.
    seconds : float
        The estimated time to measure all lesions with `workers`, excluding the statistics.
    memory_bytes : int
        The peak memory of one worker on the largest lesion.
    """

    cases: pd.DataFrame
    problems: pd.DataFrame
    protocol: str
    binnings: list[str]
    variants: int
    features: int
    workers: int
    seconds: float
    memory_bytes: int

    @property
    def failed_rows(self) -> int:
        """The number of manifest rows that would fail."""
        return int((self.problems["kind"] == "row_failed").sum())


@validate_argument_types
def check(
    manifest: StrPath | pd.DataFrame,
    protocol: str | None = None,
    *,
    settings: FileOrMapping | None = None,
    progress: Progress | None = None,
    **options: Unpack[StudyOptions],
) -> CheckResult:
    """Predict the problems and the cost of `run_study`, without writing any file.

    Parameters
    ----------
    manifest, protocol, settings, progress, **options
        As for `run_study`.

    Returns
    -------
    CheckResult
        A description of each reading, the problems, and the estimated time and memory.

    Raises
    ------
    InputError
        If an argument or the manifest is invalid.
    """
    overrides = merge_settings_sources(settings, {"protocol": protocol, **options})
    study_protocol, cohort = resolve_protocol(overrides), read_manifest(manifest)
    with (
        create_executor(overrides.workers) as executor,
        open_progress_display(progress) as progress_callback,
    ):
        return check_study(cohort, study_protocol, executor, progress_callback)


def check_study(
    cohort: Cohort, protocol: StudyProtocol[Any], executor: Executor, progress: Progress
) -> CheckResult:
    """Inspect every lesion of `cohort` and time up to three of them, without writing any file."""
    substudies = list_substudies(protocol.prepare_cohort(cohort), protocol)
    inputs = InputDigests(cohort.iterate_sources())
    results = [_check_substudy(substudy, inputs, executor, progress) for substudy in substudies]
    if len(results) == 1:
        return results[0]

    def concatenate_tables(name: str) -> pd.DataFrame:
        pairs = zip(results, substudies, strict=True)
        tables = [add_label_columns(getattr(result, name), item.labels) for result, item in pairs]
        return pd.concat(tables, ignore_index=True)

    return CheckResult(
        cases=concatenate_tables("cases"),
        problems=concatenate_tables("problems"),
        protocol=protocol.name,
        binnings=list(dict.fromkeys(label for result in results for label in result.binnings)),
        variants=max(result.variants for result in results),
        features=max(result.features for result in results),
        workers=max(result.workers for result in results),
        seconds=sum(result.seconds for result in results),
        memory_bytes=max(result.memory_bytes for result in results),
    )


def _check_substudy(
    substudy: Substudy, inputs: InputDigests, executor: Executor, progress: Progress
) -> CheckResult:
    cohort, protocol, lesions = substudy.cohort, substudy.protocol, substudy.cohort.lesions
    progress = label_progress(progress, substudy.labels)
    cohort_statistics, problems = compute_cohort_statistics(
        substudy.fitting_cohort,
        protocol.settings.build_base_plan({}),
        protocol.get_cohort_statistics(),
        make_partials_function(executor, progress),
    )
    cohort_statistics |= protocol.measure_design(
        substudy.fitting_cohort, make_partials_function(executor, progress)
    )
    plan = protocol.build_validated_plan(cohort_statistics)
    check_size(lesions, plan)
    dry_runs: dict[int, DryRunRecord] = {}
    for index, dry_run in executor.map(inspect_lesion, [(lesion, plan) for lesion in lesions]):
        dry_runs[index] = (
            DryRunRecord([build_failure_entry(0, dry_run)], 0)
            if isinstance(dry_run, BaseException)
            else dry_run
        )
        progress("Checking lesions", len(dry_runs), len(lesions))
    pairs = [(lesion, dry_runs[index]) for index, lesion in enumerate(lesions)]
    problems += [*cohort.problems, *find_duplicate_files(cohort, inputs)]
    problems += [
        problem
        for lesion, dry_run in pairs
        for entry in dry_run.entries
        for problem in list_entry_problems(cohort, lesion, entry)
    ]
    seconds, memory_bytes = _estimate_cost(pairs, plan, executor, progress)
    workers = min(executor.workers, len(lesions))
    return CheckResult(
        cases=build_nullable_table(
            [case for pair in pairs for case in _describe_readings(*pair)], _CASE_COLUMNS
        ),
        problems=build_problems_table(problems),
        protocol=protocol.name,
        binnings=[binning.label for binning in plan.binnings],
        variants=len(plan.sources),
        features=len(plan.extraction.list_feature_names()),
        workers=workers,
        seconds=max([sum(seconds) / workers, *seconds]),
        memory_bytes=memory_bytes,
    )


def _describe_readings(lesion: Lesion, dry_run: DryRunRecord) -> Iterator[dict[str, Any]]:
    failed_variants = [
        entry for entry in dry_run.entries if entry.variant != ORIGINAL and entry.status != "ok"
    ]
    for entry in (entry for entry in dry_run.entries if entry.variant == ORIGINAL):
        reading = lesion.readings[entry.reading]
        yield entry.details | {
            "subject": lesion.subject,
            "lesion": lesion.name,
            "rater": reading.rater,
            "session": reading.session,
            "usable": entry.status == "ok",
            "lost_variants": sum(variant.reading == entry.reading for variant in failed_variants),
        }


def _estimate_cost(
    pairs: list[tuple[Lesion, DryRunRecord]],
    plan: ExtractionPlan,
    executor: Executor,
    progress: Progress,
) -> tuple[list[float], int]:
    """Return each lesion's estimated seconds, and the peak memory in bytes.

    The times are interpolated from those of the smallest, the median and the largest lesion.
    """
    usable = [pair for pair in pairs if pair[1].entries[0].status == "ok"]
    usable.sort(key=lambda pair: pair[1].entries[0].details["voxels"])
    if not usable:
        return [], 0
    voxel_counts = [dry_run.entries[0].details["voxels"] for _, dry_run in usable]
    sample_indices = sorted({0, len(usable) // 2, len(usable) - 1})
    compile_in_workers(executor, len(sample_indices), plan, progress)
    calls = [(usable[index][0], plan) for index in sample_indices]
    costs = {
        sample_indices[call_index]: cost
        for call_index, cost in executor.map(benchmark_lesion, calls)
        if isinstance(cost, tuple)
    }
    if not costs:
        return [], 0
    timed_indices = sorted(costs)
    seconds = np.interp(
        voxel_counts, [voxel_counts[i] for i in timed_indices], [costs[i][0] for i in timed_indices]
    )
    # Reading a large image can cost more than its small lesion suggests.
    seconds = np.maximum(seconds, [dry_run.seconds for _, dry_run in usable])
    return seconds.tolist(), max(memory_bytes for _, memory_bytes in costs.values())
