"""Skipping the empty planes of a multi-focal mask changes no result."""

from itertools import pairwise

import numpy as np
import pytest
import scipy

from RadiomicStabilityLib.features.extraction import preprocess_image
from RadiomicStabilityLib.features.pyradiomics.reader import read_params
from RadiomicStabilityLib.imaging import compaction
from RadiomicStabilityLib.imaging.grid import Grid
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.perturb.base import Case, make_rng, make_variant
from RadiomicStabilityLib.perturb.morphology import ChangeVolume, Dilate, Erode, Offset, Smooth
from RadiomicStabilityLib.perturb.noise import Noise
from RadiomicStabilityLib.perturb.rescan.model import Rescan
from RadiomicStabilityLib.perturb.rigid import Rotate
from RadiomicStabilityLib.perturb.simulated_reader.dice_reader import DiceReader
from RadiomicStabilityLib.study.regions import Region

GRID = Grid(shape=(50, 100, 110), spacing=(2.0, 1.0, 1.0))


def make_multifocal_case(seed, params=None):
    """Three synthetic foci. The last touches the far corner of the image."""
    rng = np.random.default_rng(seed)
    mask_array = np.zeros(GRID.shape, bool)
    for corner in rng.integers(0, 9, 3), (4, 85, 12), (44, 90, 100):
        z, y, x = corner
        mask_array[z : z + 6, y : y + 10, x : x + 10] = rng.random((6, 10, 10)) < 0.97
    image = Volume(rng.normal(100, 10, GRID.shape) + 50 * mask_array, GRID)
    if params is not None:
        image = preprocess_image(image, GRID.box, read_params(params)[0])
    return Case(image, Mask.from_array(mask_array, GRID))


def perturb_with_and_without_compaction(monkeypatch, perturbation, *arguments):
    actual = make_variant(make_multifocal_case(*arguments), perturbation, make_rng(0))
    monkeypatch.setattr(compaction, "_MIN_BOX_TO_ROI_RATIO", np.inf)
    return actual, make_variant(make_multifocal_case(*arguments), perturbation, make_rng(0))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "perturbation",
    [
        Dilate(mm=4),
        Erode(mm=2),
        Erode(mm=20),
        Smooth(mm=3),
        Rotate(degrees=4),
        Offset(mm=3),
        Offset(mm=-2),
        ChangeVolume(percent=30),
        ChangeVolume(percent=-20, rim="random"),
    ],
    ids=repr,
)
def test_contour_equals_that_of_full_box(monkeypatch, perturbation, seed):
    actual, expected = perturb_with_and_without_compaction(monkeypatch, perturbation, seed)
    assert actual.case.mask.is_equal(expected.case.mask)
    assert (actual.case.mask.grid, actual.status) == (GRID, expected.status)


@pytest.mark.parametrize("perturbation", [Noise(), Rescan()], ids=["noise", "rescan"])
@pytest.mark.parametrize("image_type", ["Original", "Gradient", "Square"])
def test_image_equals_that_of_full_box_where_it_is_read(monkeypatch, perturbation, image_type):
    params = {"imageType": {image_type: {}}}
    actual, expected = perturb_with_and_without_compaction(monkeypatch, perturbation, 0, params)
    assert actual.case.mask.is_equal(expected.case.mask)
    is_computed = actual.case.image.voxels != 0
    assert is_computed[actual.case.mask.get_array(actual.case.image.box)].all()
    assert is_computed.all() if image_type == "Square" else is_computed.mean() < 0.1
    np.testing.assert_allclose(
        actual.case.image.voxels[is_computed], expected.case.image.voxels[is_computed], rtol=1e-6
    )


@pytest.mark.parametrize(
    "region",
    [
        Region(outer_mm=5, inner_mm=0, intensity_range=(90, None)),
        Region(outer_mm=-2),
        Region(outer_mm=3, inner_mm=-2, in_plane=True),
        Region(outer_mm=-20),
    ],
)
def test_region_equals_that_of_full_box(monkeypatch, region):
    case = make_multifocal_case(0)
    assert len(case.mask.nonzero_boxes) == 3
    actual = region.derive_mask(case.mask, case.image, None)
    monkeypatch.setattr(compaction, "_MIN_BOX_TO_ROI_RATIO", np.inf)
    assert actual.is_equal(region.derive_mask(make_multifocal_case(0).mask, case.image, None))


def test_readers_redraw_every_focus_at_stated_dice():
    case = make_multifocal_case(0)
    masks = [
        make_variant(case, DiceReader(dice=0.8), make_rng(seed)).case.mask for seed in range(16)
    ]
    is_near = scipy.ndimage.binary_dilation(case.mask.get_array(GRID.box), iterations=6)
    for mask in masks:
        assert GRID.box.contains(mask.box)
        assert not (mask.get_array(GRID.box) & ~is_near).any()
        assert mask.compute_dice(case.mask) > 0.7
    assert np.mean([a.compute_dice(b) for a, b in pairwise(masks)]) == pytest.approx(0.8, abs=0.04)
