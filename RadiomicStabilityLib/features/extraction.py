"""Extracts features from a loaded image and its masks. Importing this module needs no numba."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features import diagnostics
from RadiomicStabilityLib.features.batching import Batch, generate_batches
from RadiomicStabilityLib.features.discretization import check_level_count
from RadiomicStabilityLib.features.filters import lbp
from RadiomicStabilityLib.features.image_types import (
    LBP2D,
    LBP3D,
    ConvolutionalFilter,
    LoG,
    Wavelet,
)
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.preprocessing import resampling, scales
from RadiomicStabilityLib.features.preprocessing.image import preprocess_image
from RadiomicStabilityLib.features.preprocessing.roi import Roi, create_rois, resegment_and_validate
from RadiomicStabilityLib.features.pyradiomics import engine as pyradiomics_engine
from RadiomicStabilityLib.features.settings import ExtractionSettings, split_features
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.utils.threads import get_thread_count, map_in_threads

__all__ = [
    "Measurements",
    "RoiInspection",
    "compile_engine",
    "extract_features",
    "inspect_roi",
    "preprocess_image",
]

MAX_PENDING_MASKS = 1024
"""Formulas run on the statistics of many batches together. This bounds their memory."""


@dataclass(frozen=True)
class Measurements:
    """The features of several masks of one image."""

    values: NDArray[np.float64]
    """[mask, binning, feature], in the order of `ExtractionSettings.feature_names`."""
    failures: tuple[str | None, ...]
    """Per mask, why its values are all NaN, or None."""
    notes: tuple[tuple[str, ...], ...]
    """Per mask, what the user should know about its values."""
    gray_levels: Sequence[Sequence[diagnostics.GrayLevelSummary]] = ()
    """Per mask, one summary per image and binning. It is empty if a binning has a scale."""


@dataclass(frozen=True)
class RoiInspection:
    """The size, gray level counts and problems of one ROI, found without computing features."""

    voxel_count: int
    """After resampling and resegmentation, and without NaN voxels."""
    level_counts: tuple[int, ...]
    """Per binning, the gray levels that the region spans in the first image type."""
    suggested_width: float | None
    """A round bin width that gives it at least 32 levels there; None if it is flat or fails."""
    failure: str | None
    notes: tuple[str, ...]


def extract_features(
    image: Volume,
    masks: Sequence[Mask],
    binnings: Sequence[Binning],
    settings: ExtractionSettings,
) -> Measurements:
    """Return every feature of every mask at every binning.

    A failed mask does not affect the others.
    """
    if settings.qualified_features:
        return _extract_qualified(image, masks, binnings, settings)
    if scales.group_by_scale(binnings):
        return _extract_at_scales(image, masks, binnings, settings)
    compute, evaluate = _get_engine(settings)
    shape_features, intensity_features = split_features(settings.features)
    image_count = sum(
        len(settings.list_image_names(image_type)) for image_type in settings.image_types
    )
    values = np.full(
        (len(masks), len(binnings), len(shape_features) + image_count * len(intensity_features)),
        np.nan,
    )

    def run_batch(batch: Batch) -> tuple[tuple[Any, ...], Any]:
        columns = slice(batch.first_column, batch.first_column + len(batch.names))
        morphological_masks = [roi.morphological_mask for roi in batch.rois]
        return ([roi.index for roi in batch.rois], slice(None), columns), compute(
            batch.image,
            batch.masks,
            batch.binnings,
            batch.names,
            batch.options,
            morphological_masks,
        )

    rois = _prepare_rois(image, masks, settings)
    summaries: list[list[diagnostics.GrayLevelSummary]] = [[] for _ in rois]
    batches = _generate_valid_batches(rois, summaries, binnings, settings)
    results = map_in_threads(run_batch, chain.from_iterable(map(_split_batch, batches)))
    while pending := list(islice(results, max(1, MAX_PENDING_MASKS // max(1, len(masks))))):
        indices, statistics = zip(*pending, strict=True)
        for index, batch_values in zip(indices, evaluate(statistics), strict=True):
            values[index] = batch_values
    for roi in rois:
        if roi.failure:
            values[roi.index] = np.nan
    failures = tuple(roi.failure for roi in rois)
    return Measurements(values, failures, tuple(tuple(roi.notes) for roi in rois), summaries)


def inspect_roi(
    image: Volume, mask: Mask, binnings: Sequence[Binning], settings: ExtractionSettings
) -> RoiInspection:
    """Preprocess `mask` as `extract_features` does, but compute no feature.

    Only the LoG, wavelets and the IBSI's filters need numba here.
    """
    (roi,) = _prepare_rois(image, [mask], settings)
    summaries: list[diagnostics.GrayLevelSummary] = []
    for _ in _generate_valid_batches([roi], [summaries], binnings, settings):
        pass
    first_image_summaries = [
        summary for summary in summaries if summary.image_name == summaries[0].image_name
    ]
    span = (
        first_image_summaries[0].high - first_image_summaries[0].low if first_image_summaries else 0
    )
    return RoiInspection(
        voxel_count=roi.intensity_mask.count,
        level_counts=tuple(summary.level_count for summary in first_image_summaries)
        * (len(binnings) // max(len(first_image_summaries), 1)),
        suggested_width=diagnostics.suggest_bin_width(span) if span else None,
        failure=roi.failure,
        notes=tuple(roi.notes),
    )


def compile_engine(settings: ExtractionSettings, on_status: Callable[[str], None]) -> None:
    """Check that `settings` can run in this environment, and compile the kernels if not cached."""
    for image_type in settings.image_types:
        if isinstance(image_type, LBP2D | LBP3D):
            lbp.import_backend(image_type)
    if settings.engine == "pyradiomics":
        pyradiomics_engine.check_support(settings)
        return
    from RadiomicStabilityLib.features.engine import compute

    filters: list[compute.FilterKernel] = []
    if any(isinstance(kind, ConvolutionalFilter | Wavelet) for kind in settings.image_types):
        filters.append("convolution")
    if any(isinstance(kind, LoG) for kind in settings.image_types):
        filters.append("recursive")
    textures = [settings.get_texture(image_type) for image_type in settings.image_types]
    if not compute.is_compiled(settings.features, filters, textures):
        on_status("Compiling the feature engine, which happens only once")
        compute.compile_kernels(settings.features, filters, textures)


def _extract_qualified(
    image: Volume,
    masks: Sequence[Mask],
    binnings: Sequence[Binning],
    settings: ExtractionSettings,
) -> Measurements:
    """Extract each feature from every image type, and retain the requested combinations."""
    full_settings = settings.model_copy(update={"qualified_features": None})
    measurements = extract_features(image, masks, binnings, full_settings)
    is_requested = np.isin(full_settings.list_feature_names(), settings.list_feature_names())
    return replace(measurements, values=measurements.values[..., is_requested])


def _extract_at_scales(
    image: Volume,
    masks: Sequence[Mask],
    binnings: Sequence[Binning],
    settings: ExtractionSettings,
) -> Measurements:
    """Extract at each binning's scale. A mask that fails at one scale lacks only those values."""
    shape_features, _ = split_features(settings.features)
    unscaled_binnings = [replace(binning, scale=None) for binning in binnings]
    values = np.full((len(masks), len(binnings), len(settings.list_feature_names())), np.nan)
    if unscaled_indices := [
        index for index, binning in enumerate(binnings) if binning.scale is None
    ]:
        base = extract_features(
            image, masks, [unscaled_binnings[index] for index in unscaled_indices], settings
        )
        values[:, unscaled_indices] = base.values
    else:
        base = extract_features(
            image,
            masks,
            unscaled_binnings[:1],
            settings.model_copy(update={"features": shape_features}),
        )
    values[:, :, : len(shape_features)] = base.values[:, :1, : len(shape_features)]
    notes = [list(mask_notes) for mask_notes in base.notes]
    for scale, indices in scales.group_by_scale(binnings).items():
        scale_settings = scales.get_scale_settings(settings, scale, image.grid)
        measurements = extract_features(
            image, masks, [unscaled_binnings[index] for index in indices], scale_settings
        )
        values[:, indices, len(shape_features) :] = measurements.values
        scale_text = "the pixel size" if scale == "pixel" else f"{scale:g} mm"
        for mask_notes, failure, scale_notes in zip(
            notes, measurements.failures, measurements.notes, strict=True
        ):
            mask_notes += (
                [f"only shape is measured at a scale of {scale_text}: {failure}"]
                if failure
                else scale_notes
            )
    values[[bool(failure) for failure in base.failures]] = np.nan
    return Measurements(
        values, base.failures, tuple(tuple(dict.fromkeys(mask_notes)) for mask_notes in notes)
    )


