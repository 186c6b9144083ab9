"""The pure task that a worker runs for each lesion: read, perturb and extract."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.extraction import (
    Measurements,
    extract_features,
    preprocess_image,
)
from RadiomicStabilityLib.features.preprocessed_volume import PreprocessedVolume
from RadiomicStabilityLib.features.preprocessing.bias_field import remove_bias_field
from RadiomicStabilityLib.features.preprocessing.resampling import get_voxel_count_ratio
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.imaging.align import DisplacementNote
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.perturb.base import Case, Variant
from RadiomicStabilityLib.perturb.chain.composite import ChainPerturbation
from RadiomicStabilityLib.perturb.recipe import VariantPlan, make_variants
from RadiomicStabilityLib.perturb.rescan.gain import copy_unit
from RadiomicStabilityLib.study.cohort import Lesion
from RadiomicStabilityLib.study.execution.custom_features import RESERVED_NAMES, run_extractors
from RadiomicStabilityLib.study.execution.loading import (
    build_failure_entry,
    read_lesion,
    read_optional_segment,
)
from RadiomicStabilityLib.study.execution.mask_checks import (
    UNTESTABLE_CONTOUR_MESSAGE,
    describe_mask_pair,
    get_section_box,
    is_contour_testable,
)
from RadiomicStabilityLib.study.plan import ORIGINAL, ExtractionPlan
from RadiomicStabilityLib.study.storage.record import LesionRecord, MeasurementEntry
from RadiomicStabilityLib.utils.threads import map_in_threads, use_threads

# Masks are extracted in batches that share filtered images. This bounds a batch's memory.
MAX_BATCH_VOXELS = 200_000_000
MIN_THREADED_VOXELS = 10_000  # Below this, most time is spent in Python, which holds the GIL.
EMPTY_REGION_MESSAGE = (
    "the derived region has no voxel; its offsets may be less than a voxel apart or deeper than "
    "the lesion, or its intensity_range or exclusion_segment may remove all of it"
)

_Batch = list[tuple[MeasurementEntry, Mask]]


def measure_lesion(
    lesion: Lesion, plan: ExtractionPlan, thread_count: int = 1
) -> tuple[bytes, set[str]]:
    """Return the serialized record of `lesion`, and the intensity units of its images.

    Failures are written to the record, not raised. It does not depend on `thread_count`.
    """
    record = LesionRun(lesion, plan, thread_count).run()
    return record.to_bytes(), record.intensity_units


class LesionRun:
    """Collects one lesion's entries and feature values, one image at a time."""

    def __init__(self, lesion: Lesion, plan: ExtractionPlan, thread_count: int = 1) -> None:
        self.lesion, self.plan, self.thread_count = lesion, plan, thread_count
        self.entry_masks: list[tuple[MeasurementEntry, Mask | None]] = []
        self.values: dict[tuple[int, str], NDArray[np.float64]] = {}
        self.baseline_index: int | None = None
        self.section: Volume | None = None
        self._derive_region: Callable[[Mask], Mask] = _get_same_mask
        """Returns what is measured in place of a mask of the current image."""

    def run(self) -> LesionRecord:
        """Measure every reading and variant, and return the record."""
        failures: list[MeasurementEntry] = []
        for input_case, masks in self.read_cases(failures):
            entry_count = len(self.entry_masks)
            try:
                with use_threads(self._count_threads(input_case.mask)):
                    self._measure_image(input_case, masks)
            except Exception as error:
                del self.entry_masks[entry_count:]
                failures.extend(
                    build_failure_entry(reading_index, error) for reading_index in masks
                )
            del input_case
            self._derive_region = _get_same_mask  # It refers to the full image.
        self.entry_masks.extend((entry, None) for entry in failures)
        return self._build_record()

    def read_cases(
        self, failures: list[MeasurementEntry]
    ) -> Iterator[tuple[Case, dict[int, Mask]]]:
        """Yield each image with its first mask as a case, and its masks by reading index."""
        for image, masks in read_lesion(self.lesion, self.plan, failures):
            yield Case(image, masks[min(masks)]), masks
            del image

    def _count_threads(self, mask: Mask) -> int:
        """Return the number of threads that pay off for a lesion with `mask`."""
        extraction = self.plan.extraction
        if self.plan.extractors or extraction.engine != "builtin":  # They may not be thread-safe.
            return 1
        scale = get_voxel_count_ratio(extraction.resampling, mask.grid)
        if max(scale, 1) * mask.count < MIN_THREADED_VOXELS:
            return 1
        return max(1, min(self.thread_count, int(MAX_BATCH_VOXELS / scale / mask.voxels.size)))

    def _measure_image(self, input_case: Case, masks: dict[int, Mask]) -> None:
        plan, image = self.plan, input_case.image
        first_index = min(masks)
        mask_file = self.lesion.readings[first_index].mask
        if plan.region:
            excluded = read_optional_segment(mask_file, image, plan.region.exclusion_segment)
            self._derive_region = partial(plan.region.derive_mask, image=image, excluded=excluded)
        originals = [self._add_entry(index, ORIGINAL, mask) for index, mask in masks.items()]
        for entry, mask in originals:
            entry.notes = [*image.notes, *mask.notes]
            entry.is_mask_displaced = any(isinstance(note, DisplacementNote) for note in mask.notes)
            entry.modality, entry.intensity_unit = image.modality, image.unit.value
        self._add_pair_notes([(entry, masks[entry.reading]) for entry, _ in originals])
        mask, (first_entry, region_mask) = masks[first_index], originals[0]
        first_entry.is_contour_testable = is_testable = is_contour_testable(image, mask)
        if plan.extraction.bias_correction:
            image = input_case.get_cached(_remove_case_bias_field)
        if plan.preparation:
            image = plan.preparation.apply(image)
        preprocess = partial(
            _preprocess_with_margin,
            plan,
            image,
            reference=read_optional_segment(mask_file, image, plan.reference_segment),
        )
        box = reduce(or_, (mask.box for mask in masks.values()))
        if self.baseline_index is not None:
            self._measure_batch(preprocess(box, plan.extraction), originals, plan.extraction)
            return
        self.baseline_index = first_index
        self.section = replace(
            image.crop(get_section_box(region_mask if region_mask.count else mask)), notes=()
        )
        margin_mm = _get_perturbation_margin_mm(plan, mask)
        box |= mask.box.pad_by(mask.grid.count_voxels_spanning(margin_mm))
        preprocessed = copy_unit(image, preprocess(box, plan.extraction))
        excluded = read_optional_segment(mask_file, image, plan.exclusion_segment)
        case = Case(preprocessed, mask, excluded)
        self._measure_variants(input_case, case, first_index, originals, is_testable)
        for variant in plan.reextractions:
            entry, _ = self._add_entry(first_index, variant.name, mask)
            entry.details = _build_details(mask, 1.0, 1.0, dict(variant.parameters))
            variant_image = preprocess(mask.box, variant.extraction)
            self._measure_batch(variant_image, [(entry, region_mask)], variant.extraction)

    def _measure_variants(
        self,
        input_case: Case,
        case: Case,
        reading_index: int,
        batch: _Batch,
        is_testable: bool,
    ) -> None:
        """Measure the variants of `case`, together with the masks that are already in `batch`."""
        plan, lesion = self.plan, self.lesion

        def make_step_variant(step: VariantPlan) -> Variant:
            arguments = step, plan.seed, lesion.subject, lesion.random_key
            if not step.perturbation.is_reader:
                return _make_variant(case, *arguments)
            # A reader's contour must not depend on the preprocessing.
            variant = input_case.get_cached(_make_variant, *arguments)
            return replace(variant, case=Case(case.image, variant.case.mask))

        def generate_own_image_batches() -> Iterator[tuple[Volume, _Batch]]:
            """Yield each variant that has its own image, and add the others to `batch`."""
            variants = map_in_threads(make_step_variant, plan.variants)
            for step, variant in zip(plan.variants, variants, strict=True):
                entry, mask = self._add_entry(reading_index, step.name, variant.case.mask)
                entry.status = variant.status
                entry.details = _build_details(
                    variant.case.mask, variant.dice, variant.volume_ratio, variant.parameters
                )
                if (
                    not is_testable
                    and step.perturbation.tests_contour
                    and step.perturbation.reach_mm(case.mask)
                ):
                    entry.set_failure("not_measured", UNTESTABLE_CONTOUR_MESSAGE)
                if entry.status != "ok":
                    continue
                if variant.case.image is not case.image:
                    yield variant.case.image, [(entry, mask)]
                    continue
                batch.append((entry, mask))
                if sum(mask.voxels.size for _, mask in batch) > MAX_BATCH_VOXELS:
                    self._measure_batch(case.image, batch, plan.extraction)
                    batch.clear()

        batch = list(batch)
        for _ in map_in_threads(
            lambda pair: self._measure_batch(*pair, plan.extraction), generate_own_image_batches()
        ):
            pass
        self._measure_batch(case.image, batch, plan.extraction)

    def _add_entry(
        self, reading_index: int, variant: str, mask: Mask
    ) -> tuple[MeasurementEntry, Mask]:
        mask = self._derive_region(mask)
        volume = mask.count * mask.grid.voxel_volume
        entry = MeasurementEntry(reading=reading_index, variant=variant, volume_mm3=volume)
        self.entry_masks.append((entry, mask))
        return entry, mask

    def _measure_batch(
        self,
        image: Volume,
        batch: Sequence[tuple[MeasurementEntry, Mask]],
        settings: ExtractionSettings,
    ) -> None:
        for entry, mask in batch:
            if not mask.count:
                status = "row_failed" if entry.variant == ORIGINAL else "emptied"
                entry.set_failure(status, EMPTY_REGION_MESSAGE)
        batch = [(entry, mask) for entry, mask in batch if mask.count]
        measurements = self.extract_batch(image, batch, settings)
        for index, (entry, mask) in enumerate(batch):
            is_original = entry.variant == ORIGINAL
            if message := measurements.failures[index]:
                entry.set_failure("row_failed" if is_original else "not_measured", message)
            elif self.plan.extractors:
                columns = self.lesion.readings[entry.reading].columns
                used_names = {*RESERVED_NAMES, *columns, *self.plan.extraction.list_feature_names()}
                run_extractors(entry, image, mask, self.plan, used_names)
            self.values[entry.reading, entry.variant] = measurements.values[index]
            if is_original:
                entry.notes = list(dict.fromkeys([*entry.notes, *measurements.notes[index]]))
            if is_original and measurements.gray_levels:
                summaries = measurements.gray_levels[index][: len(self.plan.binnings)]
                entry.gray_level_counts = [summary.level_count for summary in summaries]

    def extract_batch(
        self,
        image: Volume,
        batch: Sequence[tuple[MeasurementEntry, Mask]],
        settings: ExtractionSettings,
    ) -> Measurements:
        """Return the features of each mask in `batch`. A dry run overrides this."""
        return extract_features(image, [mask for _, mask in batch], self.plan.binnings, settings)

    def _add_pair_notes(self, originals: Sequence[tuple[MeasurementEntry, Mask]]) -> None:
        for (first, first_mask), (second, second_mask) in combinations(originals, 2):
            reading = self.lesion.readings[first.reading]
            name = f"{reading.rater} {reading.session}".strip()
            if note := describe_mask_pair(second_mask, first_mask, name):
                second.notes.append(note)

    def _build_record(self) -> LesionRecord:
        # The order is the baseline, the other readings, then the variants.
        pairs = sorted(
            self.entry_masks,
            key=lambda pair: (
                pair[0].variant != ORIGINAL,
                pair[0].reading != self.baseline_index,
                pair[0].reading,
            ),
        )
        baseline_entry = pairs[0][0]
        if baseline_entry.status != "ok":
            pairs = [(entry, mask) for entry, mask in pairs if entry.variant == ORIGINAL]
        elif self.baseline_index and self.plan.sources:
            baseline_entry.notes.append(
                "perturbed in place of the lesion's first row, which failed"
            )
        entries = [entry for entry, _ in pairs]
        values = [
            self.values[entry.reading, entry.variant] for entry in entries if entry.status == "ok"
        ]
        return LesionRecord(
            entries=entries,
            values=np.array(values),
            masks=[mask for _, mask in pairs],
            section=self.section,
        )


