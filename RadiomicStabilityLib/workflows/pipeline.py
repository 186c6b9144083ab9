"""Produces a result directory from images, from a previous result, or from a feature table.

Modules that need pandas are imported late, so that importing it never delays the workers.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from RadiomicStabilityLib.errors import InputError, format_error_message, log_unexpected_error
from RadiomicStabilityLib.keywords import StrPath
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.protocols.base import StudyProtocol
from RadiomicStabilityLib.study.cohort import Cohort
from RadiomicStabilityLib.study.execution.executors import Executor
from RadiomicStabilityLib.study.execution.runner import Runner
from RadiomicStabilityLib.study.inputs.settings import SettingsOverrides
from RadiomicStabilityLib.study.problems import Problem
from RadiomicStabilityLib.study.storage.code_hash import hash_library_code
from RadiomicStabilityLib.study.storage.hashing import InputDigests, hash_values
from RadiomicStabilityLib.study.storage.metadata import Provenance, ResultKind
from RadiomicStabilityLib.study.storage.provenance import (
    build_cohort_provenance,
    build_reanalysis_provenance,
)
from RadiomicStabilityLib.study.storage.record_store import RecordStore
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.study.storage.result_directory import (
    ResultDirectory,
    lock_result_directory,
)
from RadiomicStabilityLib.utils.temporary_directory import TemporaryResultDirectory
from RadiomicStabilityLib.utils.threads import use_threads
from RadiomicStabilityLib.workflows.measurement import (
    MeasuredSubstudy,
    load_substudies,
    measure_substudies,
)
from RadiomicStabilityLib.workflows.substudies import list_substudies, select_single_modality

if TYPE_CHECKING:
    from RadiomicStabilityLib.study.feature_table import FeatureTable
    from RadiomicStabilityLib.workflows.export import AnalyzedSubstudy

_MAX_ANALYSIS_THREADS = 4  # More would mostly wait for the GIL.


@dataclass(frozen=True, kw_only=True)
class StudyPipeline:
    """The protocol, the output directory and the executor of one call."""

    protocol: StudyProtocol[Any]
    output_directory: Path
    executor: Executor
    progress: Progress
    has_report: bool
    has_strata: bool = True
    input_files: Sequence[Path] = ()
    """The files that the call reads, which its result must not replace."""
    temporary_directory: TemporaryResultDirectory | None = None
    """The owner of `output_directory`, if the caller named none."""
    shared_runner: Runner | None = None
    """A runner of the same cohort, whose input hashes and stored tasks are reused."""

    def measure_cohort(
        self, cohort: Cohort, kind: ResultKind, reference: Result | None = None
    ) -> Result:
        """Run a study or a case, computing only what the output directory does not contain.

        `reference` is a finished study from which to project one patient's ICC.
        """
        if kind == "study":
            cohort = self.protocol.prepare_cohort(cohort)
        if reference:
            _validate_reference(reference, self.protocol)
        pipeline = replace(self, protocol=select_single_modality(cohort, self.protocol))
        substudies, shared = list_substudies(cohort, pipeline.protocol), self.shared_runner
        self.progress("Reading inputs", 0, 1)
        inputs = shared.inputs if shared else InputDigests(cohort.iterate_sources())
        self.progress("Reading inputs", 1, 1)
        provenance = build_cohort_provenance(
            cohort, inputs, kind, self.protocol.name, self.output_directory
        )
        fingerprint = self._compute_fingerprint(cohort, inputs, provenance, reference)
        with self._lock_directory(provenance) as directory:
            if not directory.is_up_to_date(fingerprint):
                cache = shared.directory.records if shared else None
                runner = Runner(cohort, inputs, directory, self.executor, self.progress, cache)
                provenance = replace(provenance, fingerprint=fingerprint)
                measured = measure_substudies(runner, substudies, provenance, reference)
                pipeline._analyze_and_publish(
                    directory, measured, provenance, reference, cohort.timepoints
                )
            return self._open_result()

    def reanalyze_result(
        self, previous_result: Result, subjects: Collection[str] | None = None
    ) -> Result:
        """Compute new statistics from the tables of `previous_result`, without reading an image."""
        from RadiomicStabilityLib.study.analysis.subject_subset import select_provenance

        provenance = build_reanalysis_provenance(previous_result, self.output_directory)
        subject_count = previous_result.metadata.counts.subjects
        if provenance.kind == "case" and previous_result.metadata.counts.lesions == 1:
            raise InputError("one lesion has no ICC to analyze again", previous_result.folder)
        if (
            previous_result.labels
            and previous_result.folder.resolve() == self.output_directory.resolve()
        ):
            raise InputError(
                "is part of a study; analyze the whole study, or choose another out",
                previous_result.folder,
            )
        if subjects is not None:
            subjects = set(subjects)
            provenance = select_provenance(provenance, subjects, subject_count)
        measured = list(load_substudies(previous_result, self.protocol, provenance, subjects))
        with self._lock_directory(provenance) as directory:
            records = RecordStore(previous_result.records.directory, provenance.lesions)
            directory.copy_records(records.list_files())
            self._analyze_and_publish(directory, measured, provenance)
            return self._open_result()

    def analyze_table(
        self, table: FeatureTable, notes: Sequence[Problem], provenance: Provenance
    ) -> Result:
        """Compute statistics from a feature table that other software extracted."""
        from RadiomicStabilityLib.study.execution.assembly import (
            MeasurementTables,
            build_problems_table,
            build_variants_table,
        )

        measurements = MeasurementTables(
            table, build_variants_table([]), build_problems_table(notes)
        )
        with self._lock_directory(provenance) as directory:
            measured = MeasuredSubstudy(self.protocol, measurements, provenance)
            self._analyze_and_publish(directory, [measured], provenance)
            return self._open_result()

    def _open_result(self) -> Result:
        result = Result(self.output_directory)
        if self.temporary_directory:
            self.temporary_directory.bind_lifetime(result)
        return result

    def _lock_directory(self, provenance: Provenance) -> AbstractContextManager[ResultDirectory]:
        return lock_result_directory(
            self.output_directory, provenance.title, provenance.members, self.input_files
        )

    def _analyze_and_publish(
        self,
        directory: ResultDirectory,
        measured: Sequence[MeasuredSubstudy],
        provenance: Provenance,
        reference: Result | None = None,
        timepoints: Sequence[str] = (),
    ) -> None:
        """Analyze `measured` and the changes between `timepoints`, and store the result."""
        from RadiomicStabilityLib.workflows.substudy_analysis import SubstudyAnalyzer

        analyzer = SubstudyAnalyzer(
            self.executor, self.progress, directory.records, reference, self.has_strata
        )
        with use_threads(min(self.executor.core_count, _MAX_ANALYSIS_THREADS)):
            analyses, omitted = analyzer.analyze_all(measured, timepoints)
        if omitted or not all(item.provenance.fingerprint for item in measured):
            provenance = replace(provenance, fingerprint=None)
        provenance = replace(
            provenance, omitted_substudies=[*provenance.omitted_substudies, *omitted]
        )
        self._publish_result(directory, analyses, provenance)

    def _publish_result(
        self,
        directory: ResultDirectory,
        analyses: Sequence[AnalyzedSubstudy],
        provenance: Provenance,
    ) -> None:
        self.progress("Writing results", 0, 1)
        report_error = None
        with directory.stage_result(self.progress) as staging_directory:
            self._write_tables(staging_directory, analyses, provenance)
            try:
                if self.has_report:
                    _write_report(Result(staging_directory, records=directory.records), analyses)
            except OSError:
                raise
            except Exception as error:  # The tables are published even if a figure fails.
                log_unexpected_error(report_error := error)
                self._write_tables(
                    staging_directory, analyses, replace(provenance, fingerprint=None)
                )
        if report_error:
            cause = (
                "the tables are written, but the report failed: "
                f"{format_error_message(report_error)}"
            )
            raise InputError(cause, self.output_directory) from report_error
        self.progress("Writing results", 1, 1)

    def _write_tables(
        self, directory: Path, analyses: Sequence[AnalyzedSubstudy], provenance: Provenance
    ) -> None:
        from RadiomicStabilityLib.workflows.export import write_combined_result, write_result

        first = analyses[0]
        if first.provenance.labels:
            write_combined_result(directory, analyses, self.protocol, provenance)
        else:
            stored = replace(first.provenance, fingerprint=provenance.fingerprint)
            write_result(directory, replace(first, provenance=stored))

    def _compute_fingerprint(
        self, cohort: Cohort, inputs: InputDigests, provenance: Provenance, reference: Result | None
    ) -> str:
        return hash_values(
            provenance,
            [inputs.hash_lesion(lesion) for lesion in cohort.lesions],
            [cohort.get_source_name(source) for source in cohort.iterate_sources()],
            [reading.columns for lesion in cohort.lesions for reading in lesion.readings],
            sorted(cohort.problems),
            cohort.timepoints,
            self.protocol.settings.model_dump_json(),
            reference and reference.metadata.files,
            self.has_report,
            hash_library_code(),
        )


@contextmanager
def open_pipeline(
    protocol: StudyProtocol[Any],
    executor: Executor,
    out: StrPath | None,
    report: bool | None,
    progress: Progress | None,
    input_files: Sequence[Path],
) -> Iterator[StudyPipeline]:
    """Yield a pipeline for the arguments of a public function, then close `executor`.

    If `out` is None, the result is stored in a temporary directory that is deleted with it.
    """
    has_report = out is not None if report is None else report
    temporary_directory = None
    if out is None:
        temporary_directory = TemporaryResultDirectory()
        out = temporary_directory.path
    try:
        with executor, open_progress_display(progress) as progress_callback:
            yield StudyPipeline(
                protocol=protocol,
                output_directory=Path(out).absolute(),
                executor=executor,
                progress=progress_callback,
                has_report=has_report,
                input_files=input_files,
                temporary_directory=temporary_directory,
            )
    except BaseException:
        if temporary_directory:
            temporary_directory.remove()
        raise


def list_input_files(overrides: SettingsOverrides, *inputs: object) -> list[Path]:
    """Return those of `inputs`, the parameter file and the signature that are paths."""
    candidates = (*inputs, overrides.params, overrides.values.get("signature"))
    return [Path(path) for path in candidates if isinstance(path, str | os.PathLike)]


def _write_report(result: Result, analyses: Sequence[AnalyzedSubstudy]) -> None:
    from RadiomicStabilityLib.report.render import write_report

    pairs = zip(result.substudies, analyses, strict=True)
    sections = [analysis.protocol.build_report_section(view) for view, analysis in pairs]
    write_report(result, *sections)


def _validate_reference(reference: Result, protocol: StudyProtocol[Any]) -> None:
    """Refuse a `reference` whose extraction settings would make a projected ICC invalid."""
    metadata = reference.metadata
    if metadata.kind != "study" or metadata.by or metadata.protocol != protocol.name:
        cause = f"a reference must be a {protocol.name} study or substudy of a single group"
        raise InputError(cause, reference.folder)
    if metadata.compared_timepoints:
        raise InputError("a reference must be one time point, not a change", reference.folder)
    stored = protocol.settings_model.model_validate(reference.settings)
    requested = protocol.settings
    if any(
        getattr(stored, name) != getattr(requested, name)
        for name in ("extraction", "bin_range", "regions")
    ):
        cause = "the reference study used other extraction settings; omit yours to use the study's"
        raise InputError(cause, reference.folder)
    if set(stored.binnings).isdisjoint(requested.binnings):
        cause = (
            f"the reference study has none of these binnings, only {', '.join(metadata.binnings)}"
        )
        raise InputError(cause, reference.folder)
