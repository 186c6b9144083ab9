from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.processing.interpolation import KERNELS
from RadiomicStabilityLib.imaging.processing.resampling import (
    ResamplingGrid,
    interpolate_box,
    resample_mask,
)
from RadiomicStabilityLib.imaging.volume import CroppedArray, Mask
from Testing.features.lesions import make_block_mask, make_noise, make_volume

SPACINGS = st.tuples(*[st.sampled_from([0.37, 0.83, 1.21, 2.93])] * 3)


@pytest.mark.parametrize(
    "name", [name for name, kernel in KERNELS.items() if kernel.itk and kernel.along_axis]
)
@given(SPACINGS, st.booleans())
def test_separable_interpolation_matches_itk(name, spacing, centered):
    image = make_volume(make_noise(shape=(5, 7, 9)))
    resampling_grid = ResamplingGrid(image.grid, spacing, centered)
    target = to_itk(CroppedArray(np.zeros(resampling_grid.grid.shape), resampling_grid.grid))
    expected = sitk.Resample(to_itk(image), target, sitk.Transform(), KERNELS[name].itk)
    actual = interpolate_box(image, resampling_grid, resampling_grid.grid.box, KERNELS[name])
    np.testing.assert_allclose(actual, sitk.GetArrayFromImage(expected), atol=1e-7)


@given(SPACINGS)
def test_centered_grids_have_same_center(spacing):
    source_grid = make_volume(make_noise()).grid
    target_grid = ResamplingGrid(source_grid, spacing, centered=True).grid
    centers = [
        grid.to_physical(np.subtract(grid.shape, 1) / 2) for grid in (source_grid, target_grid)
    ]
    np.testing.assert_allclose(*centers)


@given(SPACINGS, st.booleans())
def test_covering_box_contains_resampled_mask(spacing, centered):
    mask = make_block_mask(make_volume(make_noise()))
    resampling_grid = ResamplingGrid(mask.grid, spacing, centered)
    expected = resample_mask(mask, resampling_grid, resampling_grid.grid.box, linear=centered)
    actual = resample_mask(
        mask, resampling_grid, resampling_grid.get_covering_box(mask.box, 0), linear=centered
    )
    assert actual.is_equal(expected)


def test_linear_mask_resampling_includes_half_covered_voxels():
    grid = make_volume(np.zeros((1, 1, 8)), spacing=(1.0, 1.0, 1.0)).grid
    mask = Mask.from_array(np.array([[[0, 0, 0, 1, 1, 0, 0, 0]]]), grid)
    resampling_grid = ResamplingGrid(grid, (1.0, 1.0, 2.0), centered=True)
    assert resample_mask(
        mask, resampling_grid, resampling_grid.grid.box, linear=True
    ).box == BoundingBox((0, 0, 1), (1, 1, 3))


@pytest.mark.parametrize("seed", range(60))
def test_nearest_neighbor_mask_resolves_ties_as_itk_does(seed):
    rng = np.random.default_rng(seed)
    spacing, target_spacing = (
        tuple(rng.choice(steps, 3).tolist()) for steps in ([0.6, 0.7, 1.5, 2.5], [0.5, 1, 1.2, 3])
    )
    direction = np.diag(rng.choice([-1.0, 1.0], 3))[rng.permutation(3)]
    if seed % 5 == 0:
        direction = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    grid = replace(
        make_volume(np.zeros((13, 20, 25)), spacing=spacing).grid,
        origin=tuple(rng.uniform(-300, 300, 3).tolist()),
        direction=tuple(direction.ravel().tolist()),
    )
    start = tuple(rng.integers(0, 6, 3).tolist())
    mask = Mask.from_array(rng.random((8, 15, 20)) < 0.5, grid, start)
    resampling_grid = ResamplingGrid(grid, target_spacing, centered=False)
    box = resampling_grid.get_covering_box(mask.box, 2)
    source = to_itk(CroppedArray(mask.get_array(grid.box), grid))
    corner = resampling_grid.first_index + np.divide(box.start, resampling_grid.ratio)
    expected = sitk.Resample(
        source,
        box.shape[::-1],
        sitk.Transform(),
        sitk.sitkNearestNeighbor,
        source.TransformContinuousIndexToPhysicalPoint(corner[::-1].tolist()),
        target_spacing[::-1],
        grid.direction,
    )
    actual = resample_mask(mask, resampling_grid, box, linear=False)
    np.testing.assert_array_equal(actual.get_array(box), sitk.GetArrayFromImage(expected))
