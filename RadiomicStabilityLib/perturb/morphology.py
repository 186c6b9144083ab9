"""Dilation, erosion, offset, smoothing and volume change of a mask, without reading the image."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import (
    MAX_MM,
    Case,
    Parameters,
    Perturbation,
    check_range,
    draw_seed,
)
from RadiomicStabilityLib.perturb.foci import skip_empty_planes
from RadiomicStabilityLib.perturb.geometry import (
    DISTANCE_TOLERANCE_FACTOR,
    compute_equivalent_radius,
    compute_squared_distance,
    get_movable_axes,
    get_padded_box,
    get_pixel_spacing,
    get_plane_axes,
)

# Smooths the pixel staircase, so that a small offset moves part of it rather than all or none.
_SMOOTHING_PIXELS = 0.7
_PADDING_PIXELS = 4


@dataclass(frozen=True, kw_only=True)
class Offset(Perturbation):
    """Move each slice's outline outward by `mm`, or inward if it is negative."""

    mm: float

    def __post_init__(self) -> None:
        check_range("a contour offset in mm", self.mm, -MAX_MM, MAX_MM)

    @skip_empty_planes(lambda self, mask: max(self.mm, 0))
    def apply(self, case: Case, parameters: Parameters) -> Case:
        box, distance = compute_in_plane_distance(case.mask, abs(self.mm))
        mask_array, is_within_offset = case.mask.get_array(box), distance < self.mm
        moved = mask_array | is_within_offset if self.mm > 0 else mask_array & is_within_offset
        return Case(case.image, Mask.from_array(moved, case.mask.grid, box.start))

    def reach_mm(self, mask: Mask) -> float:
        return max(self.mm, 0) + min(get_pixel_spacing(mask))


def compute_in_plane_distance(mask: Mask, limit: float) -> tuple[BoundingBox, NDArray[np.float32]]:
    """Return a box and the signed in-plane distance in mm to the contour, exact up to `limit`."""
    axes, pixel = get_plane_axes(mask), min(get_pixel_spacing(mask))
    max_distance = limit + _PADDING_PIXELS * pixel
    box = get_padded_box(mask, max_distance, axes)
    mask_array = mask.get_array(box)
    outward, inward = (
        np.minimum(
            np.sqrt(compute_squared_distance(targets, mask.grid.spacing, max_distance, axes)),
            max_distance,
        )
        for targets in (mask_array, ~mask_array)
    )
    # The nearest pixel center lies beyond a curved outline: by half a pixel from next to it, and
    # by less from afar, where more of the outline's pixels compete.
    to_center = np.maximum(outward, inward)
    to_outline = to_center - np.float32(pixel / 2) * np.sqrt(np.float32(pixel) / to_center)
    distance = np.where(mask_array, -to_outline, to_outline)
    return box, scipy.ndimage.gaussian_filter(
        distance, _SMOOTHING_PIXELS, mode="nearest", axes=axes
    )


@dataclass(frozen=True, kw_only=True)
class _SizedPerturbation(Perturbation):
    mm: float

    def __post_init__(self) -> None:
        check_range(f"the size of {type(self).__name__} in mm", self.mm, 0, MAX_MM)

    def reach_mm(self, mask: Mask) -> float:
        return 0.0


@dataclass(frozen=True, kw_only=True)
class Dilate(_SizedPerturbation):
    """Add every voxel whose center is within `mm` of the center of one in the region."""

    @skip_empty_planes(lambda self, mask: self.mm)
    def apply(self, case: Case, parameters: Parameters) -> Case:
        box, distance = _compute_outer_distance(case.mask, self.mm)
        mask_array = distance <= (self.mm * DISTANCE_TOLERANCE_FACTOR) ** 2
        return Case(case.image, Mask.from_array(mask_array, case.mask.grid, box.start))

    def reach_mm(self, mask: Mask) -> float:
        return self.mm


@dataclass(frozen=True, kw_only=True)
class Erode(_SizedPerturbation):
    """Remove every voxel whose center is within `mm` of the center of one outside the region."""

    @skip_empty_planes(lambda self, mask: 0)
    def apply(self, case: Case, parameters: Parameters) -> Case:
        box, depth = _compute_inner_distance(case.mask, self.mm)
        mask_array = depth > (self.mm * DISTANCE_TOLERANCE_FACTOR) ** 2
        return Case(case.image, Mask.from_array(mask_array, case.mask.grid, box.start))