def _remove_case_bias_field(case: Case) -> Volume:
    return remove_bias_field(case.image)


def _get_same_mask(mask: Mask) -> Mask:
    return mask


def _add_margin(plan: ExtractionPlan, grid: Grid, box: BoundingBox) -> BoundingBox:
    """Return the box that the region and the extractors need for a mask in `box`."""
    for margin_mm in (plan.region.outer_mm if plan.region else 0, plan.extractor_margin_mm):
        if margin_mm > 0:
            box = box.pad_by(grid.count_voxels_spanning(margin_mm))
    return box


def _preprocess_with_margin(
    plan: ExtractionPlan,
    image: Volume,
    box: BoundingBox,
    settings: ExtractionSettings,
    reference: Mask | None,
) -> Volume:
    """Preprocess `image` so that it, and any perturbed copy, extends to `_add_margin`."""
    add_margin = partial(_add_margin, plan, image.grid)
    crop = preprocess_image(
        image, add_margin(box), settings, reference=reference, binnings=plan.binnings
    )
    assert isinstance(crop, PreprocessedVolume)
    return replace(
        crop,
        get_required_box=lambda mask_box: crop.get_required_box(add_margin(mask_box)),
        get_focus_context=lambda focus_box: (
            crop.box if plan.extractors else crop.get_focus_context(add_margin(focus_box))
        ),
    )


def _get_perturbation_margin_mm(plan: ExtractionPlan, mask: Mask) -> float:
    """Return how far beyond the box of `mask`, and of its margin, a perturbation reads."""
    masks = [mask]
    if (box := _add_margin(plan, mask.grid, mask.box)) != mask.box:
        # A rotation moves the margin farther than the mask.
        masks.append(Mask(np.ones(box.shape, bool), mask.grid, box.start))
    chains = [step for step in plan.variants if isinstance(step.perturbation, ChainPerturbation)]
    margin_mm = 0.0
    for support, steps in zip(masks, (plan.variants, chains), strict=False):
        perturbations = {id(step.perturbation): step.perturbation for step in steps}.values()
        margin_mm += max((item.reach_mm(support) for item in perturbations), default=0)
    return margin_mm


def _make_variant(case: Case, step: VariantPlan, seed: int, subject: str, lesion: str) -> Variant:
    ((_, variant),) = make_variants(case, [step], seed, subject, lesion)
    return variant


def _build_details(
    mask: Mask, dice: float, volume_ratio: float, parameters: dict[str, Any]
) -> dict[str, Any]:
    return {"voxels": mask.count, "dice": dice, "volume_ratio": volume_ratio, **parameters}
