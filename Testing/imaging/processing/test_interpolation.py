import math

import numpy as np
import pytest
from scipy.interpolate import Akima1DInterpolator

from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid
from RadiomicStabilityLib.imaging.processing.interpolation import (
    KERNELS,
    interpolate_akima,
    interpolate_lanczos3,
)
from RadiomicStabilityLib.imaging.processing.resampling import ResamplingGrid, interpolate_box
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.protocols.resampling.eme import (
    compute_eme,
    extract_roi_slices,
    resample_slices,
)

LINE = np.array([3.0, 9, 4, 4.5, 20, 21, 7, 1, 12, 6])
POSITIONS = np.array([2.0, 2.3, 3.5, 4.75, 5.1, 6.9])


def compute_reference_akima(x):
    """Evaluate equations 1 to 7 of Akima 1970 at `x`."""
    slopes = np.diff(LINE)

    def compute_tangent(i):
        m1, m2, m3, m4 = slopes[i - 2 : i + 2]
        return (abs(m4 - m3) * m2 + abs(m2 - m1) * m3) / (abs(m4 - m3) + abs(m2 - m1))

    i, t = int(x), x % 1
    t1, t2, m = compute_tangent(i), compute_tangent(i + 1), slopes[i]
    return LINE[i] + t1 * t + (3 * m - 2 * t1 - t2) * t**2 + (t1 + t2 - 2 * m) * t**3


def compute_reference_lanczos(x):
    def compute_weight(d):
        return (
            3 * math.sin(math.pi * d) * math.sin(math.pi * d / 3) / (math.pi * d) ** 2 if d else 1
        )

    neighbors = [i for i in range(len(LINE)) if abs(x - i) < 3]
    return sum(compute_weight(x - i) * LINE[i] for i in neighbors) / sum(
        compute_weight(x - i) for i in neighbors
    )


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    ("interpolator", "reference"),
    [
        (interpolate_akima, compute_reference_akima),
        (interpolate_lanczos3, compute_reference_lanczos),
    ],
)
def test_interpolators_match_formulas(axis, interpolator, reference):
    voxels = np.moveaxis(LINE.reshape(-1, 1, 1), 0, axis)
    assert interpolator(axis, POSITIONS, voxels).ravel() == pytest.approx(
        [reference(x) for x in POSITIONS]
    )


@pytest.mark.parametrize("axis", range(3))
def test_akima_matches_scipy_on_plateaus_and_at_borders(axis):
    voxels = np.random.default_rng(axis).integers(0, 3, (9, 9, 9))
    padded = voxels.take(np.arange(-2, 11), axis, mode="clip")
    positions = np.linspace(-0.4, 8.4, 23)
    expected = Akima1DInterpolator(np.arange(-2, 11), padded, axis)(positions.clip(0, 8))
    np.testing.assert_allclose(interpolate_akima(axis, positions, voxels), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["akima", "lanczos3"])
def test_interpolate_box_matches_full_image(name):
    grid = Grid(shape=(14, 20, 22), spacing=(2.0, 1.0, 1.0))
    image = Volume(np.random.default_rng(0).normal(size=grid.shape), grid)
    resampling_grid, box = (
        ResamplingGrid(grid, (1.3, 0.8, 0.8), centered=True),
        BoundingBox((8, 9, 3), (12, 12, 25)),
    )
    expected = interpolate_box(image, resampling_grid, resampling_grid.grid.box, KERNELS[name])
    actual = interpolate_box(image, resampling_grid, box, KERNELS[name])
    assert actual == pytest.approx(expected[box.get_slices(resampling_grid.grid.box)], abs=1e-12)


def test_eme_averages_blocks_then_slices():
    slices = np.ones((2, 9, 17))
    slices[0, 0, 0], slices[0, 3, 8] = 10, 1000  # 20 and 60 dB
    slices[1, 0, 0], slices[1, 0, 8] = 10, 0  # 20 dB, and an excluded block
    slices[:, 8], slices[:, :, 16] = 1e9, 1e9  # not in a complete block
    assert compute_eme(slices) == pytest.approx((40 + 20) / 2)
    assert math.isnan(compute_eme(np.ones((1, 7, 30))))


def test_roi_slices_are_clipped_and_positive():
    grid = Grid(shape=(3, 1, 201), spacing=(5.0, 0.1, 0.1))
    voxels = np.broadcast_to(np.arange(-1000, 1001, 10), grid.shape)
    slices = extract_roi_slices(Volume(voxels, grid), Mask(np.ones(grid.shape, bool), grid), 2.5)
    assert (slices.min(), slices.max()) == (190, 190 + 1900)


def test_resample_slices_preserves_ramp():
    ramp = np.broadcast_to(np.arange(9.0), (1, 5, 9))
    finer = resample_slices(ramp, (1.0, 1.0), 0.5, "linear")
    assert finer.shape == (1, 9, 17)
    assert finer[0, 3] == pytest.approx(np.arange(17) / 2)
