"""Resampling and filtering only near the foci of a mask gives the values of its whole box."""

from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np
import pytest
import SimpleITK as sitk

from RadiomicStabilityLib.features.engine import compute as engine
from RadiomicStabilityLib.features.extraction import extract_features, preprocess_image
from RadiomicStabilityLib.features.pyradiomics.reader import read_params
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.imaging import compaction
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.processing.interpolation import KERNELS
from RadiomicStabilityLib.imaging.processing.resampling import ResamplingGrid, resample_with_itk
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import Case, make_rng, make_variant
from RadiomicStabilityLib.perturb.rescan.model import Rescan
from Testing.features import random_extractions
from Testing.features.lesions import COUNT, extract_all, make_noise, make_volume
from Testing.features.random_extractions import choose_option, draw_image, draw_multifocal_case

FEATURES = ["firstorder_Mean", "firstorder_Variance", "firstorder_Minimum", "firstorder_Maximum"]


def draw_settings(rng):
    """Settings of either convention, whose features are continuous in the intensities."""
    image_types = [
        {"type": "Original"},
        {"type": "Wavelet", "level": choose_option(rng, 1, 2)},
        {"type": "LoG", "sigma": [1.0, 2.0]},
        {"type": "Gradient"},
        {"type": "Square"},
        {"type": "Mean", "size": [5], "padding": choose_option(rng, "periodic", "mirror")},
    ]
    size = choose_option(rng, 1, 1.3, 2)
    interpolator = choose_option(rng, "bspline", "bspline", "linear", "nearest")
    return ExtractionSettings(
        convention=choose_option(rng, "pyradiomics", "ibsi"),
        features=FEATURES + choose_option(rng, [], [], ["peak_Global"]),
        image_types=[image_types[index] for index in rng.choice(len(image_types), 2, False)],
        resampling=choose_option(
            rng, None, *[{"spacing": [size] * 3, "interpolator": interpolator}] * 2
        ),
        pre_crop=choose_option(rng, False, True),
        pad_distance=choose_option(rng, 2, 5, 10),
    )


def extract_with_rescan(seed):
    rng = np.random.default_rng(seed)
    (image, masks), settings = draw_multifocal_case(rng, 150), draw_settings(rng)
    box = reduce(or_, (mask.box for mask in masks)).pad_by((30, 30, 30))
    image = preprocess_image(image, box, settings)
    rescan = make_variant(Case(image, masks[0]), Rescan(), make_rng(0)).case
    return [
        extract_features(image, masks, [COUNT], settings).values,
        extract_features(rescan.image, [rescan.mask], [COUNT], settings).values,
    ]


@pytest.mark.parametrize("seed", [*range(11), 26])  # 26 has ties of the nearest neighbor.
def test_features_equal_those_of_whole_box(monkeypatch, seed):
    actual, actual_rescan = extract_with_rescan(seed)
    monkeypatch.setattr(compaction, "_MIN_BOX_TO_ROI_RATIO", np.inf)
    expected, expected_rescan = extract_with_rescan(seed)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)
    # A rescan is computed in single precision.
    np.testing.assert_allclose(actual_rescan, expected_rescan, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("seed", "setting"),
    [
        (0, {}),
        (2, {"preCrop": True, "padDistance": 2}),
        (6, {"resampledPixelSpacing": [1.4, 1.4, 1], "interpolator": "sitkNearestNeighbor"}),
        (8, {"resampledPixelSpacing": [1, 1, 2], "padDistance": 10}),
        (11, {"resampledPixelSpacing": [1.3] * 3}),
        (12, {"resampledPixelSpacing": [2, 2, 3], "interpolator": "sitkLinear"}),
    ],
)
@pytest.mark.pyradiomics
def test_resampling_and_filters_equal_pyradiomics(seed, setting):
    params = {
        "setting": setting,
        "imageType": {"Original": {}, "LoG": {"sigma": [1.0, 2.5]}, "Wavelet": {}},
        "featureClass": {"firstorder": ["Mean", "Variance", "Range"], "glcm": ["Contrast"]},
    }
    image, masks = draw_multifocal_case(np.random.default_rng(seed), 130)
    compared, lines = random_extractions.compare_with_pyradiomics(image, masks, params)
    assert lines == []
    assert compared


@pytest.mark.parametrize("interpolator", ["nearest", "linear", "bspline"])
@pytest.mark.parametrize("seed", range(4))
def test_rows_have_rounding_errors_of_whole_box(seed, interpolator):
    rng = np.random.default_rng(seed)
    image = draw_image(rng, (50, 90, 12))
    direction = rng.permutation(np.diag(rng.choice([-1.0, 1.0], 3)))
    image = replace(image, grid=replace(image.grid, direction=tuple(direction.ravel().tolist())))
    target = ResamplingGrid(image.grid, (1.0, 1.4, 1.4), centered=False)
    box = BoundingBox((3, 2, 1), target.grid.shape)
    rows = BoundingBox((box.stop[0] - 7, box.stop[1] - 9, 1), box.stop)
    kernel = KERNELS[interpolator]
    expected = resample_with_itk(image, target, box, kernel, sitk.sitkFloat64)
    actual = resample_with_itk(image, target, box, kernel, sitk.sitkFloat64, rows=rows)
    # Cropping the input of a B-spline can change the last bit of a few coefficients.
    assert np.mean(actual == expected[rows.get_slices(box)]) >= (
        0.98 if interpolator == "bspline" else 1
    )


def test_resampled_log_is_independent_of_other_masks():
    image = make_volume(make_noise(shape=(10, 100, 100)).astype(np.int16), (1.0, 1.0, 1.0))
    mask_array = np.zeros(image.grid.shape, bool)
    mask_array[3:7, 5:11, 5:11] = mask_array[3:7, 90:96, 90:96] = True
    masks = [Mask.from_array(mask_array, image.grid)]
    mask_array[3:7, 25:31, 25:31] = True
    masks.append(Mask.from_array(mask_array, image.grid))
    settings = {
        "image_types": [{"type": "LoG", "sigma": [1.0, 2.0]}],
        "resampling": {"spacing": [0.9] * 3},
        "pad_distance": 2,
    }
    together, alone = (extract_all(image, group, **settings)[0] for group in (masks, masks[:1]))
    np.testing.assert_array_equal(together.values[0], alone.values[0])


def test_filters_and_resampling_skip_space_between_foci(monkeypatch):
    images, compute = [], engine.compute_statistics
    monkeypatch.setattr(
        engine, "compute_statistics", lambda *call: images.append(call[0]) or compute(*call)
    )
    image = draw_image(np.random.default_rng(1), (12, 200, 200))
    image = replace(image, grid=replace(image.grid, spacing=(1.0, 1.0, 1.0)))
    mask_array = np.zeros(image.grid.shape, bool)
    mask_array[4:8, 10:14, 10:14] = mask_array[4:8, 186:190, 186:190] = True
    settings, binning = read_params(
        {
            "imageType": {"Original": {}, "LoG": {"sigma": [1.0]}, "Wavelet": {}},
            "setting": {"resampledPixelSpacing": [0.9] * 3},
        }
    )
    extract_features(image, [Mask.from_array(mask_array, image.grid)], [binning], settings)
    assert len(images) == 10
    assert all(0 < np.mean(volume.voxels != 0) < 0.05 for volume in images)
