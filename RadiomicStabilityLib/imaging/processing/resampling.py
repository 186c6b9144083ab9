"""Resample images and masks to another voxel size, one bounding box at a time."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, to_index_tuple
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.processing.interpolation import (
    KERNELS,
    TIE_TOLERANCE,
    Floats,
    Interpolator,
    Kernel,
)
from RadiomicStabilityLib.imaging.volume import CroppedArray, Mask, Volume


@dataclass(frozen=True)
class ResamplingGrid:
    """The target grid for resampling the grid `source` to `spacing`."""

    source: Grid
    spacing: tuple[float, float, float]
    centered: bool
    """Whether the grids share their center (IBSI) or their first corner (pyradiomics)."""

    @cached_property
    def ratio(self) -> Floats:
        """The number of target voxels per source voxel, along each axis."""
        return np.divide(self.source.spacing, self.spacing)

    @cached_property
    def shape(self) -> Floats:
        return np.ceil(self.source.shape * self.ratio - (TIE_TOLERANCE if self.centered else 0))

    @cached_property
    def first_index(self) -> Floats:
        """The position of the first target voxel, as a fractional source index."""
        if self.centered:
            return (np.subtract(self.source.shape, 1) - (self.shape - 1) / self.ratio) / 2
        return 0.5 * np.subtract(self.spacing, self.source.spacing) / self.source.spacing

    @cached_property
    def grid(self) -> Grid:
        x, y, z = self.source.to_physical(self.first_index).tolist()
        shape = to_index_tuple(self.shape)
        return replace(self.source, shape=shape, spacing=self.spacing, origin=(x, y, z))

    @cached_property
    def is_aligned(self) -> bool:
        """Whether each axis of the grids is exactly parallel to an axis of the patient."""
        return bool(np.count_nonzero(self.source.direction) == 3)

    def get_covering_box(self, box: BoundingBox, pad: int) -> BoundingBox:
        """Return the target box that covers the source `box`, padded by `pad` voxels."""
        low, high = np.subtract(box.start, 0.5), np.subtract(box.stop, 0.5)
        covered = np.ceil((high - self.first_index) * self.ratio)
        if self.centered:
            start, stop = np.floor((low - self.first_index) * self.ratio) - pad, covered + pad + 1
        else:
            # pyradiomics' box, which filters depend on, except that it never cuts the region.
            start = np.floor(low * self.ratio - pad)
            stop = np.maximum(np.ceil(high * self.ratio + pad) + 1, covered)
        return BoundingBox(to_index_tuple(start), to_index_tuple(stop)) & self.grid.box

    def get_source_indices(self, box: BoundingBox) -> list[Floats]:
        """Return, for each axis, the fractional source indices of the target voxels in `box`."""
        return [
            self.first_index[axis] + np.arange(box.start[axis], box.stop[axis]) / self.ratio[axis]
            for axis in range(3)
        ]

    def get_source_box(self, box: BoundingBox, kernel: Kernel) -> BoundingBox:
        """Return the source box that `kernel` needs to compute the target `box`."""
        low = np.floor(self.first_index + np.divide(box.start, self.ratio))
        high = np.ceil(self.first_index + np.subtract(box.stop, 1) / self.ratio) + 1
        low = np.minimum(low, np.subtract(self.source.shape, 1))  # The last can be outside.
        return (
            BoundingBox(to_index_tuple(low - kernel.margin), to_index_tuple(high + kernel.margin))
            & self.source.box
        )

    def list_boundary_axes(self, box: BoundingBox) -> list[int]:
        """Return the axes along which the target `box` ends on the source grid's boundary."""
        last = self.first_index + np.subtract(box.stop, 1) / self.ratio
        return np.flatnonzero(np.abs(last + 0.5 - self.source.shape) < TIE_TOLERANCE).tolist()

    def list_outside_axes(self, box: BoundingBox) -> tuple[int, ...]:
        """Return the boundary axes whose last plane ITK's rounding puts outside an aligned grid."""
        return tuple(
            axis
            for axis in self.list_boundary_axes(box)
            if _resolve_nearest_ties(self, axis, box.start[axis], box.stop[axis])[-1]
            == self.source.shape[axis]
        )


