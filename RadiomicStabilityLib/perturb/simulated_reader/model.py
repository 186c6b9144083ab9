"""The simulated readers of the setting `reader_model`, whose sizes are in mm.

The model and its default sizes were fitted to radiologists' contours of lung nodules; see
docs/simulated-readers.md. A study uses them in place of `DiceReader` only on request.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass

import numpy as np
import scipy

from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import Case, Parameters, Perturbation, check_range, draw_seed
from RadiomicStabilityLib.perturb.geometry import (
    compute_equivalent_radius,
    get_movable_axes,
    get_pixel_spacing,
    touches_image_border,
)
from RadiomicStabilityLib.perturb.simulated_reader.cost_map import ReaderCostMaps, compute_cost_maps
from RadiomicStabilityLib.perturb.simulated_reader.random_field import draw_random_field

MAX_SIZE_MM = 10.0
REFERENCE_RADIUS_MM = 4.0
SIZE_EXPONENT = 0.7
MAX_SCALE = 4.0
"""The scales of the fitted nodules end at about 2.5, so extrapolation is limited to this."""

MAX_REFERENCE_PIXEL_MM = 1.2
"""On larger pixels, the error scale grows in proportion to the pixel size."""

REFERENCE_EDGE_STEP, EDGE_CONTRAST_SLOPE = 0.55, 3.1
"""The log SD of the margin rises by the slope per unit of relative intensity below this edge step.
"""

REFERENCE_CONTOUR_INTENSITY, MEAN_REVERSION_SLOPE = 0.36, 2.2
"""The mean margin rises by the slope, in SDs, per unit that the contour's intensity exceeds this.
"""

CUTOFF_MEAN, CUTOFF_SD = 0.36, 0.23
"""The relative intensity below which a reader treats a voxel as background."""

ROUNDING_MEAN, ROUNDING_SD, ROUNDING_CORRELATION = 1.2, 1.5, -0.5
"""The weight of contour smoothing: 1 is full smoothing, and a negative value sharpens.

Readers with a larger margin follow the spicules, and so smooth less.
"""


@dataclass(frozen=True, kw_only=True)
class SimulatedReader(Perturbation):
    """Redraw the contour as another reader might, only where there is an image.

    Sizes are for a lesion 8 mm across, and grow with its diameter.
    """

    generosity_mm: float = 0.53
    """The SD of the margin that a reader adds all around, which sets the volume."""
    end_slices_mm: float = 1.05
    """The SD of how much further a reader goes beyond the first slice and the last."""
    edge_mm: float = 1.25
    """The inclusion cost added to voxels whose intensity is below the reader's cutoff."""
    rounding_mm: float = 1.35
    """The SD of the Gaussian with which a reader smooths spicules and notches."""
    wobble_mm: float = 0.54
    """The SD of the local random deviation from the contour."""

    is_reader = True

    def __post_init__(self) -> None:
        for name, size in asdict(self).items():
            check_range(name, size, 0, MAX_SIZE_MM)

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        scale, cost_maps = case.get_cached(_get_scale_and_cost_maps, self)
        # Uniform with SD 1: the tails of a normal would make the ICCs depend more on the seed.
        margin_score, cutoff, independent_score = rng.uniform(-(3**0.5), 3**0.5, 3).tolist()
        rounding_score = (
            ROUNDING_CORRELATION * margin_score
            + (1 - ROUNDING_CORRELATION**2) ** 0.5 * independent_score
        )
        return {
            "margin_mm": scale * self.generosity_mm * _compute_margin(margin_score, cost_maps),
            # Readers widen a slice's contour more often than they add a slice.
            "end_slices_mm": scale * self.end_slices_mm * (margin_score - 1),
            "edge_mm": scale * self.edge_mm,
            "cutoff": CUTOFF_MEAN + CUTOFF_SD * cutoff,
            "rounding": ROUNDING_MEAN + ROUNDING_SD * rounding_score,
            "wobble_mm": scale * self.wobble_mm,
            "seed": draw_seed(rng),
        }

    def apply(self, case: Case, parameters: Parameters) -> Case:
        mask, (_, cost_maps) = case.mask, case.get_cached(_get_scale_and_cost_maps, self)
        if not cost_maps:
            return case
        # Threshold `inclusion_cost` at the quantile that gives the target voxel count.
        inclusion_cost = draw_random_field(
            cost_maps.field_bases, parameters["wobble_mm"], parameters["seed"]
        )
        inclusion_cost += cost_maps.inclusion_cost
        inclusion_cost += np.float32(parameters["rounding"]) * cost_maps.rounding
        slice_axis_index = get_slice_axis(mask)
        contoured_slices = mask.box.get_slices(cost_maps.box)[slice_axis_index]
        for end_slices in (
            inclusion_cost[: contoured_slices.start],
            inclusion_cost[contoured_slices.stop :],
        ):
            end_slices -= np.float32(parameters["end_slices_mm"])
        if edge_cost := np.float32(cost_maps.image_weight * parameters["edge_mm"]):
            inclusion_cost += edge_cost * cost_maps.intensity.is_below(parameters["cutoff"])
        log_volume_ratio = (
            len(get_movable_axes(mask)) * parameters["margin_mm"] / compute_equivalent_radius(mask)
        )
        mask_array = cost_maps.select_lowest(
            inclusion_cost, mask.count * math.exp(log_volume_ratio)
        )
        del inclusion_cost
        redrawn_mask = Mask.from_array(
            np.moveaxis(mask_array, 0, slice_axis_index), mask.grid, cost_maps.box.start
        )
        return Case(case.image, remove_disconnected_components(redrawn_mask, mask))

    def describe_result(self, perturbed: Case) -> Parameters:
        return {"touches_border": int(touches_image_border(perturbed.mask))}

    def reach_mm(self, mask: Mask) -> float:
        max_deviation = 3 * (self.generosity_mm + self.wobble_mm)
        margin = max(max_deviation, 2.5 * self.rounding_mm, self.end_slices_mm, self.edge_mm)
        return margin and max(margin * _compute_error_scale(mask), *get_pixel_spacing(mask))


