"""ROIs: masks with their preprocessing state, after exclusion of NaN voxels and resegmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from RadiomicStabilityLib.features.preprocessing.resegmentation import resegment
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Mask, Volume


@dataclass(eq=False)
class Roi:
    """One mask and its state during preprocessing."""

    index: int
    input_mask: Mask
    """The mask as passed in, on the image's original grid."""
    image: Volume
    """Shared by the ROIs that have the same intensities."""
    intensity_mask: Mask
    """The voxels that intensity and texture features use."""
    morphological_mask: Mask
    """The voxels that shape features use."""
    domain: BoundingBox
    """The box of the image that filters receive."""
    missing_mask: Mask | None
    """The voxels whose intensity was not finite and has been imputed."""
    notes: list[str] = field(default_factory=list)
    failure: str | None = None

    @property
    def is_single_slice(self) -> bool:
        """Whether the morphological mask is one voxel thick along an axis."""
        return 1 in self.morphological_mask.voxels.shape


def create_rois(image: Volume, masks: Sequence[Mask], settings: ExtractionSettings) -> list[Roi]:
    """Return an ROI for each of `masks`, on the image's original grid."""
    image, missing = _impute_missing_voxels(image, settings)
    image_box = image.grid.box
    rois = [
        Roi(index, mask, image, mask, mask, image_box, missing) for index, mask in enumerate(masks)
    ]
    for roi in rois:
        box = roi.intensity_mask.box
        if not roi.intensity_mask.count:
            roi.failure = "the mask is empty"
        elif not image_box.contains(box):
            roi.failure = "the mask reaches beyond the image"
        elif settings.pre_crop or settings.resampling:
            pad = settings.pad_distance
            roi.domain = box.pad_by((pad, pad, pad)) & image_box
        if missing and (missing_count := roi.intensity_mask.count_overlap(missing)):
            roi.notes.append(
                f"{missing_count:,} of the region's {roi.intensity_mask.count:,} voxels have no "
                "value (NaN or infinite); all features but shape leave them out"
            )
    return rois


def resegment_and_validate(roi: Roi, settings: ExtractionSettings) -> None:
    """Exclude missing and resegmented voxels, and set `roi.failure` if too few remain."""
    roi.failure = _find_size_error(roi.intensity_mask, settings, "the region")
    missing = roi.missing_mask
    if missing and not roi.failure and roi.intensity_mask.count_overlap(missing):
        roi.intensity_mask = roi.intensity_mask.select_voxels(lambda box: ~missing.get_array(box))
        roi.failure = _find_size_error(
            roi.intensity_mask, settings, "without its NaN voxels, the region"
        )
    if settings.resegmentation and not roi.failure:
        roi.intensity_mask = resegment(roi.image, roi.intensity_mask, settings.resegmentation)
        roi.failure = _find_size_error(
            roi.intensity_mask, settings, "after resegmentation, the region"
        )
        if settings.resegmentation.shape:
            roi.morphological_mask = roi.intensity_mask


def _find_size_error(mask: Mask, settings: ExtractionSettings, description: str) -> str | None:
    if mask.count < settings.minimum_voxels:
        if settings.resampling:
            description = description.replace("the region", "the resampled region")
        voxel_text = "1 voxel" if mask.count == 1 else f"{mask.count} voxels"
        return (
            f"{description} has {voxel_text}, and features need at least {settings.minimum_voxels}"
        )
    dimension_count = 3 - mask.voxels.shape.count(1)
    if dimension_count < settings.minimum_dimensions:
        shape_name = "line" if dimension_count == 1 else "slice"
        return (
            f"{description} is a single {shape_name} of {mask.count} voxels; to measure it, set "
            f"minimum_dimensions (minimumROIDimensions) to {dimension_count}"
        )
    return None


def _impute_missing_voxels(
    image: Volume, settings: ExtractionSettings
) -> tuple[Volume, Mask | None]:
    """Return the image with its non-finite voxels imputed, and the mask of those voxels."""
    if image.is_finite:
        return image, None
    finite = np.isfinite(image.voxels)
    if (settings.resampling or settings.is_filtered or settings.has_peak_features) and finite.any():
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(
            ~finite, image.grid.spacing, return_distances=False, return_indices=True
        )
        voxels = image.voxels[tuple(nearest)]
    else:
        voxels = np.where(finite, image.voxels, 0)
    return replace(image, voxels=voxels), Mask.from_array(~finite, image.grid, image.start)
