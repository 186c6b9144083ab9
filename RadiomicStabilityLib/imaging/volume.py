"""Images and masks in memory.

Both store only a bounding box of their grid. Memory use then depends on the lesion's size, while
indices still refer to the full grid.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from operator import add, or_
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.compaction import find_occupied_planes, is_dense
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, Index, to_index_tuple
from RadiomicStabilityLib.imaging.intensity_unit import IntensityUnit
from RadiomicStabilityLib.imaging.sparse import (
    MIN_MAPPED_BYTES,
    BoxFunction,
    Parts,
    assemble_array,
    find_nonzero_boxes,
    merge_boxes,
)


def crop_to_nonzero(voxels: NDArray[Any]) -> tuple[NDArray[Any], Index]:
    """Return a view of the bounding box of the nonzero `voxels`, and its start index."""
    (slice_indices,) = np.logical_or.reduce(voxels, (1, 2)).nonzero()
    if not slice_indices.size:
        return voxels[:0, :0, :0], (0, 0, 0)
    z, last_z = slice_indices.item(0), slice_indices.item(-1)
    slab = voxels[z : last_z + 1]
    projection = np.logical_or.reduce(slab, 0)
    (rows,), (columns,) = (np.logical_or.reduce(projection, axis).nonzero() for axis in (1, 0))
    y, x = rows.item(0), columns.item(0)
    return slab[:, y : rows.item(-1) + 1, x : columns.item(-1) + 1], (z, y, x)


@dataclass(frozen=True, eq=False)
class CroppedArray:
    """An array that covers one bounding box of a grid. It must not be modified."""

    voxels: NDArray[Any]
    grid: Grid
    start: Index = (0, 0, 0)
    notes: tuple[str, ...] = ()
    """Messages for the user on how the array was obtained. They must not contain file paths."""

    @cached_property
    def box(self) -> BoundingBox:
        return BoundingBox(self.start, to_index_tuple(map(add, self.start, self.voxels.shape)))

    @cached_property
    def nonzero_boxes(self) -> list[BoundingBox]:
        """Disjoint boxes outside which every voxel is 0."""
        return [self.box]

    def get_parts(self) -> list[tuple[BoundingBox, NDArray[Any]]]:
        """Return each of `nonzero_boxes` with a view of its voxels."""
        return [(box, self.voxels[box.get_slices(self.box)]) for box in self.nonzero_boxes]

    @classmethod
    def from_parts(cls, parts: Parts, grid: Grid, box: BoundingBox, **values: Any) -> Self:
        """Return an array over `box` that is 0 outside the disjoint `parts`."""
        voxels, boxes = assemble_array(box, parts)
        array = cls(voxels, grid, box.start, **values)
        vars(array)["nonzero_boxes"] = boxes
        return array


@dataclass(frozen=True, eq=False)
class Volume(CroppedArray):
    """An image: intensities in the data type of their file.

    Attributes
    ----------
    voxels : numpy.ndarray
        The intensities, indexed [z, y, x].
    grid : Grid
        The position of the voxels in the patient.
    notes : tuple of str
        What was converted or assumed when the image was read.
    """

    modality: str = ""
    """The DICOM Modality, such as "CT" or "PT"; empty if the file does not state one."""
    unit: IntensityUnit = IntensityUnit.UNKNOWN

    @cached_property
    def is_finite(self) -> bool:
        """Whether no voxel is NaN or infinite."""
        is_float = self.voxels.dtype.kind == "f"
        return not is_float or all(np.isfinite(part).all() for _, part in self.get_parts())

    def get_array(self, box: BoundingBox) -> NDArray[Any]:
        """Return a view of the intensities in `box`. Raise IndexError if it exceeds `self.box`."""
        if not self.box.contains(box):
            raise IndexError(f"{box} is not within {self.box}")
        return self.voxels[box.get_slices(self.box)]

    def get_values(self, mask: Mask) -> NDArray[Any]:
        """Return the intensities of `mask`, one focus after the other."""
        values = [self.get_array(box)[part] for box, part in mask.get_parts()]
        return values[0] if len(values) == 1 else np.concatenate(values)

    def crop(self, box: BoundingBox) -> Volume:
        """Return a copy of the intersection with `box`, so that the rest can be freed."""
        box &= self.box
        return replace(self, voxels=self.get_array(box).copy(), start=box.start)

    def replace_voxels(self, parts: Parts, box: BoundingBox) -> Self:
        """Return a copy over `box` whose voxels are `parts`, and 0 outside them."""
        retained_names = {field.name for field in fields(self)} - {"voxels", "grid", "start"}
        retained = {name: getattr(self, name) for name in retained_names}
        return self.from_parts(parts, self.grid, box, **retained)

    def crop_for_extraction(self, box: BoundingBox) -> Volume:
        """Return the part of the image needed to measure a region in `box`; here, all of it."""
        return self

    def get_read_box(self, focus_box: BoundingBox) -> BoundingBox:
        """Return the box that the features of one focus of a mask depend on; here, all of it."""
        return self.box


@dataclass(frozen=True, eq=False)
class Mask(CroppedArray):
    """A region, stored as booleans over its minimal bounding box.

    Attributes
    ----------
    grid : Grid
        The grid of the image that the region belongs to.
    count : int
        The number of voxels in the region.
    notes : tuple of str
        What was converted or assumed when the mask was read.
    """

    @classmethod
    def from_array(
        cls,
        mask_array: NDArray[Any],
        grid: Grid,
        start: Index = (0, 0, 0),
        notes: tuple[str, ...] = (),
    ) -> Mask:
        """Return the mask of the nonzero voxels of `mask_array`, which starts at `start`."""
        cropped, offset = crop_to_nonzero(mask_array)
        if not cropped.size:
            return cls(np.zeros((0, 0, 0), dtype=bool), grid, notes=notes)
        start = to_index_tuple(map(add, start, offset))
        if cropped.size < MIN_MAPPED_BYTES:
            return cls(cropped.astype(bool, order="C"), grid, start, notes)
        view = cls(cropped, grid, start)
        parts = ((box, part.astype(bool, order="C")) for box, part in view.get_parts())
        return cls.from_parts(parts, grid, view.box, notes=notes)

    @cached_property
    def count(self) -> int:
        return sum(int(np.count_nonzero(part)) for _, part in self._get_known_parts())

    @cached_property
    def nonzero_boxes(self) -> list[BoundingBox]:
        """The box of each focus, or `box` alone if the region is compact."""
        if not self.count or is_dense(self.voxels.size, self.count):
            return [self.box]
        return find_nonzero_boxes(self.voxels, self.box)

    @cached_property
    def occupied_planes(self) -> list[NDArray[np.bool_]] | None:
        """For each axis of `box`, which planes have a voxel; None if the region is compact."""
        if is_dense(self.voxels.size, self.count):
            return None
        occupancies = [np.zeros(size, bool) for size in self.voxels.shape]
        for box, part in self.get_parts():
            for occupancy, planes, is_occupied in zip(
                occupancies, box.get_slices(self.box), find_occupied_planes(part), strict=True
            ):
                occupancy[planes] |= is_occupied
        return occupancies

    def map_foci(self, function: Callable[[Mask], Mask], grow: BoxFunction | None = None) -> Mask:
        """Return the union of `function(focus)`. Foci whose boxes overlap after `grow` are one."""
        boxes = merge_boxes(self.nonzero_boxes, grow)
        if len(boxes) == 1:
            return function(self)
        return compute_union([function(self.crop(box)) for box in boxes], self.notes)

    def select_voxels(self, predicate: Callable[[BoundingBox], NDArray[np.bool_]]) -> Mask:
        """Return the region's voxels for which `predicate(box)`, an array over `box`, is true."""
        return self.map_foci(
            lambda focus: Mask.from_array(
                focus.voxels & predicate(focus.box), self.grid, focus.start
            )
        )

    def crop(self, box: BoundingBox) -> Mask:
        """Return the voxels in `box`, which must be within `self.box`."""
        return Mask.from_array(self.voxels[box.get_slices(self.box)], self.grid, box.start)

    def get_array(self, box: BoundingBox) -> NDArray[np.bool_]:
        """Return the region as a new boolean array over `box`, which may exceed `self.box`."""
        mask_array = np.zeros(box.shape, dtype=bool)
        for part_box, part in self._get_known_parts():
            if all((overlap := part_box & box).shape):
                mask_array[overlap.get_slices(box)] = part[overlap.get_slices(part_box)]
        return mask_array

    def is_equal(self, other: Mask) -> bool:
        """Return whether `other` has the same voxels."""
        return (
            self.box == other.box
            and self.count == other.count
            and self.count_overlap(other) == self.count
        )

    def count_overlap(self, other: Mask) -> int:
        """Return the number of voxels that are also in `other`, which must be on the same grid."""
        overlap_count = 0
        for focus_box in self.nonzero_boxes:
            if all((box := focus_box & other.box).shape):
                first, second = (mask.voxels[box.get_slices(mask.box)] for mask in (self, other))
                overlap_count += int(np.count_nonzero(first & second))
        return overlap_count

    def compute_dice(self, other: Mask) -> float:
        """Return the Dice coefficient with `other`, which must be on the same grid."""
        return 2 * self.count_overlap(other) / (self.count + other.count)

    def _get_known_parts(self) -> list[tuple[BoundingBox, NDArray[np.bool_]]]:
        """Return `get_parts()` if the foci are known, and else the whole box, without a search."""
        is_divided = len(vars(self).get("nonzero_boxes", ())) > 1
        return self.get_parts() if is_divided else [(self.box, self.voxels)]


def compute_union(masks: Sequence[Mask], notes: tuple[str, ...] = ()) -> Mask:
    """Return the union of `masks`, which must be on one grid."""
    nonempty_masks = [mask for mask in masks if mask.count] or masks[:1]
    boxes = merge_boxes(box for mask in nonempty_masks for box in mask.nonzero_boxes)
    union = Mask.from_parts(
        ((box, np.zeros(box.shape, bool)) for box in boxes),
        nonempty_masks[0].grid,
        reduce(or_, (mask.box for mask in nonempty_masks)),
        notes=notes,
    )
    for mask in nonempty_masks:
        for box, part in mask.get_parts():
            union.voxels[box.get_slices(union.box)] |= part
    return union
