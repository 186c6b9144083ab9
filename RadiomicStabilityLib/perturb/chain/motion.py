"""Rigid motion of an image together with its masks, as between two scans of a patient."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import Index
from RadiomicStabilityLib.imaging.processing.interpolation import (
    KERNELS,
    TIE_TOLERANCE,
    Floats,
    Kernel,
    compute_lanczos_taps,
)
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.perturb.base import Case, check_range
from RadiomicStabilityLib.perturb.geometry import (
    get_movable_axes,
    get_padded_box,
    get_plane_axes,
    to_array_order,
)

Taps = Callable[[Floats, int], tuple[NDArray[np.int_], Floats]]


@dataclass(frozen=True, kw_only=True)
class RigidMotion:
    """An in-plane rotation about the mask's centroid, followed by a sub-voxel shift.

    The image is interpolated with Lanczos-3, and masks linearly with a threshold of 0.5.
    """

    degrees: float = 0.0
    """From x toward y."""
    shift: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Of the voxel grid, along a slice's columns, its rows, and across slices."""

    def __post_init__(self) -> None:
        check_range("a rotation in degrees", self.degrees, -180, 180)
        for component in self.shift:
            check_range("a shift in voxels", component, -1, 1)

    def move_case(self, case: Case) -> Case:
        """Return the moved case on the same grid, or `case` itself if the motion is the
        identity.
        """
        roi_mask = case.mask
        if not (self.degrees or any(self._get_offsets(roi_mask))):
            return case
        box = get_padded_box(
            roi_mask, self._get_rotation_margin_mm(roi_mask, 0), get_plane_axes(roi_mask)
        ).pad_by((1, 1, 1))
        mask = Mask.from_array(
            self._move_mask(roi_mask.get_array(box), box.start, roi_mask), roi_mask.grid, box.start
        )
        image, excluded = case.image, case.excluded
        if excluded:
            mask_array = self._move_mask(excluded.get_array(image.box), image.start, roi_mask)
            excluded = Mask.from_array(mask_array, image.grid, image.start)
        return Case(self._move_image(image, roi_mask), mask, excluded)

    def reach_mm(self, mask: Mask, beyond_mm: float) -> float:
        """Return the margin to read so that the moved image is valid up to `beyond_mm` from the
        mask.
        """
        spacing = np.take(mask.grid.spacing, get_movable_axes(mask))
        margin = beyond_mm
        if any(self._get_offsets(mask)):
            margin += KERNELS["lanczos3"].margin * spacing.max()
        # The rotated mask has a larger box, whose margin is then rotated back.
        return self._get_rotation_margin_mm(mask, self._get_rotation_margin_mm(mask, 0) + margin)

    def _get_rotation_margin_mm(self, mask: Mask, beyond_mm: float) -> float:
        """Return how far from the mask's box the rotation can move a point within `beyond_mm` of
        it.
        """
        if not self.degrees:
            return float(beyond_mm)
        plane = get_plane_axes(mask)
        pixel = np.take(mask.grid.spacing, plane)
        radius = math.hypot(*(np.take(mask.box.shape, plane) * pixel + beyond_mm))
        chord = 2 * math.sin(math.radians(abs(self.degrees)) / 2)
        return float(beyond_mm + min(chord, 1) * radius + KERNELS["lanczos3"].margin * pixel.max())

    def _move_image(self, image: Volume, roi_mask: Mask) -> Volume:
        voxels, missing = image.voxels, ~np.isfinite(image.voxels)
        if has_missing := missing.any():
            roi_values = image.get_array(roi_mask.box)[roi_mask.voxels]
            finite_values = roi_values[np.isfinite(roi_values)]
            voxels = np.where(missing, finite_values.mean() if finite_values.size else 0, voxels)
        moved = self._resample_array(
            voxels, image.start, roi_mask, compute_lanczos_taps, KERNELS["lanczos3"]
        )
        if has_missing:
            moved[self._move_mask(missing, image.start, roi_mask)] = np.nan
        pixel_type = np.result_type(image.voxels.dtype, np.float32)
        return replace(image, voxels=moved.astype(pixel_type, order="C"))

    def _move_mask(
        self, mask_array: NDArray[np.bool_], start: Index, roi_mask: Mask
    ) -> NDArray[np.bool_]:
        covered = self._resample_array(
            mask_array.view(np.uint8), start, roi_mask, _compute_linear_taps, KERNELS["linear"]
        )
        return covered >= 0.5 - TIE_TOLERANCE

    def _resample_array(
        self, voxels: NDArray[Any], start: Index, roi_mask: Mask, taps: Taps, kernel: Kernel
    ) -> Floats:
        assert kernel.along_axis is not None
        if self.degrees:
            voxels = self._rotate_slices(voxels, start, roi_mask, taps)
        for axis, offset in enumerate(self._get_offsets(roi_mask)):
            if offset:
                positions = np.arange(voxels.shape[axis], dtype=np.float64) + offset
                voxels = kernel.along_axis(axis, positions, voxels)
        return voxels

    def _get_offsets(self, roi_mask: Mask) -> list[float]:
        """Return the shift per array axis, reduced to -0.5..0.5: integer shifts change
        no feature.
        """
        return [component - round(component) for component in to_array_order(roi_mask, *self.shift)]

    def _rotate_slices(
        self, voxels: NDArray[Any], start: Index, roi_mask: Mask, taps: Taps
    ) -> Floats:
        """Rotate all slices with one sparse interpolation matrix."""
        from scipy.sparse import csr_array

        plane, slice_axis_index = get_plane_axes(roi_mask), get_slice_axis(roi_mask)
        slices = np.moveaxis(voxels, slice_axis_index, -1)
        height, width, depth = slices.shape
        center = np.argwhere(roi_mask.voxels).mean(axis=0) + np.subtract(roi_mask.start, start)
        center, pixel = center[plane, None], np.take(roi_mask.grid.spacing, plane)[:, None]
        y, x = (np.indices((height, width)).reshape(2, -1) - center) * pixel
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        from_y, from_x = np.array([cos * y - sin * x, sin * y + cos * x]) / pixel + center
        (rows, row_weights), (columns, column_weights) = taps(from_y, height), taps(from_x, width)
        sources = (rows[:, :, None] * width + columns[:, None]).ravel()
        weights = (row_weights[:, :, None] * column_weights[:, None]).ravel()
        starts = np.arange(0, len(sources) + 1, rows.shape[1] ** 2)
        matrix = csr_array((weights, sources, starts), shape=(height * width,) * 2)
        rotated = matrix @ slices.reshape(-1, depth).astype(np.float64)
        return np.moveaxis(rotated.reshape(slices.shape), -1, slice_axis_index)


def _compute_linear_taps(positions: Floats, size: int) -> tuple[NDArray[np.int_], Floats]:
    knots = np.floor(positions).astype(int)[:, None] + np.arange(2)
    return knots.clip(0, size - 1), 1 - np.abs(positions[:, None] - knots)
