"""Groups ROIs into batches, so that each engine call covers as many ROIs as possible."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import numpy as np

from RadiomicStabilityLib.features.catalog import FEATURES
from RadiomicStabilityLib.features.filters import dispatch
from RadiomicStabilityLib.features.image_types import ConvolutionalFilter, ImageType, LoG, Original
from RadiomicStabilityLib.features.options import Binning, Convention
from RadiomicStabilityLib.features.preprocessing.roi import Roi
from RadiomicStabilityLib.features.settings import ExtractionSettings, split_features
from RadiomicStabilityLib.features.step_settings import Bounds, EngineOptions, IvhBinning, Texture
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask, Volume, compute_union


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The arguments of one engine call."""

    image_name: str | None
    """None if the batch has only shape features."""
    image: Volume
    rois: Sequence[Roi]
    masks: Sequence[Mask]
    binnings: Sequence[Binning]
    """One per study binning, or a single binning that replaces all of them."""
    names: tuple[str, ...]
    options: EngineOptions
    first_column: int
    """The index of the first of `names` among the study's features."""

    @property
    def is_binned(self) -> bool:
        """Whether any feature of the batch depends on the binning."""
        return any(FEATURES[name].binned for name in reversed(self.names))


def generate_batches(
    rois: Sequence[Roi], binnings: Sequence[Binning], settings: ExtractionSettings
) -> Iterator[Batch]:
    """Yield batches lazily, so that one filtered image is in memory and failed ROIs are skipped."""
    shape_features, intensity_features = split_features(settings.features)
    first_type = settings.image_types[0]
    # Each call has a fixed cost, so shape is batched with the original image if possible.
    is_shape_batched_with_original = bool(
        intensity_features
        and isinstance(first_type, Original)
        and first_type.texture is None
        and not (shape_features and FEATURES[shape_features[-1]].family == "shape2D")
        and all(roi.intensity_mask is roi.morphological_mask for roi in rois)
    )
    if shape_features and not is_shape_batched_with_original:
        for options, group in _group_shape_rois(rois, settings):
            yield Batch(
                image_name=None,
                image=group[0].image,
                rois=group,
                masks=[roi.morphological_mask for roi in group],
                binnings=binnings[:1],
                names=shape_features,
                options=options,
                first_column=0,
            )
    column = len(shape_features)
    for image_type in settings.image_types if intensity_features else ():
        type_binnings = _get_type_binnings(image_type, binnings, settings)
        image_names = settings.list_image_names(image_type)
        batched_shapes = (
            shape_features if is_shape_batched_with_original and image_type is first_type else ()
        )
        for options, group in _group_intensity_rois(rois, image_type, settings):
            for image_index, image, valid_rois in _generate_images(
                image_type, group, options, settings
            ):
                yield Batch(
                    image_name=image_names[image_index],
                    image=image,
                    rois=valid_rois,
                    masks=[roi.intensity_mask for roi in valid_rois],
                    binnings=type_binnings,
                    names=batched_shapes + intensity_features,
                    options=options,
                    first_column=column
                    + image_index * len(intensity_features)
                    - len(batched_shapes),
                )
        column += len(image_names) * len(intensity_features)


def _get_type_binnings(
    image_type: ImageType, binnings: Sequence[Binning], settings: ExtractionSettings
) -> Sequence[Binning]:
    type_binnings = [image_type.binning] if image_type.binning else binnings
    if not isinstance(image_type, Original):
        # The study's range is in the unit of the original image, which a filter changes.
        return (
            type_binnings
            if image_type.binning
            else [replace(binning, low=None, high=None) for binning in type_binnings]
        )
    bounds = settings.resegmentation and settings.resegmentation.range
    if settings.convention == "ibsi" and bounds:
        return [
            replace(binning, low=bounds[0]) if binning.width and binning.low is None else binning
            for binning in type_binnings
        ]
    return type_binnings


def _group_shape_rois(
    rois: Sequence[Roi], settings: ExtractionSettings
) -> list[tuple[EngineOptions, list[Roi]]]:
    """Group ROIs by grid and slice axis. A single-slice ROI defines its own slice axis."""
    groups: dict[tuple[int, Grid], list[Roi]] = defaultdict(list)
    for roi in rois:
        if not roi.failure:
            axis = settings.texture.slice_axis
            if axis is None or roi.is_single_slice:
                axis = get_slice_axis(
                    roi.morphological_mask if roi.is_single_slice else roi.input_mask
                )
            groups[axis, roi.image.grid].append(roi)
    texture, convention = settings.texture, settings.convention
    return [
        (_build_engine_options(texture, convention, axis, settings.ivh, (None, None)), group)
        for (axis, _), group in groups.items()
    ]