def interpolate_box(
    image: Volume,
    resampling_grid: ResamplingGrid,
    box: BoundingBox,
    kernel: Kernel,
    *,
    includes_boundary: bool = False,
) -> Floats:
    """Return the float64 intensities in the target `box`; 0 outside `image`.

    With `includes_boundary`, a separable kernel treats the far boundary of `image` as inside.
    """
    if kernel.along_axis is None:
        return resample_with_itk(image, resampling_grid, box, kernel, sitk.sitkFloat64)
    source_box = resampling_grid.get_source_box(box, kernel)
    voxels = image.get_array(source_box)
    positions = resampling_grid.get_source_indices(box)
    # The axis that shrinks most goes first, which minimizes the work for the others.
    for axis in np.argsort(resampling_grid.ratio, kind="stable").tolist():
        voxels = kernel.along_axis(axis, positions[axis] - source_box.start[axis], voxels)
        end = resampling_grid.source.shape[axis] - 0.5 + includes_boundary * TIE_TOLERANCE
        voxels.swapaxes(0, axis)[positions[axis] >= end] = 0
    return voxels


def resample_mask(
    mask: Mask, resampling_grid: ResamplingGrid, box: BoundingBox, *, linear: bool
) -> Mask:
    """Resample `mask` in the target `box`: by nearest neighbor, or `linear` with threshold 0.5."""
    indices = [] if linear else [_find_nearest_indices(resampling_grid, box, a) for a in range(3)]
    if indices and not any(axis_indices is None for axis_indices in indices):
        return mask.map_foci(partial(_take_mask_voxels, indices, resampling_grid.grid, box))
    if linear:
        return mask.map_foci(
            lambda focus: _interpolate_mask(
                focus,
                resampling_grid,
                resampling_grid.get_covering_box(focus.box, 1) & box,
                "linear",
            )
        )
    return _interpolate_mask(mask, resampling_grid, box, "nearest")


def _interpolate_mask(
    mask: Mask, resampling_grid: ResamplingGrid, box: BoundingBox, interpolator: Interpolator
) -> Mask:
    kernel = KERNELS[interpolator]
    source_box = resampling_grid.get_source_box(box, kernel)
    mask_volume = Volume(mask.get_array(source_box).view(np.uint8), mask.grid, source_box.start)
    if interpolator == "linear":
        mask_array = (
            interpolate_box(mask_volume, resampling_grid, box, kernel) >= 0.5 - TIE_TOLERANCE
        )
    else:
        mask_array = resample_with_itk(mask_volume, resampling_grid, box, kernel)
    return Mask.from_array(mask_array, resampling_grid.grid, box.start)


def _take_mask_voxels(indices: list[Any], grid: Grid, box: BoundingBox, mask: Mask) -> Mask:
    """Return the mask on `grid` whose voxels in `box` are those at the ascending `indices`."""
    mask_array, start = mask.voxels, list(box.start)
    for axis in (2, 1, 0):
        first, stop = indices[axis].searchsorted((mask.start[axis], mask.box.stop[axis]))
        mask_array = mask_array.take(indices[axis][first:stop] - mask.start[axis], axis)
        start[axis] += first
    return Mask.from_array(mask_array, grid, to_index_tuple(start))


def _find_nearest_indices(
    resampling_grid: ResamplingGrid, box: BoundingBox, axis: int
) -> NDArray[np.int_] | None:
    """Return the source index that ITK takes for each index of `box` along `axis`.

    Return None if that depends on the other axes, as a tie in an oblique image does.
    """
    positions = resampling_grid.get_source_indices(box)[axis]
    if (np.abs(positions % 1 - 0.5) > TIE_TOLERANCE).all():
        return np.rint(positions).astype(int)
    if not resampling_grid.is_aligned:
        return None
    return _resolve_nearest_ties(resampling_grid, axis, box.start[axis], box.stop[axis])


