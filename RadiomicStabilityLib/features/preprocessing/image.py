"""The preprocessing steps that need the full image, after which only a crop of it is retained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.filters import dispatch
from RadiomicStabilityLib.features.image_types import Pointwise
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.preprocessed_volume import PreprocessedVolume
from RadiomicStabilityLib.features.preprocessing import bias_field, resampling, scales
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.features.step_settings import Normalization
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, to_index_tuple
from RadiomicStabilityLib.imaging.intensity_unit import IntensityUnit
from RadiomicStabilityLib.imaging.processing import normalization
from RadiomicStabilityLib.imaging.volume import Mask, Volume


def preprocess_image(
    image: Volume,
    roi_box: BoundingBox,
    settings: ExtractionSettings,
    *,
    reference: Mask | None = None,
    binnings: Sequence[Binning] = (),
) -> Volume:
    """Apply the full-image steps and return the crop that masks within `roi_box` need.

    `reference` is the region to normalize by, if `settings` requests one. `binnings` are needed
    only if they have a scale.
    """
    if settings.bias_correction:
        image = bias_field.remove_bias_field(image)
    grid = image.grid
    scale_settings = [
        settings,
        *(
            scales.get_scale_settings(settings, scale, grid)
            for scale in scales.group_by_scale(binnings)
        ),
    ]

    def get_required_box(mask_box: BoundingBox) -> BoundingBox:
        return reduce(
            or_, (_get_required_box(grid, mask_box, candidate) for candidate in scale_settings)
        )

    box = get_required_box(roi_box & image.box) & image.box
    voxels = image.get_array(box)
    outside = np.empty(0)
    is_cropped = settings.pre_crop or settings.resampling
    needs_peak = not is_cropped and any(
        isinstance(image_type, Pointwise) for image_type in settings.image_types
    )
    if needs_peak:
        outside = normalization.find_extremes_outside(image, box)
    if settings.clip:
        voxels, outside = (
            normalization.clip_voxels(part, *settings.clip) for part in (voxels, outside)
        )
    if step := settings.normalization:
        if settings.clip:
            image = replace(image, voxels=normalization.clip_voxels(image.voxels, *settings.clip))
        normalization_arguments = (
            *_get_normalization_statistics(image, step, reference),
            step.clip,
            step.scale,
        )
        voxels, outside = (
            normalization.compute_z_scores(voxels, *normalization_arguments),
            normalization.compute_z_scores(outside, *normalization_arguments),
        )
    elif 2 * voxels.size < image.voxels.size:
        voxels = voxels.copy()  # A view would keep the whole image in memory.
    peak = float(np.abs(outside).max()) if outside.size else 0.0
    get_input_box = (lambda _: box) if needs_peak else get_required_box
    return PreprocessedVolume(
        voxels,
        grid,
        box.start,
        image.notes,
        unit=IntensityUnit.Z_SCORE if settings.normalization else IntensityUnit.UNKNOWN,
        get_required_box=get_input_box,
        peak_outside=peak,
        get_focus_context=lambda focus_box: reduce(
            or_, (_get_focus_context(grid, focus_box, candidate) for candidate in scale_settings)
        ),
    )


def _get_focus_context(
    grid: Grid, focus_box: BoundingBox, settings: ExtractionSettings
) -> BoundingBox:
    box = _get_required_box(grid, focus_box, settings)
    if settings.resampling:
        return box | resampling.get_filter_source_box(
            settings.resampling, grid, focus_box, settings
        )
    padding = to_index_tuple([settings.pad_distance] * 3) if settings.pre_crop else grid.shape
    return box | dispatch.get_read_box(settings, grid, focus_box, padding)


def _get_required_box(
    grid: Grid, roi_box: BoundingBox, settings: ExtractionSettings
) -> BoundingBox:
    pad = settings.pad_distance
    if settings.resampling:
        return resampling.get_input_box(settings.resampling, grid, roi_box, settings)
    if settings.pre_crop:
        return roi_box.pad_by((pad, pad, pad)) | dispatch.get_context_box(settings, grid, roi_box)
    box = feature_box = dispatch.get_feature_box(settings, grid, roi_box)
    for image_type in settings.image_types:
        if image_type.type != "Original":
            box |= dispatch.get_input_box(image_type, grid, feature_box)
    return box


def _get_normalization_statistics(
    image: Volume, step: Normalization, reference: Mask | None
) -> tuple[float, float]:
    if step.mean is not None and step.sd is not None:
        return step.mean, step.sd
    if step.region == "reference":
        if reference is None:
            raise InputError("normalizing by a reference region needs a mask of that region")
        return normalization.compute_mean_and_sd([image.get_array(reference.box)[reference.voxels]])
    parts = normalization.iter_body_values(image.voxels) if step.region == "body" else image.voxels
    return normalization.compute_mean_and_sd(parts)
