"""Draws the contours of one lesion at one mean Dice."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.compaction import select_planes
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask, crop_to_nonzero
from RadiomicStabilityLib.perturb.base import Case
from RadiomicStabilityLib.perturb.geometry import (
    compute_equivalent_radius,
    compute_signed_distance,
    get_movable_axes,
    get_padded_box,
    get_pixel_spacing,
)
from RadiomicStabilityLib.perturb.simulated_reader import topology
from RadiomicStabilityLib.perturb.simulated_reader.amplitude import solve_amplitude
from RadiomicStabilityLib.perturb.simulated_reader.constants import DisagreementProfile
from RadiomicStabilityLib.perturb.simulated_reader.contour_cost import (
    ContourCost,
    ReaderTraits,
    compute_lesion_similarity,
    find_threshold,
)
from RadiomicStabilityLib.perturb.simulated_reader.random_field import (
    FloatMap,
    make_gaussian_basis,
    smooth_gaussian,
)
from RadiomicStabilityLib.perturb.simulated_reader.working_grid import WorkingGrid

MAX_DEVIATION_SDS = 4
"""How far a contour may move, in units of `compute_boundary_sd`."""

_HALF_PIXEL = (0, 0.5, 0.5)
_IN_PLANE = np.array([0, 1, 1])


def compute_boundary_sd(mask: Mask, dice: float) -> float:
    """Return the SD in mm of boundary errors at which two readers overlap by about `dice`.

    To first order, 1 - Dice is the mean distance between two contours, which is 2 / sqrt(pi) SDs,
    times area / (2 * volume). The area is 2 / sqrt(3) times the norm of its projections on a ball.
    """
    mask_array = select_planes(mask.voxels, 1).apply(mask.voxels)
    projections = (
        np.count_nonzero(np.diff(mask_array, axis=axis, prepend=False, append=False))
        / mask.grid.spacing[axis]
        for axis in get_movable_axes(mask)
    )
    return math.sqrt(3 * math.pi) / 2 * (1 - dice) * mask.count / math.hypot(*projections)


def compute_max_deviation(mask: Mask, dice: float) -> float:
    """Return how far in mm a contour may lie from `mask`."""
    return max(
        MAX_DEVIATION_SDS * compute_boundary_sd(mask, dice), 1.5 * max(get_pixel_spacing(mask))
    )


class ContourSampler:
    """Holds what all readers of `case` share, when two of them overlap by a mean of `dice`."""

    def __init__(self, case: Case, dice: float, profile: DisagreementProfile) -> None:
        self._input_grid = case.mask.grid
        # The same file has spacings that differ in the last bit when Slicer reads it, which would
        # decide ties between voxels differently.
        rounded = tuple(float(f"{step:.10g}") for step in self._input_grid.spacing)
        grid = replace(self._input_grid, spacing=(rounded[0], rounded[1], rounded[2]))
        mask = self._mask = replace(case.mask, grid=grid)
        boundary_sd, max_deviation = (
            compute_boundary_sd(mask, dice),
            compute_max_deviation(mask, dice),
        )
        margin_mm = compute_max_deviation(case.mask, dice)
        box = get_padded_box(case.mask, margin_mm, get_movable_axes(mask)) & grid.box
        self._box = box
        full_image = case.image.get_array(box)
        # Merged pixels would lose the outline of missing intensities.
        self._grid = WorkingGrid(mask, box, boundary_sd if np.isfinite(full_image).all() else 0)
        spacing = self._grid.spacing
        image, coverage = map(self._grid.downsample, (full_image, mask.get_array(box)))
        mask_array = coverage >= np.minimum(0.5, coverage.max())
        distance = compute_signed_distance(
            mask_array, (spacing * [profile.slice_distance, 1, 1]).tolist(), max_deviation
        )
        is_missing = ~np.isfinite(image)
        is_fixed = (np.abs(distance) > 0.999 * max_deviation) | is_missing
        self._excluded = is_missing & ~mask_array
        if self._input_topology[1].any():
            pixel_mm = spacing[1:].tolist()
            self._excluded |= topology.find_hole_centers(mask_array, pixel_mm)
            is_fixed |= self._excluded | topology.find_hole_walls(mask_array, pixel_mm)
        if self._grid.is_merged:
            is_partial = np.abs(coverage - 0.5) < 0.499
            np.copyto(distance, (0.5 - coverage) * np.float32(spacing[1:].min()), where=is_partial)

        image[is_missing] = 0
        # Detail finer than the boundary errors would make the contours rough.
        sigmas = np.maximum(boundary_sd / 2 / spacing * _IN_PLANE, _HALF_PIXEL)
        similarity = smooth_gaussian(
            compute_lesion_similarity(image, mask_array, ~is_fixed), sigmas
        )
        sigmas = np.maximum(profile.rounding * boundary_sd / spacing, _HALF_PIXEL)
        rounding = smooth_gaussian(distance, sigmas)
        # Smoothing by half a pixel ranks the pixels of the outline's staircase.
        distance = smooth_gaussian(distance, _HALF_PIXEL)
        rounding -= distance
        np.copyto(distance, np.inf, where=is_fixed)
        np.copyto(distance, -np.inf, where=is_fixed & mask_array)
        lobe_sigmas = profile.lobe_size * compute_equivalent_radius(mask) / spacing
        self._cost = ContourCost(
            distance=distance,
            rounding=rounding,
            edge=np.float32(-profile.edge) * similarity,
            field_bases=[*map(make_gaussian_basis, mask_array.shape, lobe_sigmas)],
            field_sd=math.sqrt(1 - profile.displacement),
            ramps=_make_ramps(mask_array, math.sqrt(profile.displacement)),
            boundary_sd=boundary_sd,
            # Nested contours have 1 - Dice = tanh(|log volume ratio| / 2), and two uniform values
            # differ by a mean of 2 / 3 of their half width.
            log_volume_range=3 * math.atanh(profile.volume * (1 - dice)),
        )
        self._free_indices = np.flatnonzero(~is_fixed)
        self._core_count = np.count_nonzero(is_fixed & mask_array)
        self._input_count = float(coverage.sum(dtype=np.float64))
        self._input_labels = topology.label_input_components(mask_array)
        rng = np.random.default_rng(mask.count)
        self.amplitude_mm = solve_amplitude(self._cost, mask_array, dice, rng)

    def draw_mask(self, traits: ReaderTraits) -> Mask:
        """Return the contour of the reader with `traits`."""
        return replace(self._draw_on_rounded_grid(traits), grid=self._input_grid)

    def _draw_on_rounded_grid(self, traits: ReaderTraits) -> Mask:
        cost = self._cost
        rounding_weight = traits.rounding_score * cost.compute_rounding_gain(self.amplitude_mm)
        values = cost.compute_deviation(traits)
        values *= np.float32(self.amplitude_mm)
        values += cost.distance
        values += np.float32(rounding_weight) * cost.rounding
        count = self._input_count * cost.compute_volume_ratio(traits.volume_score)
        threshold = find_threshold(values.take(self._free_indices), count - self._core_count)
        threshold = max(threshold, -1e30)  # Finite, so that a difference from it is never NaN.
        is_inside = values <= threshold
        part = _get_padded_extent(is_inside)
        # Merged pixels that share only a corner come apart when they are interpolated.
        mask_array = topology.remove_islands(
            is_inside[part], self._input_labels[part], joins_corners=not self._grid.is_merged
        )
        if not mask_array.any():
            return self._mask
        mask_array = topology.fill_pinholes(mask_array, self._excluded[part])
        limit = 2 * self._grid.spacing[1:].max()
        depth = np.clip(np.abs(values[part] - np.float32(threshold)), 1e-3 * limit, limit)
        mask = self._grid.build_mask(np.where(mask_array, depth, -depth).astype(np.float32), part)
        return self._restore_topology(mask) if self._grid.is_merged and mask.count else mask

    def _restore_topology(self, mask: Mask) -> Mask:
        """Repair `mask` at full resolution, where interpolation can cut a thin bridge or wall."""
        axis, box = get_slice_axis(self._mask), self._box
        input_labels, hole_centers, hole_walls = self._input_topology
        mask_array = (np.moveaxis(mask.get_array(box), axis, 0) | hole_walls) & ~hole_centers
        part = _get_padded_extent(mask_array)
        mask_array[part] = topology.remove_islands(
            mask_array[part], input_labels[part], joins_corners=True
        )
        return Mask.from_array(np.moveaxis(mask_array, 0, axis), mask.grid, box.start)

    @cached_property
    def _input_topology(self) -> tuple[topology.LabelMap, topology.BoolMap, topology.BoolMap]:
        """The input mask's components, hole centers and hole walls, at full resolution."""
        mask_array = np.moveaxis(self._mask.get_array(self._box), get_slice_axis(self._mask), 0)
        pixel_mm = get_pixel_spacing(self._mask)
        return (
            topology.label_input_components(mask_array),
            topology.find_hole_centers(mask_array, pixel_mm),
            topology.find_hole_walls(mask_array, pixel_mm),
        )


def _get_padded_extent(mask_array: NDArray[np.bool_]) -> tuple[slice, ...]:
    """Return the bounding box of `mask_array`, padded by one pixel in plane."""
    cropped, start = crop_to_nonzero(mask_array)
    return tuple(
        slice(max(first - padding, 0), first + size + padding)
        for first, size, padding in zip(start, cropped.shape, _IN_PLANE.tolist(), strict=True)
    )


def _make_ramps(mask_array: NDArray[np.bool_], sd: float) -> list[FloatMap]:
    """Return a ramp per axis that is `sd` at one end of the mask and `-sd` at the other."""
    cropped, start = crop_to_nonzero(mask_array)
    return [
        ((np.arange(length) + 0.5 - first - size / 2) * (2 * sd / size)).astype(np.float32)
        for length, first, size in zip(mask_array.shape, start, cropped.shape, strict=True)
    ]
