"""Interpolation kernels. To add one, add its name to `Interpolator` and an entry to `KERNELS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.processing.separable import apply_along_axis

Interpolator = Literal[
    "nearest",
    "linear",
    "bspline",
    "gaussian",
    "label_gaussian",
    "hamming_sinc",
    "cosine_sinc",
    "welch_sinc",
    "lanczos_sinc",
    "blackman_sinc",
    "akima",
    "lanczos3",
]
Floats = NDArray[np.float64]
Taps = tuple[NDArray[np.int_], Floats]
"""For each position, the indices of the voxels that it is interpolated from, and their weights."""
Window = Callable[[Floats], Floats]
"""A function of the distance, in units of the kernel's radius."""
TIE_TOLERANCE = 1e-8
"""Values that differ by less than this are equal up to rounding error."""
_ITK_SINC_RADIUS = 5
_SPLINE_RADIUS = 32
"""The spline's response decays by a factor of 0.27 per voxel, to below float64 precision here."""


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """An interpolation method. At least one of `itk` and `along_axis` must be set."""

    margin: int
    """The radius of the kernel's support, in voxels."""
    itk: int | None = None
    """The SimpleITK interpolator constant."""
    along_axis: Callable[[int, Floats, NDArray[Any]], Floats] | None = None
    """Maps (axis, fractional indices, voxels) to the values at those indices."""
    continuous: bool = True
    """Whether the interpolated value is a continuous function of the position."""


def interpolate_nearest(axis: int, positions: Floats, voxels: NDArray[Any]) -> Floats:
    """Take the nearest voxel along `axis`: at a tie, the higher index, whatever the rounding."""
    indices = np.floor(positions + (0.5 + TIE_TOLERANCE)).astype(int)
    return voxels.take(indices, axis, mode="clip").astype(np.float64, copy=False)


def interpolate_linear(axis: int, positions: Floats, voxels: NDArray[Any]) -> Floats:
    """Interpolate linearly at `positions` along `axis`, with edge padding."""
    fractions, lower_indices = np.modf(np.maximum(positions, 0))
    low, high = (voxels.take(lower_indices.astype(int) + n, axis, mode="clip") for n in (0, 1))
    # This form of the formula is exact where neighboring voxels are equal.
    difference = np.subtract(high, low, dtype=np.float64)
    return low + difference * fractions.reshape(
        [-1 if other_axis == axis else 1 for other_axis in range(3)]
    )


def interpolate_cubic_spline(axis: int, positions: Floats, voxels: NDArray[Any]) -> Floats:
    """Interpolate by cubic B-spline at `positions` along `axis`, with mirror padding."""
    size = voxels.shape[axis]
    knots = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    distances = np.abs(positions[:, None] - knots)
    weights = ((2 - distances) ** 3 - 4 * np.maximum(1 - distances, 0) ** 3) / 6
    mirrored = size - 1 - np.abs(knots % max(2 * size - 2, 1) - (size - 1))
    return apply_along_axis(
        axis, np.einsum("pk,pkv->pv", weights, _compute_spline_prefilter(size)[mirrored]), voxels
    )


@lru_cache(maxsize=8)
def _compute_spline_prefilter(size: int) -> Floats:
    """Return the matrix that maps `size` voxels to their B-spline coefficients."""
    from scipy.ndimage import spline_filter1d

    matrix = spline_filter1d(np.eye(size), axis=0, mode="mirror")
    return np.tril(np.triu(matrix, -_SPLINE_RADIUS), _SPLINE_RADIUS)


