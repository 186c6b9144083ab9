"""Resegmentation: excludes voxels from an ROI by intensity.

A rule is a setting plus an entry here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.step_settings import Resegmentation
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Mask, Volume

# Each rule maps the remaining intensities and one of its bounds to a threshold.
_RULES: dict[str, Callable[[NDArray[Any], float], Any]] = {
    "range": lambda values, bound: bound,
    "relative": lambda values, bound: values.max() * bound,
    "sigma": lambda values, bound: values.mean() + values.std() * bound,
    "percentile": np.percentile,
}


def resegment(image: Volume, mask: Mask, step: Resegmentation) -> Mask:
    """Return the voxels of `mask` that pass every rule of `step`."""
    for rule, threshold in _RULES.items():
        if (bounds := getattr(step, rule)) and mask.count:
            values = image.get_values(mask)
            low, high = (None if bound is None else threshold(values, bound) for bound in bounds)
            mask = _select_range(image, mask, low, high)
    return mask


def _select_range(image: Volume, mask: Mask, low: Any, high: Any) -> Mask:
    """Return the voxels of `mask` with intensities from `low` to `high`. None is no bound."""

    def is_in_range(box: BoundingBox) -> Any:
        intensities = image.get_array(box)
        return (low is None or intensities >= low) & (high is None or intensities <= high)

    return mask.select_voxels(is_in_range)
