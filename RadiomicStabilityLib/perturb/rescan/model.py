"""The perturbation that simulates a second acquisition of the same lesion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox, to_index_tuple
from RadiomicStabilityLib.imaging.intensity_unit import IntensityUnit
from RadiomicStabilityLib.imaging.processing.interpolation import compute_lanczos_taps
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import Case, Parameters, Perturbation, check_range, draw_seed
from RadiomicStabilityLib.perturb.foci import compute_perturbed_image, skip_empty_planes
from RadiomicStabilityLib.perturb.geometry import (
    get_movable_axes,
    get_pixel_spacing,
    get_plane_axes,
    to_array_order,
)
from RadiomicStabilityLib.perturb.rescan.correlated_noise import generate_correlated_noise
from RadiomicStabilityLib.perturb.rescan.filtering import correlate_valid
from RadiomicStabilityLib.perturb.rescan.gain import has_variable_gain, infer_unit
from RadiomicStabilityLib.perturb.rescan.noise_estimation import (
    NEIGHBORHOOD_PIXELS,
    crop_neighborhood,
    estimate_correlated_noise,
)

MAX_SCALE = 4.0
MAX_SHIFT_VOXELS = 0.5
"""With this limit, every position of the lesion relative to the voxel grid is equally likely."""

BLUR_VARIANCE_SD = 0.05
"""In pixels²: 5% of the width of a point spread function whose SD is 0.7 pixel."""

MAX_BLUR_VARIANCE = 0.5
"""In pixels². Above it, a three-tap kernel inverts the highest frequencies."""

_LANCZOS_RADIUS = 3
_MARGIN_VOXELS = _LANCZOS_RADIUS + 1


@dataclass(frozen=True, kw_only=True)
class Rescan(Perturbation):
    """Shift the lesion by a fraction of a voxel, change resolution and gain, and add noise.

    The noise has the SD and the spatial correlation that are estimated from the image. The result
    is cropped to what the mask's features need.

    Parameters
    ----------
    scale : float
        A factor on all four effects. The shift does not exceed half a voxel.
    gain_percent : float
        The SD of the intensity factor.
    intensity_scale : {"auto", "fixed", "arbitrary"}
        Gain is applied only to an arbitrary scale. With "auto", the scale is fixed for CT and for
        images with a stated physical unit, other than PET and SPECT.
    """

    tests_contour = False

    scale: float = 1.0
    """A factor on the shift, the change of resolution, the noise and the gain."""
    gain_percent: float = 3.0
    """The SD of the intensity factor."""
    intensity_scale: Literal["auto", "fixed", "arbitrary"] = "auto"
    """Gain is applied only to an arbitrary scale. `auto` infers it from modality and unit."""

    def __post_init__(self) -> None:
        check_range("scale", self.scale, 1 / MAX_SCALE, MAX_SCALE)
        check_range("gain_percent", self.gain_percent, 0, 50)
        if self.intensity_scale not in ("auto", "fixed", "arbitrary"):
            raise ValueError(
                f"intensity_scale must be auto, fixed or arbitrary, not {self.intensity_scale!r}"
            )

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        shift_x, shift_y, shift_z = rng.uniform(-1, 1, 3) * MAX_SHIFT_VOXELS * min(self.scale, 1)
        blur_variance, log_gain = (
            rng.standard_normal(2) * self.scale * (BLUR_VARIANCE_SD, self.gain_percent / 100)
        )
        has_gain = self.intensity_scale == "arbitrary" or (
            self.intensity_scale == "auto" and case.get_cached(_has_variable_gain)
        )
        noise = case.get_cached(estimate_correlated_noise)
        return {
            "shift_x": float(shift_x),
            "shift_y": float(shift_y),
            "shift_z": float(shift_z) if len(get_movable_axes(case.mask)) == 3 else 0.0,
            "blur_variance": float(np.clip(blur_variance, -MAX_BLUR_VARIANCE, MAX_BLUR_VARIANCE)),
            "gain": math.exp(log_gain) if has_gain else 1.0,
            "noise_level": noise.sd * self.scale,
            "noise_reference_intensity": noise.reference_intensity,
            **dict(zip(_get_length_keys(case.mask), noise.lengths_voxels, strict=True)),
            "seed": draw_seed(rng),
        }

    def apply(self, case: Case, parameters: Parameters) -> Case:
        # A shift of less than half a voxel does not enlarge the mask's box.
        image = compute_perturbed_image(case, partial(_acquire_box, case, parameters))
        return Case(image, self._shift_contour(case, parameters).mask)

    @skip_empty_planes(lambda self, mask: 0)
    def _shift_contour(self, case: Case, parameters: Parameters) -> Case:
        return Case(case.image, _shift_mask(case.mask, _get_shifts(case.mask, parameters)))

    def reach_mm(self, mask: Mask) -> float:
        max_spacing = max(mask.grid.spacing[axis] for axis in get_movable_axes(mask))
        return max(_MARGIN_VOXELS * max_spacing, NEIGHBORHOOD_PIXELS * max(get_pixel_spacing(mask)))


def _get_shifts(mask: Mask, parameters: Parameters) -> list[float]:
    return to_array_order(mask, *(parameters[f"shift_{axis}"] for axis in "xyz"))


def _acquire_box(case: Case, parameters: Parameters, box: BoundingBox) -> NDArray[Any]:
    """Return the intensities of the second acquisition in `box`."""
    mask = case.mask
    voxels = _resample_image(case, box, _get_shifts(mask, parameters), parameters["blur_variance"])
    if parameters["noise_level"]:
        lengths = [parameters[key] for key in _get_length_keys(mask)]
        noise = generate_correlated_noise(box, mask, lengths, parameters["seed"])
        if reference_intensity := parameters["noise_reference_intensity"]:
            noise *= np.sqrt(voxels.clip(0) / reference_intensity)
        voxels += parameters["noise_level"] * noise
    if case.get_cached(_is_nonnegative):  # No scan of activity or magnitude has negative values.
        np.maximum(voxels, 0, out=voxels)
    return voxels * parameters["gain"]


def _get_length_keys(mask: Mask) -> list[str]:
    """Return the parameter names of the noise correlation lengths, in array order."""
    keys = ["noise_length_y", "noise_length_x"]
    keys.insert(get_slice_axis(mask), "noise_length_z")
    return keys


def _has_variable_gain(case: Case) -> bool:
    """Decide on a fixed neighborhood of the mask, so that the crop has no influence."""
    return has_variable_gain(crop_neighborhood(case))


def _is_nonnegative(case: Case) -> bool:
    """Decide on a fixed neighborhood, too. Soft tissue in CT can be positive by chance."""
    neighborhood = crop_neighborhood(case)
    is_signed = infer_unit(neighborhood) in (IntensityUnit.HOUNSFIELD, IntensityUnit.Z_SCORE)
    return not (is_signed or (neighborhood.voxels < 0).any())


def _resample_image(
    case: Case, box: BoundingBox, shifts: Sequence[float], blur_variance: float
) -> NDArray[Any]:
    """Return the intensities of `box`, shifted with Lanczos-3 and blurred in plane.

    `blur_variance` is in pixels², and a negative value sharpens. Missing values stay missing.
    """
    kernels = [_build_lanczos_kernel(shift) for shift in shifts]
    blur_kernel = [blur_variance / 2, 1 - blur_variance, blur_variance / 2]
    for axis in get_plane_axes(case.mask):
        kernels[axis] = np.convolve(kernels[axis], blur_kernel)
    padded_box = box.pad_by(to_index_tuple(len(kernel) // 2 for kernel in kernels))
    loaded_box = padded_box & case.image.box
    voxels = case.image.get_array(loaded_box)
    voxels = voxels.astype(np.result_type(voxels.dtype, np.float32))
    is_missing = ~np.isfinite(voxels)
    if has_missing := is_missing.any():
        is_valid_roi = case.mask.get_array(loaded_box) & ~is_missing
        voxels[is_missing] = voxels[is_valid_roi].mean() if is_valid_roi.any() else 0
    if loaded_box != padded_box:
        before = np.subtract(loaded_box.start, padded_box.start)
        after = np.subtract(padded_box.stop, loaded_box.stop)
        voxels = np.pad(voxels, np.column_stack([before, after]), mode="edge")
    voxels = correlate_valid(voxels, kernels)
    if has_missing:
        voxels[is_missing[box.get_slices(loaded_box)]] = np.nan
    return voxels


def _build_lanczos_kernel(shift: float) -> NDArray[np.float64]:
    if not shift:
        return np.ones(1)
    size = 2 * _LANCZOS_RADIUS + 1
    indices, weights = compute_lanczos_taps(np.array([_LANCZOS_RADIUS + shift]), size)
    return np.bincount(indices[0], weights[0], size).astype(np.float64)


def _shift_mask(mask: Mask, shifts: Sequence[float]) -> Mask:
    """Interpolate `mask` linearly, with a threshold of 0.5."""
    kernels = [np.array([max(-shift, 0), 1 - abs(shift), max(shift, 0)]) for shift in shifts]
    coverage = correlate_valid(
        mask.get_array(mask.box.pad_by((1, 1, 1))).astype(np.float32), kernels
    )
    return Mask.from_array(coverage >= 0.5, mask.grid, mask.start)
