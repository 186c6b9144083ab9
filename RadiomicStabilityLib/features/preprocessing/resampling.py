"""Resamples the ROIs of one image, sharing one interpolation wherever the values are the same."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial, reduce
from itertools import chain, product
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.filters.dispatch import get_context_box, get_read_box
from RadiomicStabilityLib.features.image_types import LBP2D, LBP3D
from RadiomicStabilityLib.features.options import Convention
from RadiomicStabilityLib.features.preprocessing.roi import Roi
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.features.step_settings import Resampling
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, to_index_tuple
from RadiomicStabilityLib.imaging.processing.interpolation import (
    KERNELS,
    TIE_TOLERANCE,
    Floats,
    Kernel,
)
from RadiomicStabilityLib.imaging.processing.resampling import (
    ResamplingGrid,
    interpolate_box,
    resample_mask,
    resample_with_itk,
)
from RadiomicStabilityLib.imaging.slice_plane import get_image_slice_axis
from RadiomicStabilityLib.imaging.sparse import merge_boxes
from RadiomicStabilityLib.imaging.volume import Mask, Volume

MAX_VOXELS = 150_000_000


def get_input_box(
    step: Resampling, grid: Grid, box: BoundingBox, settings: ExtractionSettings
) -> BoundingBox:
    """Return the box of the image that resampling may read for masks within `box`."""
    target, kernel = _get_default_grid(step, grid, settings), KERNELS[step.interpolator]
    stride = np.maximum(np.divide(target.spacing, grid.spacing), 1)
    margin = np.ceil((_get_padding(settings) + 2) * stride) + kernel.margin + 2
    if settings.has_peak_features or settings.convolutional_filters:
        context_box = get_context_box(settings, target.grid, target.get_covering_box(box, 0))
        # The source grid counts too, since an axis may keep its spacing.
        box = get_context_box(settings, grid, box) | target.get_source_box(
            context_box, KERNELS["nearest"]
        )
    return box.pad_by(to_index_tuple(np.minimum(margin, grid.shape))) & grid.box


def get_filter_source_box(
    step: Resampling, grid: Grid, focus_box: BoundingBox, settings: ExtractionSettings
) -> BoundingBox:
    """Return the box of the image under the resampled voxels that a focus depends on.

    Only the LoG reads beyond `get_input_box`, with weights too small to need the kernel's margin.
    """
    target = _get_default_grid(step, grid, settings)
    read_box = _get_read_box(target, target.get_covering_box(focus_box, 0), settings)
    return target.get_source_box(read_box, KERNELS["nearest"])


def get_voxel_count_ratio(step: Resampling | None, grid: Grid) -> float:
    """Return the number of resampled voxels per voxel of `grid`."""
    return grid.voxel_volume / float(_get_target_spacing(step, grid).prod()) if step else 1.0


def resample_rois(rois: Sequence[Roi], step: Resampling, settings: ExtractionSettings) -> None:
    """Resample the image and masks of each of `rois` to the spacing of `step`, in place."""
    pad, convention = _get_padding(settings), settings.convention
    groups: dict[ResamplingGrid, list[Roi]] = defaultdict(list)
    output_boxes: dict[Roi, BoundingBox] = {}
    for roi in rois:
        if resampling_grid := _build_resampling_grid(roi, step, convention):
            roi.domain = resampling_grid.get_covering_box(roi.intensity_mask.box, pad)
            output_boxes[roi] = roi.domain | get_context_box(
                settings,
                resampling_grid.grid,
                resampling_grid.get_covering_box(roi.intensity_mask.box, 0),
            )
            if (voxel_count := math.prod(output_boxes[roi].shape)) > MAX_VOXELS:
                roi.failure = (
                    f"resampling would make {voxel_count:.3g} voxels, and the limit is "
                    f"{MAX_VOXELS:,}; choose a larger voxel size, in mm, or less padding"
                )
            elif (
                resampling_grid.first_index >= np.subtract(resampling_grid.source.shape, 0.5)
            ).any():
                roi.failure = "the new voxels are larger than the image; their size is in mm"
            else:
                _resample_masks(roi, resampling_grid, convention)
                groups[resampling_grid].append(roi)
    for resampling_grid, group in groups.items():
        voxel_counts = [math.prod(output_boxes[roi].shape) for roi in group]
        union_box = reduce(or_, (output_boxes[roi] for roi in group))
        is_overlapping = math.prod(union_box.shape) <= min(sum(voxel_counts), MAX_VOXELS)
        for batch in [group] if is_overlapping else [[roi] for roi in group]:
            _resample_images(batch, output_boxes, resampling_grid, step, settings)


def _get_padding(settings: ExtractionSettings) -> int:
    """Return the padding in voxels. Filters need it, and pyradiomics' rounding depends on it."""
    needs_padding = settings.is_filtered or settings.convention == "pyradiomics"
    return settings.pad_distance if needs_padding else 0


