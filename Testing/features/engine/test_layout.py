import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from RadiomicStabilityLib.features.catalog import FEATURES
from RadiomicStabilityLib.features.engine import gray_levels
from RadiomicStabilityLib.features.engine.compute import compute_features
from RadiomicStabilityLib.features.engine.layout import RoiLayout, get_layout
from RadiomicStabilityLib.features.engine.neighborhood import build_neighborhood
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.step_settings import EngineOptions
from RadiomicStabilityLib.imaging import compaction
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from Testing.features.engine_cases import SPACING, list_feature_names, make_case, make_textured_case

NAMES = [
    *list_feature_names("shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"),
    *(name for name, feature in FEATURES.items() if feature.basis == "gldzm"),
]
BINNINGS = [Binning(count=4), Binning(width=7), Binning(count=16), Binning(count=8)]
OPTIONS = [
    EngineOptions(),
    EngineOptions(distances=(1, 3), gldm_alpha=1),
    EngineOptions(weighting="euclidean", weighted_ngtdm=True),
    EngineOptions(space="slices_merged", slice_axis=2),
    EngineOptions(space="slices_averaged", slice_axis=1),
]
NEIGHBORHOOD = build_neighborhood(EngineOptions(), SPACING)


def make_multifocal_case(seed):
    """Foci of 1 to 3 voxels per side, whose gaps range from none to several planes."""
    rng = np.random.default_rng(seed)
    mask_array = np.zeros((20, 24, 28), bool)
    for _ in range(5):
        start = rng.integers(0, mask_array.shape)
        focus = mask_array[tuple(map(slice, start, start + rng.integers(1, 4, 3)))]
        focus[:] = rng.random(focus.shape) < 0.8
    return make_case(rng.integers(0, 40, mask_array.shape), mask_array)


def compute_with_new_mask(image, mask, options):
    """A new `Mask` object has no cached layout or mesh."""
    return compute_features(
        image, [Mask(mask.voxels, mask.grid, mask.start)], BINNINGS, NAMES, options
    )


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("seed", range(8))
def test_removing_empty_planes_changes_no_value(seed, options, monkeypatch):
    image, mask = make_multifocal_case(seed)
    assert compaction.select_planes(mask.voxels, 1).indices
    actual = compute_with_new_mask(image, mask, options)
    monkeypatch.setattr(compaction, "_MIN_BOX_TO_ROI_RATIO", 10**9)
    np.testing.assert_allclose(actual, compute_with_new_mask(image, mask, options), rtol=1e-13)


def test_layout_size_is_independent_of_distance_between_foci():
    sizes = []
    for side in 20, 100:
        mask_array = np.zeros((side,) * 3, bool)
        mask_array[:3, :3, :3] = mask_array[-3:, -3:, -3:] = True
        sizes.append(RoiLayout(mask_array, NEIGHBORHOOD).size)
    assert sizes[0] == sizes[1]


def test_collinear_directions_are_those_before_removing_planes():
    mask_array = np.zeros((1, 11, 31), bool)
    mask_array[0, 0, 0] = mask_array[0, 10, 30] = True
    assert not len(RoiLayout(mask_array, NEIGHBORHOOD).collinear_directions[0])


def test_shared_layout_gives_bitwise_equal_values_in_threads():
    image, mask = make_textured_case(1, (9, 20, 70), 60)
    rng = np.random.default_rng(0)
    images = [
        Volume(image.voxels + rng.normal(0, 3, image.grid.shape), image.grid) for _ in range(4)
    ]
    tasks = [(image, options) for options in OPTIONS for image in images]
    expected = [compute_with_new_mask(image, mask, options) for image, options in tasks]
    with ThreadPoolExecutor(4) as pool:
        actual = pool.map(
            lambda task: compute_features(task[0], [mask], BINNINGS, NAMES, task[1]), tasks
        )
    np.testing.assert_array_equal(list(actual), expected)


def test_layout_is_cached_until_its_mask_is_freed():
    _, mask = make_textured_case(0, (3, 4, 5), 9)
    reference = weakref.ref(get_layout(mask, (0, 1, 2), NEIGHBORHOOD))
    assert get_layout(mask, (0, 1, 2), NEIGHBORHOOD) is reference()
    del mask
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("chunk_size", [1, 2, 3])
def test_chunking_binnings_changes_no_value(chunk_size, monkeypatch):
    image, mask = make_textured_case(2, (5, 6, 7), 60)
    expected = compute_with_new_mask(image, mask, EngineOptions())
    size = RoiLayout(mask.voxels, NEIGHBORHOOD).size
    monkeypatch.setattr(gray_levels, "_MAX_LEVEL_ARRAY_SIZE", chunk_size * size)
    np.testing.assert_array_equal(compute_with_new_mask(image, mask, EngineOptions()), expected)
