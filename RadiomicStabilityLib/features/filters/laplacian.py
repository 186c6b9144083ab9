"""pyradiomics' Laplacian of Gaussian (LoG), which is ITK's recursive approximation."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, Index
from RadiomicStabilityLib.imaging.processing.interpolation import Floats
from RadiomicStabilityLib.imaging.volume import Volume


def get_log_radius(grid: Grid, sigma: float) -> Index:
    """Return the radius in voxels beyond which ITK's recursive Gaussian is 0 in float32."""
    z, y, x = grid.count_voxels_spanning(14 * sigma)
    return max(z, 4), max(y, 4), max(x, 4)


def can_apply_log(grid: Grid, domain: BoundingBox, sigma: float) -> bool:
    """Return whether `domain` is as large as pyradiomics requires for a LoG of `sigma`."""
    sigma_voxels = grid.count_voxels_spanning(sigma)
    return all(
        domain.shape[axis] >= max(4, sigma_voxels[axis] + 1)
        for axis in _get_nonsingleton_axes(grid)
    )


def compute_laplacian_of_gaussian(
    image: Volume, domain: BoundingBox, box: BoundingBox, sigma: float
) -> NDArray[Any]:
    """Return the values in `box` of the scale-normalized LoG of `domain`.

    As in ITK, each pass computes in float64 and rounds its output to float32.
    """
    from RadiomicStabilityLib.features.engine.kernels.recursive_filter import (
        add_scaled,
        filter_recursively,
    )

    input_box = box.pad_by(get_log_radius(image.grid, sigma)) & domain
    voxels = image.get_array(input_box)
    voxels = np.array(voxels, np.result_type(voxels.dtype, np.float32), order="C")
    axes, shape = _get_nonsingleton_axes(image.grid), box.shape

    def apply_pass(values: NDArray[Any], axis: int, is_curvature: bool) -> NDArray[np.float32]:
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        output, outer_count = (
            np.empty((*before, shape[axis], *after), np.float32),
            math.prod(before),
        )
        filter_recursively(
            values.reshape(outer_count, values.shape[axis], -1),
            _compute_coefficients(sigma, image.grid.spacing[axis], is_curvature),
            box.start[axis] - input_box.start[axis],
            output.reshape(outer_count, shape[axis], -1),
        )
        return output

    laplacian = np.zeros(shape, np.float32)
    for axis in axes:
        term = apply_pass(voxels, axis, True)
        for other_axis in axes:
            if other_axis != axis:
                term = apply_pass(term, other_axis, False)
        add_scaled(term.ravel(), image.grid.spacing[axis] ** -2.0, laplacian.ravel())
    return laplacian


@lru_cache(maxsize=128)
def _compute_coefficients(sigma: float, spacing: float, is_curvature: bool) -> Floats:
    """Return the `coefficients` of `filter_recursively` for the Gaussian or its second derivative.

    Each impulse response is a sum of two damped sinusoids (Deriche 1993), with ITK's constants.
    """
    sigma_voxels = sigma / spacing
    poles = np.exp(np.divide([-1.3932 + 0.6681j, -1.3732 + 2.0787j], sigma_voxels))
    lags = np.arange(math.ceil(32 * sigma_voxels) + 5.0)
    waves = poles ** lags[:, None]
    response = (waves @ [1.3530 - 1.8151j, -0.3531 - 0.0902j]).real
    response /= 2 * response.sum() - response[0]
    if is_curvature:
        curvature = (waves @ [-1.3563 - 5.2318j, 0.3446 + 2.2355j]).real
        curvature -= (2 * curvature.sum() - curvature[0]) * response
        response = curvature * sigma**2 / (curvature @ lags**2)
    denominator = np.poly([*poles, *poles.conj()]).real
    causal, anticausal = (np.convolve(denominator, response[lag : lag + 4])[:4] for lag in (0, 1))
    return np.array([causal, anticausal, -denominator[1:]])


def _get_nonsingleton_axes(grid: Grid) -> list[int]:
    """Return the axes of `grid` that are longer than one voxel, in ITK's order (x, y, z)."""
    return [axis for axis in (2, 1, 0) if grid.shape[axis] > 1]
