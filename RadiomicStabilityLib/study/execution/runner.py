"""Runs the lesion tasks and stores their records, reusing those that are already stored."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.intensity_unit import IntensityUnit
from RadiomicStabilityLib.progress import Progress
from RadiomicStabilityLib.study.cohort import Cohort, Lesion
from RadiomicStabilityLib.study.execution.cohort_statistics import (
    LesionPartials,
    StatisticsByName,
    make_partials_function,
)
from RadiomicStabilityLib.study.execution.compilation import compile_in_workers
from RadiomicStabilityLib.study.execution.executors import Executor
from RadiomicStabilityLib.study.execution.lesion_task import measure_lesion
from RadiomicStabilityLib.study.execution.loading import build_failure_entry
from RadiomicStabilityLib.study.plan import ExtractionPlan
from RadiomicStabilityLib.study.storage.code_hash import hash_task_code
from RadiomicStabilityLib.study.storage.hashing import InputDigests, hash_values
from RadiomicStabilityLib.study.storage.record import DAMAGED, LesionRecord
from RadiomicStabilityLib.study.storage.result_directory import ResultDirectory

MAX_VALUES = 2_000_000_000
_MODIFIED_INPUT_ERROR = InputError("one of its files changed while the study ran; run it again")
_NOT_SUV_ERROR = InputError(
    "its PET values were not converted to SUV, while other lesions' were, so it is excluded"
)


@dataclass(frozen=True)
class Runner:
    """Runs each lesion as a pure task, and stores its result under a hash of the task's inputs."""

    cohort: Cohort
    inputs: InputDigests
    directory: ResultDirectory
    executor: Executor
    progress: Progress
    cache_directory: Path | None = None
    """Another runner's records, which are copied instead of being computed again."""

    def compute_partials(
        self, lesions: Sequence[Lesion], plan: ExtractionPlan, statistics: StatisticsByName
    ) -> Iterator[tuple[int, LesionPartials]]:
        """Yield each lesion's index and partial `statistics`, computing only those not stored."""
        task_digest = hash_values(
            plan.segment,
            plan.mask_threshold,
            plan.extraction.label,
            statistics,
            hash_task_code(statistics),
        )
        files = [self._resolve_record(lesion, task_digest, ".json") for lesion in lesions]
        stored = [_load_partials(file) for file in files]
        yield from ((index, partials) for index, partials in enumerate(stored) if partials)
        missing_indices = [index for index, partials in enumerate(stored) if not partials]
        compute = make_partials_function(self.executor, self.progress)
        missing_lesions = [lesions[index] for index in missing_indices]
        for task_index, partials in compute(missing_lesions, plan, statistics):
            index = missing_indices[task_index]
            partials = (
                _MODIFIED_INPUT_ERROR if self.inputs.is_modified(lesions[index]) else partials
            )
            if isinstance(partials, dict):
                self.directory.write_atomically(files[index], json.dumps(partials).encode())
            yield index, partials

    def measure_lesions(self, plan: ExtractionPlan) -> list[Path]:
        """Return the path of each lesion's record, in the order of the cohort."""
        lesions = self._list_records(plan)
        units = {file: stored for file in lesions if (stored := load_units(file)) is not None}
        if plan.extractors:
            _validate_extractors(plan)
            units = {}  # No hash covers all that a function depends on, such as a model's weights.
        if missing := [(lesion, file) for file, lesion in lesions.items() if file not in units]:
            units.update(self._compute_records(missing, plan))
        training_files = (file for file, lesion in lesions.items() if not lesion.is_test)
        if any(IntensityUnit.SUV_BODY_WEIGHT in units[file] for file in training_files):
            for file in lesions:
                if IntensityUnit.PET_UNCONVERTED in units[file]:
                    self._exclude_unconverted_pet(file)
        return list(lesions)

    def _list_records(self, plan: ExtractionPlan) -> dict[Path, Lesion]:
        check_size(self.cohort.lesions, plan)
        task_digest = hash_values(plan, hash_task_code(replace(plan, extractors=())))
        return {
            self._resolve_record(lesion, task_digest, ".npz"): lesion
            for lesion in self.cohort.lesions
        }

    def _compute_records(
        self, missing: list[tuple[Lesion, Path]], plan: ExtractionPlan
    ) -> Iterator[tuple[Path, set[str]]]:
        """Store each record as it completes, and yield its path and intensity units."""
        # The largest lesions start first, so that the workers finish at about the same time.
        missing.sort(key=lambda pair: -self.inputs.get_input_size(pair[0]))
        compile_in_workers(self.executor, len(missing), plan, self.progress)
        total = len(self.cohort.lesions)
        self.progress("Measuring lesions", total - len(missing), total)
        thread_count = self.executor.count_threads(len(missing))
        calls = [(lesion, plan, thread_count) for lesion, _ in missing]
        results = self.executor.map(measure_lesion, calls)
        for done_count, (task_index, result) in enumerate(results, start=total - len(missing) + 1):
            lesion, file = missing[task_index]
            result = _MODIFIED_INPUT_ERROR if self.inputs.is_modified(lesion) else result
            if isinstance(result, BaseException):
                result = _serialize_failure(result), set()
            content, units = result
            self.directory.write_atomically(file, content)
            self.progress("Measuring lesions", done_count, total)
            yield file, units

    def _exclude_unconverted_pet(self, file: Path) -> None:
        """Replace a record by a failure, retaining the notes that say why conversion failed."""
        notes = [
            note
            for entry in LesionRecord.load(file).entries
            if entry.intensity_unit == IntensityUnit.PET_UNCONVERTED
            for note in entry.notes
        ]
        self.directory.write_atomically(
            file, _serialize_failure(_NOT_SUV_ERROR, list(dict.fromkeys(notes)))
        )

    def _resolve_record(self, lesion: Lesion, task_digest: str, suffix: str) -> Path:
        """Return the path of a task's stored result, after copying it from `cache_directory`."""
        name = hash_values(self.inputs.hash_lesion(lesion), task_digest)[:32]
        file = self.directory.records / (name + suffix)
        cached_file = self.cache_directory and self.cache_directory / file.name
        if cached_file and cached_file.exists() and not file.exists():
            self.directory.write_atomically(file, cached_file.read_bytes())
        return file