def _get_engine(settings: ExtractionSettings) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return a function to run on each batch, and one that maps its results to feature values."""
    if settings.engine == "pyradiomics":
        pyradiomics_engine.check_support(settings)
        return pyradiomics_engine.compute_features, list
    from RadiomicStabilityLib.features.engine import compute

    return compute.compute_statistics, compute.evaluate_features


def _prepare_rois(image: Volume, masks: Sequence[Mask], settings: ExtractionSettings) -> list[Roi]:
    """Return the ROI of each of `masks`, resampled and resegmented."""
    rois = create_rois(image, masks, settings)
    if settings.resampling:
        valid_rois = [roi for roi in rois if not roi.failure]
        resampling.resample_rois(valid_rois, settings.resampling, settings)
    for roi in rois:
        if not roi.failure:
            resegment_and_validate(roi, settings)
    return rois


def _generate_valid_batches(
    rois: list[Roi],
    summaries_by_roi: list[list[diagnostics.GrayLevelSummary]],
    binnings: Sequence[Binning],
    settings: ExtractionSettings,
) -> Iterator[Batch]:
    """Yield batches without the ROIs that failed, and add to their summaries and notes."""
    for batch in generate_batches(rois, binnings, settings):
        if batch.image_name and batch.is_binned:
            for roi in batch.rois:
                summaries = diagnostics.summarize_gray_levels(batch, roi.intensity_mask)
                summaries_by_roi[roi.index] += summaries
                roi.failure = _find_level_count_error(summaries, settings)
        if valid_indices := [index for index, roi in enumerate(batch.rois) if not roi.failure]:
            yield _select_rois(batch, valid_indices)
    for roi, summaries in zip(rois, summaries_by_roi, strict=True):
        if not roi.failure:
            notes = (
                *diagnostics.generate_plane_notes(roi, settings),
                *diagnostics.generate_binning_notes(summaries),
            )
            roi.notes += dict.fromkeys(notes)


def _find_level_count_error(
    summaries: list[diagnostics.GrayLevelSummary], settings: ExtractionSettings
) -> str | None:
    for summary in summaries:
        try:
            check_level_count(summary.low, summary.high, summary.binning, settings.convention)
        except InputError as error:
            is_filtered = summary.image_name != "original"
            return f"{summary.image_name}: {error.cause}" if is_filtered else error.cause
    return None


def _split_batch(batch: Batch) -> list[Batch]:
    """Return one batch per thread. The engine's values do not depend on the other masks."""
    part_count = min(get_thread_count(), len(batch.rois))
    indices = range(len(batch.rois))
    return [_select_rois(batch, indices[part::part_count]) for part in range(part_count)]


def _select_rois(batch: Batch, indices: Sequence[int]) -> Batch:
    if len(indices) == len(batch.rois):
        return batch
    rois, masks = (
        [batch.rois[index] for index in indices],
        [batch.masks[index] for index in indices],
    )
    return replace(batch, rois=rois, masks=masks)
