"""pyradiomics' pointwise filters and gradient magnitude.

Each returns the values in `box` that filtering all of `domain` would give.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.processing.interpolation import Floats
from RadiomicStabilityLib.imaging.volume import Volume

POINTWISE_FILTERS: dict[str, Callable[[Floats, float], Floats]] = {
    "Square": lambda x, peak: (1 / np.sqrt(peak) * x) ** 2,
    "SquareRoot": lambda x, peak: np.sign(x) * np.sqrt(np.abs(x) * peak),
    "Logarithm": lambda x, peak: np.sign(x) * np.log(np.abs(x) + 1) * (peak / np.log(peak + 1)),
    "Exponential": lambda x, peak: np.exp(np.log(peak) / peak * x),
}
"""Functions of the intensities `x` and of the image's maximum absolute value `peak`."""


def compute_gradient_magnitude(
    image: Volume, domain: BoundingBox, box: BoundingBox, *, use_spacing: bool
) -> NDArray[Any]:
    """Return the gradient magnitude in `box`, by central differences."""
    input_box = box.pad_by((1, 1, 1)) & domain
    magnitude = sitk.GradientMagnitude(to_itk(image.crop(input_box)), use_spacing)
    return sitk.GetArrayFromImage(magnitude)[box.get_slices(input_box)]