@lru_cache(maxsize=256)
def _resolve_nearest_ties(
    resampling_grid: ResamplingGrid, axis: int, start: int, stop: int
) -> NDArray[np.int_]:
    """Let ITK resample one line of an image whose values are the indices along `axis`."""
    is_axis, kernel = np.arange(3) == axis, KERNELS["nearest"]
    line = BoundingBox(to_index_tuple(is_axis * start), to_index_tuple(np.where(is_axis, stop, 1)))
    source_box, size = (
        resampling_grid.get_source_box(line, kernel),
        resampling_grid.source.shape[axis],
    )
    # Beyond the image, ITK's value is 0, which then stands for the index `size`.
    values = np.indices(source_box.shape, np.int32)[axis] + (source_box.start[axis] - size)
    image = Volume(values, resampling_grid.source, source_box.start)
    return resample_with_itk(image, resampling_grid, line, kernel).ravel().astype(int) + size


def resample_with_itk(
    image: Volume,
    resampling_grid: ResamplingGrid,
    box: BoundingBox,
    kernel: Kernel,
    pixel_type: int = sitk.sitkUnknown,
    *,
    rows: BoundingBox | None = None,
) -> NDArray[Any]:
    """Return the target `box`, bit-identical to ITK's resampling of the full image.

    The default `pixel_type` is that of `image`. Rounding errors decide which voxel is nearest at a
    tie, and whether an integer survives truncation. Moving the origin to the cropped input would
    change them, so the transform repeats ITK's arithmetic for the full image and subtracts the
    crop's start index last, which is exact.

    If the grid is aligned, `rows` may select a part of `box` that has all its columns.
    """
    rows = rows or box
    grid, source_box = resampling_grid.source, resampling_grid.get_source_box(rows, kernel)
    # ITK steps along rows, so indices that change along a row must not be offset.
    buffer_box = BoundingBox(
        (*source_box.start[:2], 0) if resampling_grid.is_aligned else (0, 0, 0), source_box.stop
    )
    voxels = np.zeros(buffer_box.shape, dtype=image.voxels.dtype)
    voxels[source_box.get_slices(buffer_box)] = image.get_array(source_box)

    geometry = to_itk(CroppedArray(np.zeros((1, 1, 1), dtype=np.uint8), grid))
    corner = resampling_grid.first_index + np.divide(box.start, resampling_grid.ratio)
    origin = geometry.TransformContinuousIndexToPhysicalPoint(corner[::-1].tolist())
    geometry.SetOrigin((0.0, 0.0, 0.0))
    columns = [geometry.TransformPhysicalPointToContinuousIndex(row) for row in np.eye(3).tolist()]
    to_index = sitk.CompositeTransform(3)  # The last one added is applied first.
    shift = [-float(index) for index in buffer_box.start[::-1]]
    to_index.AddTransform(sitk.AffineTransform(np.transpose(columns).ravel().tolist(), shift))
    to_index.AddTransform(sitk.TranslationTransform(3, [-value for value in grid.origin]))
    output_grid = origin, resampling_grid.spacing[::-1], grid.direction
    if rows != box:  # The output's coordinates become indices of `box`, for the same reason.
        steps = np.reshape(grid.direction, (3, 3)) * resampling_grid.spacing[::-1]
        to_index.AddTransform(sitk.AffineTransform(steps.ravel().tolist(), origin))
        first_index = np.subtract(rows.start, box.start, dtype=float)[::-1].tolist()
        output_grid = first_index, (1.0, 1.0, 1.0), tuple(np.eye(3).ravel())
    result = sitk.Resample(
        sitk.GetImageFromArray(voxels),
        rows.shape[::-1],
        to_index,
        kernel.itk,
        *output_grid,
        0.0,
        pixel_type,
    )
    return sitk.GetArrayFromImage(result)
