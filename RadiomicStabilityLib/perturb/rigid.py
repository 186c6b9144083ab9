"""Translation and rotation of a mask over a fixed image."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from RadiomicStabilityLib.imaging.grid import BoundingBox, Index, to_index_tuple
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import MAX_MM, Case, Parameters, Perturbation, check_range
from RadiomicStabilityLib.perturb.geometry import (
    get_padded_box,
    get_pixel_spacing,
    get_plane_axes,
    to_array_order,
)

MAX_PERCENT = 300


@dataclass(frozen=True, kw_only=True)
class BoxShift(Perturbation):
    """Shift the contour by a percentage of its bounding box's length, to the nearest voxel.

    x and y run along a slice's columns and rows. At 100% the two boxes just touch.
    """

    axis: Literal["x", "y"]
    percent: float

    def __post_init__(self) -> None:
        check_range("a shift in percent", self.percent, -MAX_PERCENT, MAX_PERCENT)
        if self.axis not in ("x", "y"):
            raise ValueError(f"axis must be x or y, not {self.axis!r}")

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        return asdict(self) | {"moved_mm": self.reach_mm(case.mask)}

    def apply(self, case: Case, parameters: Parameters) -> Case:
        return Case(case.image, shift_mask(case.mask, self._get_voxel_offset(case.mask)))

    def reach_mm(self, mask: Mask) -> float:
        return math.hypot(*np.multiply(self._get_voxel_offset(mask), mask.grid.spacing))

    def _get_voxel_offset(self, mask: Mask) -> Index:
        x, y = (self.percent, 0) if self.axis == "x" else (0, self.percent)
        return round_to_voxels(np.multiply(to_array_order(mask, x, y, 0), mask.box.shape) / 100)


def round_to_voxels(steps: ArrayLike) -> Index:
    """Round a displacement to integers, halves away from 0 so that both signs are symmetric."""
    return to_index_tuple(np.copysign(np.floor(np.abs(steps) + 0.5), steps))


def shift_mask(mask: Mask, offset: Index) -> Mask:
    """Return `mask` moved by `offset` voxels. It may leave the grid."""
    return replace(mask, start=to_index_tuple(np.add(mask.start, offset)))


@dataclass(frozen=True, kw_only=True)
class Translate(Perturbation):
    """Shift the contour, to the nearest voxel.

    x and y run along a slice's columns and rows, and z across slices, however the grid is tilted.
    """

    x_mm: float = 0.0
    y_mm: float = 0.0
    z_mm: float = 0.0

    def __post_init__(self) -> None:
        for size in asdict(self).values():
            check_range("a translation in mm", size, -MAX_MM, MAX_MM)

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        moved = np.multiply(self._get_voxel_offset(case.mask), case.mask.grid.spacing)
        return asdict(self) | {"moved_mm": math.hypot(*moved)}

    def apply(self, case: Case, parameters: Parameters) -> Case:
        return Case(case.image, shift_mask(case.mask, self._get_voxel_offset(case.mask)))

    def reach_mm(self, mask: Mask) -> float:
        return max(abs(self.x_mm), abs(self.y_mm), abs(self.z_mm))

    def _get_voxel_offset(self, mask: Mask) -> Index:
        steps = np.divide(to_array_order(mask, self.x_mm, self.y_mm, self.z_mm), mask.grid.spacing)
        return round_to_voxels(steps)


@dataclass(frozen=True, kw_only=True)
class Rotate(Perturbation):
    """Rotate the contour in the slice plane about its center of mass, from x toward y."""

    degrees: float

    def __post_init__(self) -> None:
        check_range("a rotation in degrees", self.degrees, -180, 180)

    def apply(self, case: Case, parameters: Parameters) -> Case:
        mask, plane = case.mask, get_plane_axes(case.mask)
        box = get_padded_box(mask, self.reach_mm(mask), plane)
        spacing = np.array(get_pixel_spacing(mask))
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        inverse_matrix = np.array([[cos, -sin], [sin, cos]]) * spacing / spacing[:, None]
        slice_axis = get_slice_axis(mask)
        projection = np.zeros(np.take(box.shape, plane), np.int64)
        for focus_box, part in mask.get_parts():
            rows, columns = (focus_box.get_slices(box)[axis] for axis in plane)
            projection[rows, columns] += part.sum(axis=slice_axis)
        center = np.array(scipy.ndimage.center_of_mass(projection))

        def get_slab(focus_box: BoundingBox) -> BoundingBox:
            """Return the slices of `box` that `focus_box` is in."""
            margin = (size * (axis in plane) for axis, size in enumerate(box.shape))
            return focus_box.pad_by(to_index_tuple(margin)) & box

        def rotate_slices(foci: Mask) -> Mask:
            slab = get_slab(foci.box)
            mask_array = foci.get_array(slab)
            for mask_slice in np.moveaxis(mask_array, slice_axis, 0):
                covered = scipy.ndimage.affine_transform(
                    mask_slice,
                    inverse_matrix,
                    center - inverse_matrix @ center,
                    output=np.float32,
                    order=1,
                )
                mask_slice[:] = covered >= 0.5
            return Mask.from_array(mask_array, mask.grid, slab.start)

        return Case(case.image, mask.map_foci(rotate_slices, get_slab))

    def reach_mm(self, mask: Mask) -> float:
        sides = [mask.box.shape[axis] * mask.grid.spacing[axis] for axis in get_plane_axes(mask)]
        chord = 2 * math.hypot(*sides) * math.sin(math.radians(abs(self.degrees)) / 2)
        return min(chord, math.hypot(*sides)) + max(get_pixel_spacing(mask))
