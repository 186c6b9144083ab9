"""Keeps a redrawn contour's holes and components, slice by slice, like those of the input mask.

Arrays have the slice axis first.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import NDArray

BoolMap = NDArray[np.bool_]
LabelMap = NDArray[np.int32]

_IN_PLANE_8 = np.pad(np.ones((1, 3, 3), dtype=bool), [(1, 1), (0, 0), (0, 0)])
_IN_PLANE_4 = _IN_PLANE_8 & (np.abs(np.indices((3, 3, 3)) - 1).sum(axis=0) < 2)


def label_input_components(mask_array: BoolMap) -> LabelMap:
    """Return the labels of each slice's 8-connected components.

    The slices beyond the mask repeat its first or last slice, so that a reader can add to them.
    """
    (contoured,) = np.nonzero(mask_array.any(axis=(1, 2)))
    nearest = np.arange(len(mask_array)).clip(contoured[0], contoured[-1])
    return scipy.ndimage.label(mask_array[nearest], _IN_PLANE_8)[0]


def label_holes(mask_array: BoolMap) -> LabelMap:
    """Return the labels of the background that `mask_array` encloses within a slice."""
    labels, count = scipy.ndimage.label(~mask_array, _IN_PLANE_4)
    lookup = np.arange(count + 1, dtype=np.int32)
    for border in (labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]):
        lookup[border] = 0
    return lookup[labels] if lookup.any() else np.zeros_like(labels)


def find_hole_centers(mask_array: BoolMap, pixel_spacing: Sequence[float]) -> BoolMap:
    """Return the voxels of each hole that lie deeper than half of its greatest depth."""
    holes, centers = label_holes(mask_array), np.zeros_like(mask_array)
    for index in np.flatnonzero(holes.any(axis=(1, 2))):
        labels = holes[index]
        depth = scipy.ndimage.distance_transform_edt(labels, pixel_spacing)
        max_depths = np.zeros(labels.max() + 1)
        np.maximum.at(max_depths, labels, depth)
        centers[index] = depth > max_depths[labels] / 2
    return centers


def find_hole_walls(mask_array: BoolMap, pixel_spacing: Sequence[float]) -> BoolMap:
    """Return a closed line of the mask's voxels around each hole, midway to the exterior."""
    is_hole, walls = label_holes(mask_array) > 0, np.zeros_like(mask_array)
    for index in np.flatnonzero(is_hole.any(axis=(1, 2))):
        hole = np.pad(is_hole[index], 1)
        to_hole, to_exterior = (
            scipy.ndimage.distance_transform_edt(region, pixel_spacing)
            for region in (~hole, hole | np.pad(mask_array[index], 1))
        )
        inner_part = (to_hole <= to_exterior) | scipy.ndimage.binary_dilation(hole)
        walls[index] = (inner_part & ~scipy.ndimage.binary_erosion(inner_part))[1:-1, 1:-1]
    return walls & mask_array


def remove_islands(mask_array: BoolMap, input_labels: LabelMap, *, joins_corners: bool) -> BoolMap:
    """Return, for each component in `input_labels`, the component that overlaps it most."""
    structure = _IN_PLANE_8 if joins_corners else _IN_PLANE_4
    labels, component_count = scipy.ndimage.label(mask_array, structure)
    overlap = mask_array & (input_labels > 0)
    label_count = component_count + 1
    voxel_pairs = input_labels[overlap].astype(np.int64) * label_count + labels[overlap]
    # Neighbors mostly have the same pair, so sorting the runs is faster than sorting the voxels.
    run_starts = np.flatnonzero(np.diff(voxel_pairs, prepend=-1) != 0)
    pairs, pair_indices = np.unique(voxel_pairs[run_starts], return_inverse=True)
    sizes = np.bincount(pair_indices, np.diff(run_starts, append=voxel_pairs.size))
    input_components, components = np.divmod(pairs[np.argsort(-sizes, kind="stable")], label_count)
    is_retained = np.zeros(label_count, dtype=bool)
    is_retained[components[np.unique(input_components, return_index=True)[1]]] = True
    return mask_array if is_retained[1:].all() else is_retained[labels]


def fill_pinholes(mask_array: BoolMap, excluded: BoolMap) -> BoolMap:
    """Return `mask_array` with each hole filled that contains no voxel of `excluded`."""
    holes = label_holes(mask_array)
    if not holes.any():
        return mask_array
    return mask_array | ((holes > 0) & ~np.isin(holes, holes[excluded]))
