"""The cost whose sublevel sets are a lesion's simulated contours.

It is `distance + amplitude * deviation`, plus a smoothing term. `distance` is the signed distance
to the input contour. `deviation` is the sum of a ramp, which displaces the contour, a smooth random
field, and the image's edges, which hold the contour back. Arrays have the slice axis first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.perturb.simulated_reader.random_field import FloatMap, draw_random_field

_MAX_CONTRAST_SAMPLES = 20_000
_LESION_QUANTILE = 0.99
_MAX_PATH_LENGTH = 12
"""In working voxels. A contour moves by less, since pixels are merged as its errors grow."""


class ReaderTraits(NamedTuple):
    """What distinguishes one reader. The scores are uniform from 0 to 1.

    The tails of a normal distribution would make the ICCs depend more on the seed.
    """

    volume_score: float
    edge_score: float
    rounding_score: float
    slice_score: float
    row_score: float
    column_score: float
    """These three set the ramp's slope along each axis."""
    seed: int


SCORE_COUNT = len(ReaderTraits._fields) - 1


@dataclass(frozen=True, kw_only=True)
class ContourCost:
    """The terms of the cost that a lesion's readers share."""

    distance: FloatMap
    """In mm, negative inside; infinite for voxels that no reader changes."""
    rounding: FloatMap
    """What smoothing adds to `distance`: positive at spicules, negative in notches."""
    edge: FloatMap
    """The mean image term of the deviation."""
    field_bases: list[FloatMap]
    field_sd: float
    ramps: list[FloatMap]
    """The SD of the ramp along each axis, with its sign."""
    boundary_sd: float
    log_volume_range: float
    """The largest absolute log ratio of a reader's volume to the input's."""

    def subsample(self, index: tuple[slice, ...]) -> ContourCost:
        """Return the same cost on a strided part of the array."""
        return replace(
            self,
            distance=self.distance[index],
            rounding=self.rounding[index],
            edge=self.edge[index],
            field_bases=[basis[part] for basis, part in zip(self.field_bases, index, strict=True)],
            ramps=[ramp[part] for ramp, part in zip(self.ramps, index, strict=True)],
        )

    def compute_deviation(self, traits: ReaderTraits) -> FloatMap:
        """Return one reader's deviation, at an amplitude of 1."""
        deviation = draw_random_field(self.field_bases, self.field_sd, traits.seed)
        scores = (traits.slice_score, traits.row_score, traits.column_score)
        slopes = (math.sqrt(12) * (score - 0.5) for score in scores)
        z, y, x = (slope * ramp for slope, ramp in zip(slopes, self.ramps, strict=True))
        deviation += z[:, None, None] + y[:, None] + x
        deviation += np.float32(2 * traits.edge_score) * self.edge
        return deviation

    def compute_rounding_gain(self, amplitude_mm: float) -> float:
        """Return the factor on `rounding`. It vanishes with the amplitude, so that a high Dice
        can be reached on a spiculated lesion too.
        """
        return min(2 * amplitude_mm / self.boundary_sd, 1)

    def compute_volume_ratio(self, volume_score: float) -> float:
        """Return a reader's volume relative to the input's."""
        return math.exp(self.log_volume_range * (2 * volume_score - 1))


def find_threshold(costs: FloatMap, count: float) -> float:
    """Return the value at or below which about `count` of the flat array `costs` lie."""
    rank = min(round(count), costs.size)
    return float(np.partition(costs, rank - 1)[rank - 1]) if rank > 0 else -math.inf


def compute_lesion_similarity(
    image: FloatMap, mask_array: NDArray[np.bool_], is_near: NDArray[np.bool_]
) -> FloatMap:
    """Return each voxel's similarity to the lesion, for bright and dark lesions in any unit.

    It runs from 0 at the median intensity outside the contour to Youden's J at the median inside,
    both among the voxels `is_near`. So it vanishes if intensity does not separate the two.
    Outside the contour it is 0 far beyond the lesion's intensities, as in the air beside a dark
    lesion, and never higher than on the best path from the lesion.
    """
    samples = [image[is_near & side] for side in (mask_array, ~mask_array)]
    lesion, rim = (values[:: values.size // _MAX_CONTRAST_SAMPLES + 1] for values in samples)
    if not (lesion.size and rim.size):
        return np.zeros_like(image)
    background = np.median(rim)
    contrast = np.median(lesion) - background
    if abs(contrast) <= 1e-5 * abs(background):  # Equal, up to the rounding error of float32.
        return np.zeros_like(image)
    sensitivity, false_positive_rate = (
        np.mean((values - background) / contrast > 0.5) for values in (lesion, rim)
    )
    youden_index = np.float32(max(sensitivity - false_positive_rate, 0))
    relative = (image - background) / contrast
    lesion_limit = np.quantile((lesion - background) / contrast, _LESION_QUANTILE)
    is_lesion_like = mask_array | (relative <= max(lesion_limit, 1))
    similarity = np.clip(relative, 0, 1) * is_lesion_like
    return youden_index * _limit_to_connected(similarity, mask_array)


def _limit_to_connected(similarity: FloatMap, mask_array: NDArray[np.bool_]) -> FloatMap:
    """Return the grayscale reconstruction of `similarity` from the mask, so that tissue behind an
    edge attracts no contour.
    """
    connected = similarity * mask_array
    for _ in range(_MAX_PATH_LENGTH):
        dilated = connected.copy()
        for axis in range(3):
            source, target = connected.swapaxes(0, axis), dilated.swapaxes(0, axis)
            np.maximum(target[1:], source[:-1], out=target[1:])
            np.maximum(target[:-1], source[1:], out=target[:-1])
        connected = np.minimum(dilated, similarity, out=dilated)
    return connected