def _validate_extractors(plan: ExtractionPlan) -> None:
    if names := [extractor.name for extractor in plan.extractors if extractor.function is None]:
        raise InputError(
            f"the settings name the extractors {', '.join(names)}, whose code is not stored; pass "
            "the functions as `extractors`, or an empty list to omit their features"
        )


def check_size(lesions: Sequence[Lesion], plan: ExtractionPlan) -> None:
    """Raise InputError if the study would have more than `MAX_VALUES` feature values."""
    row_count = sum(len(lesion.readings) + len(plan.sources) for lesion in lesions)
    value_count = row_count * len(plan.binnings) * len(plan.extraction.list_feature_names())
    if value_count > MAX_VALUES:
        raise InputError(
            f"this study would have {value_count:,} feature values and the limit is "
            f"{MAX_VALUES:,}; use fewer binnings, variants or features"
        )


def _load_partials(file: Path) -> dict[str, Any] | None:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def load_units(file: Path) -> set[str] | None:
    """Return the intensity units of a stored record, or None if it must be computed again.

    That is so if it is missing or damaged, or if a reading failed, which may have been transient.
    """
    try:
        record = LesionRecord.load(file, with_contours=True)
    except DAMAGED:
        return None
    has_failure = any(entry.status == "row_failed" for entry in record.entries)
    return None if has_failure else record.intensity_units


def _serialize_failure(error: BaseException, notes: Sequence[str] = ()) -> bytes:
    entry = build_failure_entry(0, error)
    entry.notes = list(notes)
    return LesionRecord(entries=[entry], values=np.zeros(0), masks=[None]).to_bytes()