def interpolate_akima(axis: int, positions: Floats, voxels: NDArray[Any]) -> Floats:
    """Interpolate by Akima's cubic at `positions` along `axis`, with edge padding.

    SciPy's `Akima1DInterpolator` has the same values, but is several times slower.
    """
    size = voxels.shape[axis]
    fractions, knots = np.modf(positions.clip(0, size - 1))
    fractions, knots = fractions[:, None, None], knots.astype(int)
    lines = voxels.swapaxes(0, axis).take(np.arange(-2, size + 3), 0, mode="clip")
    lines = lines.astype(np.float64, copy=False)
    slopes = np.diff(lines, axis=0)
    changes = np.abs(np.diff(slopes, axis=0))
    # Each knot's derivative is a weighted mean of the two adjacent slopes.
    total_weights = changes[:-2] + changes[2:]
    is_defined = total_weights > 1e-9 * total_weights.max()
    derivatives = np.full(total_weights.shape, 0.5)
    np.divide(changes[:-2], total_weights, out=derivatives, where=is_defined)
    derivatives *= slopes[2:-1] - slopes[1:-2]
    derivatives += slopes[1:-2]
    values = lines[knots + 2]
    values += slopes[knots + 2] * (fractions**2 * (3 - 2 * fractions))
    values += derivatives[knots] * (fractions * (1 - fractions) ** 2)
    values += derivatives[knots + 1] * (fractions**2 * (fractions - 1))
    return values.swapaxes(0, axis)


def compute_lanczos_taps(positions: Floats, size: int) -> Taps:
    """Return the six voxel indices and normalized Lanczos-3 weights for each of `positions`."""
    knots, weights = _compute_sinc_taps(np.sinc, 3, positions, size)
    return knots, weights / weights.sum(axis=1, keepdims=True)


def _compute_sinc_taps(window: Window, radius: int, positions: Floats, size: int) -> Taps:
    knots = np.floor(positions).astype(int)[:, None] + np.arange(1 - radius, radius + 1)
    distances = positions[:, None] - knots
    return knots.clip(0, size - 1), np.sinc(distances) * window(distances / radius)


def _interpolate_with_taps(
    compute_taps: Callable[[Floats, int], Taps], axis: int, positions: Floats, voxels: NDArray[Any]
) -> Floats:
    knots, weights = compute_taps(positions, voxels.shape[axis])
    matrix = np.zeros((len(positions), voxels.shape[axis]))
    np.add.at(matrix, (np.arange(len(positions))[:, None], knots), weights)
    return apply_along_axis(axis, matrix, voxels)


def _build_sinc_kernel(itk: int, window: Window) -> Kernel:
    """Return one of SimpleITK's windowed sinc kernels, whose weights are not normalized."""
    compute_taps = partial(_compute_sinc_taps, window, _ITK_SINC_RADIUS)
    along_axis = partial(_interpolate_with_taps, compute_taps)
    return Kernel(margin=_ITK_SINC_RADIUS + 1, itk=itk, along_axis=along_axis)


interpolate_lanczos3 = partial(_interpolate_with_taps, compute_lanczos_taps)

KERNELS: dict[Interpolator, Kernel] = {
    "nearest": Kernel(
        margin=1, itk=sitk.sitkNearestNeighbor, along_axis=interpolate_nearest, continuous=False
    ),
    "linear": Kernel(margin=1, itk=sitk.sitkLinear, along_axis=interpolate_linear),
    "bspline": Kernel(
        margin=_SPLINE_RADIUS, itk=sitk.sitkBSpline, along_axis=interpolate_cubic_spline
    ),
    "gaussian": Kernel(margin=6, itk=sitk.sitkGaussian, continuous=False),
    "label_gaussian": Kernel(margin=6, itk=sitk.sitkLabelGaussian, continuous=False),
    "hamming_sinc": _build_sinc_kernel(
        sitk.sitkHammingWindowedSinc, lambda x: 0.54 + 0.46 * np.cos(np.pi * x)
    ),
    "cosine_sinc": _build_sinc_kernel(sitk.sitkCosineWindowedSinc, lambda x: np.cos(np.pi / 2 * x)),
    "welch_sinc": _build_sinc_kernel(sitk.sitkWelchWindowedSinc, lambda x: 1 - x**2),
    "lanczos_sinc": _build_sinc_kernel(sitk.sitkLanczosWindowedSinc, np.sinc),
    "blackman_sinc": _build_sinc_kernel(
        sitk.sitkBlackmanWindowedSinc,
        lambda x: 0.42 + 0.5 * np.cos(np.pi * x) + 0.08 * np.cos(2 * np.pi * x),
    ),
    "akima": Kernel(margin=3, along_axis=interpolate_akima),
    "lanczos3": Kernel(margin=3, along_axis=interpolate_lanczos3),
}
