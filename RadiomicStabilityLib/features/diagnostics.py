"""Diagnostic notes for extractions that succeed but whose values could mislead."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from RadiomicStabilityLib.features.batching import Batch
from RadiomicStabilityLib.features.catalog import FEATURES
from RadiomicStabilityLib.features.discretization import count_gray_levels
from RadiomicStabilityLib.features.options import Binning, Convention
from RadiomicStabilityLib.features.preprocessing.roi import Roi
from RadiomicStabilityLib.features.settings import ExtractionSettings, split_features
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask

MIN_GRAY_LEVELS = 8
SUGGESTED_GRAY_LEVELS = 32


@dataclass(frozen=True)
class GrayLevelSummary:
    """The intensity range and gray level count of one ROI in one image, under one binning."""

    image_name: str
    binning: Binning
    low: float
    high: float
    level_count: int
    """The number of bins from the ROI's minimum intensity to its maximum."""
    out_of_range_count: int
    """The number of voxels outside the binning's fixed range."""


def summarize_gray_levels(batch: Batch, mask: Mask) -> list[GrayLevelSummary]:
    """Return the gray level summary of `mask` for each binning of `batch`."""
    assert batch.image_name
    values = batch.image.get_values(mask)
    low, high = float(values.min()), float(values.max())
    summaries = []
    for binning in batch.binnings:
        levels = _count_spanned_levels(low, high, binning, batch.options.convention)
        below_count = 0 if binning.low is None else np.count_nonzero(values < binning.low)
        above_count = 0 if binning.high is None else np.count_nonzero(values > binning.high)
        summaries.append(
            GrayLevelSummary(
                batch.image_name, binning, low, high, levels, int(below_count + above_count)
            )
        )
    return summaries


def suggest_bin_width(span: float) -> float:
    """Return a round bin width that divides an intensity range of `span` into at least 32 bins."""
    decade = int(np.floor(np.log10(span / SUGGESTED_GRAY_LEVELS)))
    widths = [float(f"{digit}e{decade}") for digit in (1, 2, 5)]
    return max(
        (width for width in widths if width <= span / SUGGESTED_GRAY_LEVELS), default=widths[0]
    )


def generate_binning_notes(summaries: list[GrayLevelSummary]) -> Iterator[str]:
    """Yield notes on constant intensity, too few gray levels, and voxels outside a fixed range."""
    coarse_summaries: dict[Binning, list[GrayLevelSummary]] = defaultdict(list)
    for summary in summaries:
        if summary.out_of_range_count:
            yield (
                f"{summary.out_of_range_count:,} voxels of the {summary.image_name} image lie "
                f"outside {summary.binning.label}, and count in its first or last bin"
            )
        if summary.low == summary.high:
            yield f"the region is flat in the {summary.image_name} image, so it has no texture"
        elif summary.level_count < min(MIN_GRAY_LEVELS, summary.binning.count or MIN_GRAY_LEVELS):
            coarse_summaries[summary.binning].append(summary)
    for binning, (first, *others) in coarse_summaries.items():
        level_text = (
            "1 gray level" if first.level_count == 1 else f"{first.level_count} gray levels"
        )
        suffix = f" (and under {MIN_GRAY_LEVELS} in {len(others)} more)" if others else ""
        yield (
            f"{binning.label} leaves only {level_text} in the {first.image_name} image{suffix}, "
            f"too few for texture; a bin width of {suggest_bin_width(first.high - first.low):g} "
            "would fit"
        )


def generate_plane_notes(roi: Roi, settings: ExtractionSettings) -> Iterator[str]:
    """Yield notes on requested features that need a single slice, or do not suit one."""
    roi_shape = roi.morphological_mask.voxels.shape
    if not roi.is_single_slice:
        shapes, _ = split_features(settings.features)
        by_slice = settings.texture.space in ("slices_averaged", "slices_separate")
        if shapes and FEATURES[shapes[-1]].family == "shape2D" and not by_slice:
            yield "shape2D features are missing, because the region has more than one slice"
        return
    if any(FEATURES[name].family == "shape" for name in settings.features):
        yield "the region is a single slice: 3D shape describes a slab, shape2D its outline"
    requested_axis, roi_axis = settings.texture.slice_axis, get_slice_axis(roi.input_mask)
    if (
        settings.texture.space != "3d"
        and requested_axis is not None
        and roi_shape[requested_axis] > 1
    ):
        used_axis = roi_axis if 1 in roi.image.grid.shape else requested_axis
        yield (
            f"the region is one slice along axis {roi_axis} (0, 1, 2 are z, y, x), but slice_axis "
            f"(force2Ddimension) is {requested_axis}; texture was taken in slices along axis "
            f"{used_axis}"
        )


def _count_spanned_levels(low: float, high: float, binning: Binning, convention: Convention) -> int:
    if binning.low is None or binning.quantizer != "uniform":
        return count_gray_levels(low, high, binning, convention) if high > low else 1
    width = binning.width
    if binning.count:
        upper_bound = high if binning.high is None else binning.high
        width = (upper_bound - binning.low) / binning.count if upper_bound > binning.low else 1.0
    total_count = count_gray_levels(low, high, binning, convention)
    open_ended = replace(binning, count=None, width=width, high=None)
    first, last = (
        min(count_gray_levels(low, value, open_ended), total_count) for value in (low, high)
    )
    return last - first + 1
