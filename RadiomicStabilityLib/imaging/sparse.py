"""Arrays that are 0 outside a few boxes, such as a multi-focal mask and its filtered images."""

import math
import mmap
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import product
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from RadiomicStabilityLib.imaging.compaction import find_occupied_planes
from RadiomicStabilityLib.imaging.grid import BoundingBox, to_index_tuple

MIN_GAP_VOXELS = 16
"""Foci that are closer share a box, since each box has a fixed cost."""

MIN_MAPPED_BYTES = 1_000_000
"""A smaller array takes memory for its zeros too."""

BoxFunction = Callable[[BoundingBox], BoundingBox]
Parts = Iterable[tuple[BoundingBox, NDArray[Any]]]
"""One or more disjoint boxes with their values. A generator holds one at a time in memory."""


def find_nonzero_boxes(array: NDArray[Any], box: BoundingBox) -> list[BoundingBox]:
    """Return disjoint minimal boxes that cover the nonzero values of `array`, which is over `box`.

    Each two are at least MIN_GAP_VOXELS apart along some axis.
    """
    occupied_planes = map(np.add, map(np.flatnonzero, find_occupied_planes(array)), box.start)
    parts = list_run_boxes(
        np.split(planes, np.flatnonzero(np.diff(planes) > MIN_GAP_VOXELS) + 1)
        for planes in occupied_planes
    )
    if len(parts) == 1:
        return parts
    return [
        found for part in parts for found in find_nonzero_boxes(array[part.get_slices(box)], part)
    ]


def list_run_boxes(runs_by_axis: Iterable[list[NDArray[np.intp]]]) -> list[BoundingBox]:
    """Return the box of each combination of one run of ascending indices per axis."""
    ranges = [[(run[0], run[-1] + 1) for run in runs if run.size] for runs in runs_by_axis]
    return [
        BoundingBox(*map(to_index_tuple, zip(*triple, strict=True))) for triple in product(*ranges)
    ]


def merge_boxes(boxes: Iterable[BoundingBox], grow: BoxFunction | None = None) -> list[BoundingBox]:
    """Return the bounding box of each group of `boxes` that overlap after `grow`.

    Groups are separated only by planes. By default, boxes under MIN_GAP_VOXELS apart are merged.
    """
    distinct_boxes = list(dict.fromkeys(boxes))
    if len(distinct_boxes) <= 1:
        return distinct_boxes
    return _merge_grown_boxes({box: (grow or _pad_by_half_gap)(box) for box in distinct_boxes})


def assemble_array(box: BoundingBox, parts: Parts) -> tuple[NDArray[Any], list[BoundingBox]]:
    """Return an array over `box` that is 0 outside `parts`, and the boxes of those."""
    array, boxes = None, []
    for part_box, values in parts:
        if part_box == box:
            return values, [box]
        if array is None:
            array = allocate_sparse_zeros(box.shape, values.dtype)
        array[part_box.get_slices(box)] = values
        boxes.append(part_box)
    assert array is not None
    return array, boxes


def allocate_sparse_zeros(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros whose unwritten pages take no memory. `np.zeros` may clear reused pages."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count < MIN_MAPPED_BYTES:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY), dtype).reshape(shape)


def _pad_by_half_gap(box: BoundingBox) -> BoundingBox:
    margin = MIN_GAP_VOXELS // 2
    return box.pad_by((margin, margin, margin))


def _merge_grown_boxes(grown_boxes: dict[BoundingBox, BoundingBox]) -> list[BoundingBox]:
    for axis in range(3):
        groups: list[dict[BoundingBox, BoundingBox]] = []
        stop = -math.inf
        for box, grown in sorted(grown_boxes.items(), key=lambda pair: pair[1].start[axis]):
            if grown.start[axis] >= stop:
                groups.append({})
            groups[-1][box], stop = grown, max(stop, grown.stop[axis])
        if len(groups) > 1:
            return [box for group in groups for box in _merge_grown_boxes(group)]
    return [reduce(or_, grown_boxes)]