def _get_scale_and_cost_maps(
    case: Case, reader: SimulatedReader
) -> tuple[float, ReaderCostMaps | None]:
    """Return the lesion's error scale, and its cost maps (None if all sizes are 0)."""
    scale, max_distance = _compute_error_scale(case.mask), reader.reach_mm(case.mask)
    if not max_distance:
        return scale, None
    return scale, compute_cost_maps(case, max_distance, scale, reader.edge_mm, reader.rounding_mm)


def _compute_error_scale(mask: Mask) -> float:
    """Return the size of reader errors on this lesion, relative to the reference lesion."""
    radius = compute_equivalent_radius(mask)
    coarseness = min(max(get_pixel_spacing(mask)), radius / 2) / MAX_REFERENCE_PIXEL_MM
    return max(min((radius / REFERENCE_RADIUS_MM) ** SIZE_EXPONENT, MAX_SCALE), coarseness)


def _compute_margin(margin_score: float, cost_maps: ReaderCostMaps | None) -> float:
    """Return a reader's margin on this lesion, in units of `generosity_mm`."""
    if not cost_maps:
        return margin_score
    # The bounds are about the range of the nodules that the model was fitted to.
    edge_deficit = cost_maps.image_weight * min(
        max(REFERENCE_EDGE_STEP - cost_maps.edge_step, -0.35), 0.1
    )
    intensity_excess = cost_maps.image_weight * min(
        max(cost_maps.contour_intensity - REFERENCE_CONTOUR_INTENSITY, -0.25), 0.25
    )
    return (
        margin_score * math.exp(EDGE_CONTRAST_SLOPE * edge_deficit)
        + MEAN_REVERSION_SLOPE * intensity_excess
    )


def remove_disconnected_components(mask: Mask, input_mask: Mask) -> Mask:
    """Return the 26-connected components of `mask` that overlap `input_mask`.

    A reader does not include a separate structure because it has the lesion's intensity.
    """
    labels, component_count = scipy.ndimage.label(mask.voxels, np.ones((3, 3, 3), dtype=bool))
    if component_count < 2:
        return mask
    is_retained = np.zeros(component_count + 1, dtype=bool)
    is_retained[labels[mask.voxels & input_mask.get_array(mask.box)]] = True
    if not is_retained.any():
        return mask
    mask_array = mask.voxels.copy()
    mask_array[mask.voxels] = is_retained[labels[mask.voxels]]
    return Mask.from_array(mask_array, mask.grid, mask.start)
