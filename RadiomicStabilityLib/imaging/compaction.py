"""Removes the empty planes between the foci of a mask, so that cost follows its voxel count."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import Index

_MIN_BOX_TO_ROI_RATIO = 16  # In a denser box, the search costs more than it can save.


class PlaneSelection(NamedTuple):
    """The planes of a box that are retained, along each axis."""

    indices: list[NDArray[np.intp]] | None
    """None if all are."""

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return the retained part of `array`, which covers the box."""
        return array if self.indices is None else array[np.ix_(*self.indices)]


def select_planes(
    mask_array: NDArray[np.bool_],
    radius: int | Index,
    occupancies: Sequence[NDArray[np.bool_]] | None = None,
) -> PlaneSelection:
    """Select the planes within `radius` of an occupied one. It is at least 1 on each axis.

    That preserves each ROI voxel's neighborhood of that radius, and the order of the voxels.
    `occupancies` is `Mask.occupied_planes`, which saves the search of `mask_array`.
    """
    if occupancies is None:
        if is_dense(mask_array.size, int(np.count_nonzero(mask_array))):
            return PlaneSelection(None)
        occupancies = find_occupied_planes(mask_array)
    indices = [
        np.flatnonzero(np.convolve(is_occupied, np.ones(2 * size + 1))[size:-size])
        for is_occupied, size in zip(occupancies, np.broadcast_to(radius, 3).tolist(), strict=True)
    ]
    return PlaneSelection(None if tuple(map(len, indices)) == mask_array.shape else indices)


def is_dense(box_size: int, voxel_count: int) -> bool:
    """Return whether an ROI of `voxel_count` voxels fills its box too well to be worth dividing."""
    return box_size < _MIN_BOX_TO_ROI_RATIO * voxel_count


def find_occupied_planes(array: NDArray[Any]) -> list[NDArray[np.bool_]]:
    """Return, for each axis of `array`, which planes have a nonzero value."""
    projection = array.any(axis=0)
    return [array.any(axis=(1, 2)), projection.any(axis=1), projection.any(axis=0)]