def _get_read_box(
    resampling_grid: ResamplingGrid, box: BoundingBox, settings: ExtractionSettings
) -> BoundingBox:
    """Return the target box that the features of a focus in the target `box` depend on."""
    # pyradiomics' box is offset by up to half a source voxel.
    padding = _get_padding(settings) - np.floor(resampling_grid.ratio / 2)
    return get_read_box(settings, resampling_grid.grid, box, to_index_tuple(padding))


def _get_default_grid(step: Resampling, grid: Grid, settings: ExtractionSettings) -> ResamplingGrid:
    """Return the target grid of the masks that are more than one voxel thick."""
    z, y, x = _get_target_spacing(step, grid).tolist()
    return ResamplingGrid(grid, (z, y, x), centered=settings.convention == "ibsi")


def _get_target_spacing(step: Resampling, grid: Grid) -> Floats:
    requested_spacing = np.array([*step.spacing, 0.0][2::-1])
    if step.follow_slices:
        requested_spacing = np.insert(
            requested_spacing[1:], get_image_slice_axis(grid), requested_spacing[0]
        )
    return np.where(
        (requested_spacing == 0) | np.equal(grid.shape, 1), grid.spacing, requested_spacing
    )


def _build_resampling_grid(
    roi: Roi, step: Resampling, convention: Convention
) -> ResamplingGrid | None:
    """Return the target grid of `roi`, or None if it already has the requested spacing."""
    grid = roi.image.grid
    spacing = requested_spacing = _get_target_spacing(step, grid)
    if convention == "pyradiomics":
        spacing = np.where(
            np.equal(roi.intensity_mask.box.shape, 1), grid.spacing, requested_spacing
        )
        if (spacing != requested_spacing).any():
            roi.notes.append(
                "the region is one voxel thick along an axis, which is therefore not resampled"
            )
    if np.allclose(grid.spacing, spacing):
        return None
    z, y, x = spacing.tolist()
    return ResamplingGrid(grid, (z, y, x), centered=convention == "ibsi")


def _resample_masks(roi: Roi, resampling_grid: ResamplingGrid, convention: Convention) -> None:
    linear = convention == "ibsi"
    roi.intensity_mask = roi.morphological_mask = resample_mask(
        roi.intensity_mask, resampling_grid, roi.domain, linear=linear
    )
    if roi.missing_mask:
        missing = resample_mask(roi.missing_mask, resampling_grid, roi.domain, linear=linear)
        roi.missing_mask = missing if missing.count else None