@dataclass(frozen=True, kw_only=True)
class Smooth(_SizedPerturbation):
    """Blur the region with a Gaussian whose SD is `mm`, and keep what is at least half covered."""

    @skip_empty_planes(lambda self, mask: 4 * self.mm)
    def apply(self, case: Case, parameters: Parameters) -> Case:
        mask = case.mask
        mask_array = _smooth_mask(mask, mask.box, self.mm) >= 0.5
        return Case(case.image, Mask.from_array(mask_array, mask.grid, mask.start))


@dataclass(frozen=True, kw_only=True)
class ChangeVolume(Perturbation):
    """Add or remove `percent` of the voxels, to the nearest voxel, nearest the contour first.

    The last layer is usually partial. With `rim="smooth"` it fills concavities or removes
    convexities first. With `rim="random"` it is sampled at random, which roughens the surface.
    """

    percent: float
    rim: Literal["smooth", "random"] = "smooth"

    def __post_init__(self) -> None:
        check_range("a volume change in percent", self.percent, -100, 1000)
        if self.rim not in ("smooth", "random"):
            raise ValueError(f"rim must be smooth or random, not {self.rim!r}")

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        return asdict(self) | ({"seed": draw_seed(rng)} if self.rim == "random" else {})

    @skip_empty_planes(lambda self, mask: self.reach_mm(mask))
    def apply(self, case: Case, parameters: Parameters) -> Case:
        mask, is_growing = case.mask, self.percent > 0
        change_count = int(mask.count * abs(self.percent) / 100 + 0.5)
        if not change_count:
            return case
        box, distance = self._compute_layer_distances(mask)
        mask_array = mask.get_array(box)
        candidates = np.flatnonzero((mask_array != is_growing) & np.isfinite(distance))
        distances = distance.ravel()[candidates]
        last_distance = np.partition(distances, change_count - 1)[change_count - 1]
        nearer = candidates[distances * DISTANCE_TOLERANCE_FACTOR < last_distance]
        tied = candidates[
            (distances * DISTANCE_TOLERANCE_FACTOR >= last_distance)
            & (distances <= last_distance * DISTANCE_TOLERANCE_FACTOR)
        ]
        if self.rim == "random":
            tied = np.random.default_rng(parameters["seed"]).permutation(tied)
        else:
            covered = _smooth_mask(mask, box, 1.5 * min(mask.grid.spacing)).ravel()[tied]
            tied = tied[np.argsort(-covered if is_growing else covered, kind="stable")]
        mask_array.flat[np.concatenate([nearer, tied])[:change_count]] = is_growing
        return Case(case.image, Mask.from_array(mask_array, mask.grid, box.start))

    def reach_mm(self, mask: Mask) -> float:
        # No shape gains less volume from a margin than a ball does.
        return self._get_ball_margin(mask) if self.percent > 0 else 0.0

    def _get_ball_margin(self, mask: Mask) -> float:
        axes = get_movable_axes(mask)
        stretch = (1 + self.percent / 100) ** (1 / len(axes))
        diagonal = float(np.linalg.norm(np.take(mask.grid.spacing, axes)))
        return compute_equivalent_radius(mask) * abs(stretch - 1) + diagonal

    def _compute_layer_distances(self, mask: Mask) -> tuple[BoundingBox, NDArray[np.float32]]:
        compute_distance = _compute_outer_distance if self.percent > 0 else _compute_inner_distance
        return compute_distance(mask, self._get_ball_margin(mask))


def _compute_outer_distance(mask: Mask, limit: float) -> tuple[BoundingBox, NDArray[np.float32]]:
    axes = get_movable_axes(mask)
    box = get_padded_box(mask, limit, axes)
    return box, compute_squared_distance(mask.get_array(box), mask.grid.spacing, limit, axes)


def _compute_inner_distance(mask: Mask, limit: float) -> tuple[BoundingBox, NDArray[np.float32]]:
    axes = get_movable_axes(mask)
    box = get_padded_box(mask, min(mask.grid.spacing), axes)
    return box, compute_squared_distance(~mask.get_array(box), mask.grid.spacing, limit, axes)


def _smooth_mask(mask: Mask, box: BoundingBox, mm: float) -> NDArray[np.float32]:
    axes = get_movable_axes(mask)
    sigma = [mm / mask.grid.spacing[axis] for axis in axes]
    return scipy.ndimage.gaussian_filter(
        mask.get_array(box), sigma, output=np.float32, mode="constant", axes=axes
    )
