"""Perturbs a multi-focal mask without working on the empty space between its foci."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.compaction import select_planes
from RadiomicStabilityLib.imaging.grid import BoundingBox, Index, to_index_tuple
from RadiomicStabilityLib.imaging.sparse import list_run_boxes, merge_boxes
from RadiomicStabilityLib.imaging.volume import Mask, Volume, compute_union
from RadiomicStabilityLib.perturb.base import Case, Parameters

_MARGIN_VOXELS = 8
"""Covers the smoothing of a perturbation."""

_Apply = Callable[[Any, Case, Parameters], Case]


def skip_empty_planes(get_margin_mm: Callable[[Any, Mask], float]) -> Callable[[_Apply], _Apply]:
    """Make the `apply` method of a contour perturbation run on foci that are moved together.

    `get_margin_mm(perturbation, mask)` is the distance up to which a focus has an effect.
    """

    def decorate(apply: _Apply) -> _Apply:
        @wraps(apply)
        def apply_to_compact_case(perturbation: Any, case: Case, parameters: Parameters) -> Case:
            compaction = case.get_cached(_find_compaction, get_margin_mm, perturbation)
            if compaction is None:
                return apply(perturbation, case, parameters)
            compact_mask = apply(perturbation, compaction.case, parameters).mask
            return Case(case.image, compaction.expand_mask(compact_mask))

        return apply_to_compact_case

    return decorate


def compute_perturbed_image(case: Case, compute: Callable[[BoundingBox], NDArray[Any]]) -> Volume:
    """Return the part of the image that the mask's features need, with `compute(box)` as values.

    The voxels that no focus depends on are 0.
    """
    box, part_boxes = case.get_cached(_find_read_boxes)
    return case.image.replace_voxels(((part, compute(part)) for part in part_boxes), box)


def _find_read_boxes(case: Case) -> tuple[BoundingBox, list[BoundingBox]]:
    """Return the box that the mask's features need, and the parts of it that they depend on."""
    image, foci = case.image, case.mask.nonzero_boxes
    box = image.crop_for_extraction(case.mask.box).box
    if len(foci) == 1:
        return box, [box]
    return box, merge_boxes(image.get_read_box(focus) & box for focus in foci)


class _Compaction:
    """A case on a shorter grid, which of the mask's box has only the planes `indices`."""

    def __init__(self, case: Case, indices: list[NDArray[np.intp]], margin: Index) -> None:
        mask, image = case.mask, case.image
        self._mask = mask
        self._shifts = [planes - np.arange(len(planes)) for planes in indices]
        removed_counts = [shifts[-1] for shifts in self._shifts]
        grid = replace(
            mask.grid, shape=to_index_tuple(np.subtract(mask.grid.shape, removed_counts))
        )
        loaded_box = mask.box.pad_by(margin) & image.box
        box = replace(loaded_box, stop=to_index_tuple(np.subtract(loaded_box.stop, removed_counts)))
        voxels = image.voxels[np.ix_(*map(np.subtract, self._list_indices(box), image.start))]
        self.case = Case(
            Volume(voxels, grid, box.start), Mask(mask.voxels[np.ix_(*indices)], grid, mask.start)
        )

    def expand_mask(self, mask: Mask) -> Mask:
        """Return `mask`, which is on the shorter grid, on the original one."""
        if not mask.count:
            return replace(mask, grid=self._mask.grid)
        boxes = list_run_boxes(
            np.split(np.arange(len(planes)) + first, np.flatnonzero(np.diff(planes) > 1) + 1)
            for planes, first in zip(self._list_indices(mask.box), mask.start, strict=True)
        )
        return compute_union(
            [self._move_back(focus) for focus in map(mask.crop, boxes) if focus.count]
        )

    def _move_back(self, focus: Mask) -> Mask:
        start = to_index_tuple(planes[0] for planes in self._list_indices(focus.box))
        return Mask(focus.voxels, self._mask.grid, start)

    def _list_indices(self, box: BoundingBox) -> list[NDArray[np.intp]]:
        """Return, for each axis, the original indices of a `box` of the shorter grid."""
        return [
            planes + shifts.take(planes - first, mode="clip")
            for planes, shifts, first in zip(
                map(np.arange, box.start, box.stop), self._shifts, self._mask.start, strict=True
            )
        ]


def _find_compaction(
    case: Case, get_margin_mm: Callable[[Any, Mask], float], perturbation: Any
) -> _Compaction | None:
    mask = case.mask
    voxel_counts = mask.grid.count_voxels_spanning(get_margin_mm(perturbation, mask))
    margin = to_index_tuple(np.add(voxel_counts, _MARGIN_VOXELS))
    indices = (
        select_planes(mask.voxels, margin, mask.occupied_planes).indices if mask.count else None
    )
    if indices is None or not case.image.box.contains(mask.box):
        return None
    return _Compaction(case, indices, margin)
