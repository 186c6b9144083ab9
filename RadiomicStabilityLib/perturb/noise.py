"""Noise estimation, and the perturbation that adds noise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.slice_plane import get_slice_axis
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import Case, Parameters, Perturbation, check_range, draw_seed
from RadiomicStabilityLib.perturb.foci import compute_perturbed_image
from RadiomicStabilityLib.perturb.geometry import get_padded_box, get_plane_axes

NEIGHBORHOOD_MM = 5.0
MAX_SAMPLES = 100_000
"""This many samples estimate the level to 0.5%, so larger regions are subsampled."""

VOXELS_PER_CHUNK = 65_536


@dataclass(frozen=True, kw_only=True)
class Noise(Perturbation):
    """Add white noise whose SD is `level`, or by default the image's estimated noise level.

    Rician noise is that of magnitude MR images: the SD is that of each complex component.
    The result is cropped to what this mask's features need, so change the contour first.
    """

    tests_contour = False

    distribution: Literal["gaussian", "rician"] = "gaussian"
    """`rician` is for magnitude MR images."""
    level: float | None = None
    """The SD, in the image's units after normalization. If unset, it is estimated."""

    def __post_init__(self) -> None:
        if self.distribution not in ("gaussian", "rician"):
            raise ValueError(f"noise must be gaussian or rician, not {self.distribution!r}")
        if self.level is not None:
            check_range("the noise level", self.level, 0)

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        level = case.get_cached(estimate_noise_level) if self.level is None else self.level
        return {"distribution": self.distribution, "level": level, "seed": draw_seed(rng)}

    def apply(self, case: Case, parameters: Parameters) -> Case:
        if not parameters["level"]:
            return case
        image, mask = case.image, case.mask
        if self.distribution == "rician" and (image.get_array(mask.box)[mask.voxels] < 0).any():
            raise InputError(
                "Rician noise needs a magnitude image, but the region has negative intensities; "
                "use Gaussian noise"
            )
        return Case(compute_perturbed_image(case, partial(self._add_noise, case, parameters)), mask)

    def _add_noise(self, case: Case, parameters: Parameters, box: BoundingBox) -> NDArray[Any]:
        voxels = case.image.get_array(box)
        noisy = voxels.astype(np.result_type(voxels.dtype, np.float32), order="C")
        real, imaginary = np.random.default_rng(parameters["seed"]).integers(
            2**32, size=(2, 2), dtype=np.uint32
        )
        level = noisy.dtype.type(parameters["level"])
        corner = np.subtract(box.start, case.mask.start)
        z, y, x = (
            np.arange(a, a + n).astype(np.uint32) for a, n in zip(corner, noisy.shape, strict=True)
        )
        slice_codes, pixel_codes = z[:, None, None] << np.uint32(22), (y << 11)[:, None] + x
        step = max(1, VOXELS_PER_CHUNK // pixel_codes.size)
        for first in range(0, len(noisy), step):
            slab, slices = noisy[first : first + step], slice_codes[first : first + step]
            slab += level * _generate_white_noise(slices, pixel_codes, real)
            if self.distribution == "rician":
                np.hypot(
                    slab, level * _generate_white_noise(slices, pixel_codes, imaginary), out=slab
                )
        return noisy

    def reach_mm(self, mask: Mask) -> float:
        return NEIGHBORHOOD_MM if self.level is None else 0.0


def estimate_noise_level(case: Case) -> float:
    """Estimate the SD of white noise on the mask's slices, within 5 mm of its box (Ikeda 2010).

    It uses the median absolute mixed difference of 2 x 2 blocks, which is insensitive to edges.
    Blocks with a missing value or padding (the lowest value, or a patch of zeros) are left out.
    """
    mask = case.mask
    box = get_padded_box(mask, NEIGHBORHOOD_MM, get_plane_axes(mask)) & mask.grid.box
    slices = np.moveaxis(case.image.get_array(box), get_slice_axis(mask), 0)
    slices = slices[:: math.ceil(slices.size / MAX_SAMPLES)].astype(float)
    finite = np.isfinite(slices)
    usable = finite & (slices > slices.min(where=finite, initial=np.inf))
    has_signal = np.logical_or.reduce(_get_block_corners(slices != 0))
    for corner in _get_block_corners(usable):
        corner &= has_signal
    is_valid_block = np.logical_and.reduce(_get_block_corners(usable))
    if not is_valid_block.any():
        return 0.0
    a, b, c, d = _get_block_corners(np.where(usable, slices, 0))
    return float(np.median(np.abs(a - b - c + d)[is_valid_block]) / 2 / scipy.special.ndtri(0.75))


def _get_block_corners(slices: NDArray[Any]) -> list[NDArray[Any]]:
    return [slices[:, :-1, :-1], slices[:, :-1, 1:], slices[:, 1:, :-1], slices[:, 1:, 1:]]


def _generate_white_noise(
    slice_codes: NDArray[np.uint32], pixel_codes: NDArray[np.uint32], keys: NDArray[np.uint32]
) -> NDArray[np.float32]:
    """Return standard normal values that depend only on `keys` and each voxel's position.

    A generator's stream would change with the size of the window, so positions are hashed. A
    position is the sum of a slice code and an in-plane code.
    """
    bits = (slice_codes + keys[0]) + pixel_codes
    # The finalizer of MurmurHash3, with a second key so that draws are not shifts of each other.
    bits ^= bits >> 16
    bits *= np.uint32(0x85EBCA6B)
    bits ^= keys[1]
    bits ^= bits >> 13
    bits *= np.uint32(0xC2B2AE35)
    bits >>= 16
    return _get_normal_quantiles().take(bits)


@cache
def _get_normal_quantiles() -> NDArray[np.float32]:
    return scipy.special.ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)