def _group_intensity_rois(
    rois: Sequence[Roi], image_type: ImageType, settings: ExtractionSettings
) -> list[tuple[EngineOptions, list[Roi]]]:
    """Group the ROIs that have the same filter output and engine options."""
    texture = settings.get_texture(image_type)
    needs_plane = (
        texture.space != "3d"
        or image_type.type == "LBP2D"
        or (isinstance(image_type, ConvolutionalFilter) and image_type.is_in_plane)
        or _has_in_plane_feature(settings.features)
    )
    groups: dict[tuple[Any, ...], list[Roi]] = defaultdict(list)
    for roi in rois:
        if roi.failure:
            continue
        grid, domain = roi.image.grid, roi.domain
        axis = texture.slice_axis
        if needs_plane and (axis is None or 1 in grid.shape):
            axis = get_slice_axis(roi.input_mask)
        feature_box = dispatch.get_feature_box(settings, grid, roi.intensity_mask.box)
        is_crop_independent = isinstance(image_type, Original) or (
            domain != grid.box
            and dispatch.is_crop_independent(image_type, grid, domain, feature_box)
        )
        crop_key: tuple[BoundingBox, ...] = () if is_crop_independent else (domain,)
        foci = roi.intensity_mask.nonzero_boxes
        if crop_key and domain != grid.box and isinstance(image_type, LoG) and len(foci) > 1:
            crop_key += tuple(foci)  # Its rounding depends on where it is cut between the foci.
        groups[axis or 0, roi.image, crop_key].append(roi)
    ivh = _get_ivh_options(image_type, settings)
    return [
        (_build_engine_options(texture, settings.convention, key[0], *ivh), group)
        for key, group in groups.items()
    ]


def _get_ivh_options(
    image_type: ImageType, settings: ExtractionSettings
) -> tuple[IvhBinning, Bounds]:
    """Return the IVH's binning and range. A filter changes the unit, so it gets a bin count."""
    if not isinstance(image_type, Original):
        return settings.ivh.get_unitless_binning(), (None, None)
    return settings.ivh, (settings.resegmentation and settings.resegmentation.range) or (None, None)


@lru_cache(maxsize=32)
def _has_in_plane_feature(features: tuple[str, ...]) -> bool:
    """Return whether any of `features` is defined within slices, whatever the settings."""
    return any(FEATURES[name].options.get("space", "3d") != "3d" for name in features)


@lru_cache(maxsize=32)
def _build_engine_options(
    texture: Texture, convention: Convention, axis: int, ivh: IvhBinning, ivh_range: Bounds
) -> EngineOptions:
    fields = texture.model_dump(exclude={"slice_axis"})
    return EngineOptions(
        convention=convention, slice_axis=axis, ivh=ivh, ivh_range=ivh_range, **fields
    )


def _generate_images(
    image_type: ImageType, group: list[Roi], options: EngineOptions, settings: ExtractionSettings
) -> Iterator[tuple[int, Volume, list[Roi]]]:
    """Yield each image of a type with its index and the ROIs that can be measured on it."""
    source = group[0].image
    if isinstance(image_type, Original):
        yield 0, source, group
        return
    domain = reduce(or_, (roi.domain for roi in group))
    union_mask = compute_union([roi.intensity_mask for roi in group])
    if settings.has_peak_features:
        limit = source.grid.box if isinstance(image_type, ConvolutionalFilter) else domain
        boxes = [
            dispatch.get_feature_box(settings, source.grid, box) & limit
            for box in union_mask.nonzero_boxes
        ]
        union_mask = compute_union(
            [Mask(np.ones(box.shape, bool), source.grid, box.start) for box in boxes]
        )
    names = settings.list_image_names(image_type)
    for image_index, image in enumerate(
        dispatch.generate_filtered_images(image_type, source, domain, union_mask, options)
    ):
        valid_rois = []
        for roi in group:
            if failure := _find_filter_failure(image, roi):
                roi.notes.append(f"the {names[image_index]} features are missing: {failure}")
            elif not roi.failure:
                valid_rois.append(roi)
        if isinstance(image, Volume) and valid_rois:
            yield image_index, image, valid_rois


def _find_filter_failure(image: Volume | str, roi: Roi) -> str | None:
    """Return why a filter's output is invalid for `roi`, or None if it is valid."""
    if isinstance(image, str):
        return image
    if image.is_finite or np.isfinite(image.get_values(roi.intensity_mask)).all():
        return None
    return "the filter is undefined where the image is flat"