def _resample_images(
    rois: list[Roi],
    output_boxes: dict[Roi, BoundingBox],
    resampling_grid: ResamplingGrid,
    step: Resampling,
    settings: ExtractionSettings,
) -> None:
    """Set the image of each of `rois`. It is 0 far from the foci of a multi-focal mask."""
    source, kernel = rois[0].image, KERNELS[step.interpolator]
    pixel_type, target_grid = source.voxels.dtype, resampling_grid.grid
    matches_itk = (
        settings.convention == "pyradiomics" and step.round is None and kernel.itk is not None
    )
    compares_neighbors = any(isinstance(kind, LBP2D | LBP3D) for kind in settings.image_types)
    read_boxes = {
        roi: _list_read_boxes(roi, output_boxes[roi], resampling_grid, settings) for roi in rois
    }
    unshared_rois = rois if matches_itk and (compares_neighbors or not kernel.continuous) else []
    if not unshared_rois:
        union_box = reduce(or_, (output_boxes[roi] for roi in rois))
        parts, tie_masks = {}, []
        for box in merge_boxes(
            chain.from_iterable(read_boxes.values()),
            partial(resampling_grid.get_source_box, kernel=kernel),
        ):
            values = interpolate_box(
                source, resampling_grid, box, kernel, includes_boundary=matches_itk
            )
            if matches_itk and pixel_type.kind != "f" and (ties := _find_ties(values)).any():
                tie_masks.append(Mask(ties, target_grid, box.start))
            parts[box] = _convert_pixel_type(values, pixel_type, step, matches_itk)
        if matches_itk:
            unshared_rois = [
                roi
                for roi in rois
                if (
                    not resampling_grid.is_aligned
                    and resampling_grid.list_boundary_axes(roi.domain)
                )
                or any(
                    tie_mask.get_array(box & roi.domain & tie_mask.box).any()
                    for tie_mask, box in product(tie_masks, read_boxes[roi])
                )
            ]

        @cache
        def get_shared_image(outside_axes: tuple[int, ...]) -> Volume:
            own_parts = {box: part.copy() if outside_axes else part for box, part in parts.items()}
            for axis, box in product(outside_axes, own_parts):
                if box.stop[axis] == union_box.stop[axis]:
                    own_parts[box].swapaxes(0, axis)[-1] = 0
            return Volume.from_parts(own_parts.items(), target_grid, union_box)

        for roi in rois:
            if roi not in unshared_rois:
                axes = resampling_grid.list_outside_axes(roi.domain) if matches_itk else ()
                roi.image = get_shared_image(axes)

    # For these ROIs, pyradiomics' values depend on rounding errors that vary with the box.
    resample_domain = cache(partial(_resample_domain, source, resampling_grid, kernel))
    for roi in unshared_rois:
        roi.image = resample_domain(roi.domain, output_boxes[roi], read_boxes[roi])


def _list_read_boxes(
    roi: Roi, output_box: BoundingBox, resampling_grid: ResamplingGrid, settings: ExtractionSettings
) -> tuple[BoundingBox, ...]:
    """Return the parts of `output_box` that the features of the resampled `roi` depend on."""
    foci = roi.intensity_mask.nonzero_boxes
    if len(foci) == 1:
        return (output_box,)
    return tuple(_get_read_box(resampling_grid, box, settings) & output_box for box in foci)


def _resample_domain(
    source: Volume,
    resampling_grid: ResamplingGrid,
    kernel: Kernel,
    domain: BoundingBox,
    output_box: BoundingBox,
    read_boxes: Sequence[BoundingBox],
) -> Volume:
    """Return an image over `output_box` that has, in `domain`, exactly pyradiomics' values."""

    def get_rows(box: BoundingBox, within: BoundingBox) -> BoundingBox:
        """Return the rows of `within` that intersect `box`."""
        rows = BoundingBox((*box.start[:2], within.start[2]), (*box.stop[:2], within.stop[2]))
        return rows & within if resampling_grid.is_aligned else within

    def resample_rows(rows: BoundingBox) -> NDArray[Any]:
        voxels = resample_with_itk(source, resampling_grid, output_box, kernel, rows=rows)
        if domain != output_box:
            domain_rows = get_rows(rows, domain)
            voxels[domain_rows.get_slices(rows)] = resample_with_itk(
                source, resampling_grid, domain, kernel, rows=domain_rows
            )
        return voxels

    boxes = merge_boxes(
        (get_rows(box, output_box) for box in read_boxes),
        partial(resampling_grid.get_source_box, kernel=kernel),
    )
    parts = ((box, resample_rows(box)) for box in boxes)
    return Volume.from_parts(parts, resampling_grid.grid, output_box)


def _find_ties(values: Floats) -> NDArray[np.bool_]:
    """Return where a rounding error could change the integer that a value is truncated to."""
    distances = np.rint(values)
    is_tie: NDArray[np.bool_] = distances != 0
    distances -= values
    is_tie &= np.abs(distances, out=distances) < TIE_TOLERANCE
    return is_tie


def _convert_pixel_type(
    values: Floats, pixel_type: np.dtype[Any], step: Resampling, matches_itk: bool
) -> NDArray[Any]:
    """Cast to the file's pixel type (pyradiomics), or round an integer image (IBSI)."""
    is_integer_type = pixel_type.kind != "f"
    if not matches_itk:
        should_round = is_integer_type if step.round is None else step.round
        # Halves are common, and must not be decided by rounding errors, which vary with the box.
        return np.rint(np.round(values, 8)) if should_round else values
    if is_integer_type:
        values = np.clip(values, np.iinfo(pixel_type).min, np.iinfo(pixel_type).max)
    return values.astype(pixel_type, copy=False)
