import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.catalog import FEATURES
from RadiomicStabilityLib.features.engine import compute
from RadiomicStabilityLib.features.engine.compute import compute_features
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.step_settings import EngineOptions
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from Testing.features.engine_cases import (
    SPACING,
    extract_case,
    list_feature_names,
    make_case,
    make_textured_case,
    textured_cases,
)
from Testing.helpers import requirements

NAMES = list_feature_names(
    "shape", "shape2D", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"
)
BINNINGS = [
    *(Binning(count=count) for count in (32, 4, 128, 50, 8, 32, 1)),
    *(Binning(width=width) for width in (10, 20)),
    Binning(count=16, low=100, high=200),
    Binning(count=8, quantizer="equal"),
    Binning(count=4, quantizer="equal"),
    Binning(count=6, quantizer="lloyd"),
]


@pytest.mark.parametrize(
    "options",
    [
        EngineOptions(),
        EngineOptions(symmetrical_glcm=False),
        EngineOptions(weighting="euclidean"),
        EngineOptions(space="slices_averaged", slice_axis=1),
        EngineOptions(space="slices_separate"),
    ],
)
def test_values_are_bitwise_independent_of_batch(options):
    image, batched = make_textured_case(0, (8, 12, 14), 300)
    masks = [batched, *(Mask.from_array(batched.voxels[:n, :n], image.grid) for n in (2, 6))]
    together = compute_features(image, masks, BINNINGS, NAMES, options)
    alone = [
        [compute_features(image, [m], [b], NAMES, options)[0, 0] for b in BINNINGS] for m in masks
    ]
    np.testing.assert_array_equal(together, alone)
    for column in range(0, len(NAMES), 7):
        single = compute_features(image, masks, BINNINGS[:2], [NAMES[column]], options)
        np.testing.assert_array_equal(single[..., 0], together[:, :2, column])


@given(textured_cases, st.sampled_from([0.0, 1000.0]))
def test_first_order_equals_numpy_and_scipy(case, shift):
    image, mask = case
    x = image.get_array(mask.box)[mask.voxels].astype(float)
    p10, p25, p75, p90 = np.percentile(x, [10, 25, 75, 90])
    core, probabilities = x[(x >= p10) & (x <= p90)], np.unique(x, return_counts=True)[1] / len(x)
    expected = {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": ((x + shift) ** 2).sum(),
        "Entropy": stats.entropy(probabilities, base=2),
        "InterquartileRange": p75 - p25,
        "Kurtosis": stats.kurtosis(x, fisher=False),
        "Maximum": x.max(),
        "MeanAbsoluteDeviation": abs(x - x.mean()).mean(),
        "Mean": x.mean(),
        "Median": np.median(x),
        "Minimum": x.min(),
        "Range": np.ptp(x),
        "RobustMeanAbsoluteDeviation": abs(core - core.mean()).mean(),
        "RootMeanSquared": np.sqrt(((x + shift) ** 2).mean()),
        "Skewness": stats.skew(x),
        "StandardDeviation": x.std(),
        "TotalEnergy": ((x + shift) ** 2).sum() * np.prod(SPACING),
        "Uniformity": (probabilities**2).sum(),
        "Variance": x.var(),
    }
    expected = {f"firstorder_{name}": value for name, value in expected.items()}
    assert extract_case(case, list(expected), voxel_array_shift=shift) == pytest.approx(
        expected, 1e-10, 1e-12
    )


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_slices_separate_averages_per_slice_values(axis):
    image, mask = make_textured_case(5, (5, 4, 6), 90, fraction=0.3)
    names, binning = [name for name in NAMES if FEATURES[name].family != "shape"], Binning(count=8)
    alone = []
    for index in range(mask.voxels.shape[axis]):
        mask_array = mask.voxels & (np.indices(mask.voxels.shape)[axis] == index)
        case = make_case(image.voxels, mask_array)
        if mask_array.any():
            alone.append(extract_case(case, names, binning, space="slices_merged", slice_axis=axis))
    expected = {name: np.nanmean([values[name] for values in alone]) for name in names}
    actual = extract_case((image, mask), names, binning, space="slices_separate", slice_axis=axis)
    assert actual == pytest.approx(expected)


def test_averaged_slices_keep_first_order_in_3d():
    case = make_case([[[1, 1, 1]], [[2, 2, 8]]])
    assert extract_case(case, ["firstorder_Median"], space="slices_averaged") == {
        "firstorder_Median": 1.5
    }


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.int64, np.float64, ">i2"])
def test_values_are_independent_of_dtype_and_layout(dtype):
    image, mask = make_textured_case(6, (4, 5, 6), 255, fraction=1)
    other, mask_array = (
        np.asfortranarray(image.voxels.astype(dtype)),
        np.asfortranarray(mask.voxels),
    )
    other.flags.writeable = mask_array.flags.writeable = False
    case = Volume(other, image.grid), Mask(mask_array, image.grid)
    binning = Binning(width=25)
    np.testing.assert_equal(
        extract_case(case, NAMES, binning), extract_case((image, mask), NAMES, binning)
    )


def test_feature_options_override_study_options(monkeypatch):
    far = replace(FEATURES["glcm_Contrast"], name="glcm_Far", options={"distances": (2,)})
    monkeypatch.setitem(FEATURES, far.name, far)
    values = extract_case(make_case([[[1, 2, 4]]]), ["glcm_Far", "glcm_Contrast"])
    assert values == pytest.approx({"glcm_Far": 9, "glcm_Contrast": 2.5})


def test_feature_binning_overrides_study_binning(monkeypatch):
    halves = replace(FEATURES["firstorder_Entropy"], name="histogram_Two", binning=Binning(count=2))
    monkeypatch.setitem(FEATURES, halves.name, halves)
    values = extract_case(make_case([[[1, 2, 3, 4]]]), ["histogram_Two", "firstorder_Entropy"])
    assert values == {"histogram_Two": 1, "firstorder_Entropy": 2}
    assert not halves.binned


def test_level_limit_applies_only_to_binned_features():
    case = make_case([[[0, 1e12]]])
    with pytest.raises(InputError, match="limit is 4,096"):
        extract_case(case, ["glcm_Contrast"], Binning(width=25))
    assert extract_case(case, ["firstorder_Mean"], Binning(width=25)) == {"firstorder_Mean": 5e11}


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        (make_case([[[1.0, np.nan]]]), {}, "NaN or infinite"),
        (make_case([[[1.0, -np.inf]]]), {}, "NaN or infinite"),
        (make_case([[[1, 2]]], [[[0, 0]]]), {}, "empty"),
        (make_case([[[1, 2]]]), {"distances": (0,)}, "distances"),
        (make_case([[[1, 2]]]), {"distances": (500,)}, "distances"),
        (make_case([[[1, 2]]]), {"gldm_alpha": -1}, "gldm_alpha"),
        (make_case(np.ones((1, 1, 70_000))), {}, "too many"),
    ],
)
def test_invalid_input_is_rejected(case, options, message):
    with pytest.raises(ValueError, match=message):
        extract_case(case, ["glcm_Contrast"], **options)


def test_empty_request_returns_empty_array():
    image, mask = make_case([[[1]]])
    assert compute_features(image, [], BINNINGS[:2], NAMES[:3], EngineOptions()).shape == (0, 2, 3)
    assert compute_features(image, [mask], BINNINGS[:2], [], EngineOptions()).shape == (1, 2, 0)


def test_is_compiled_reflects_disk_cache(tmp_path, monkeypatch):
    compute.compile_kernels()
    script = (
        "from RadiomicStabilityLib.features.engine.compute import is_compiled; print(is_compiled())"
    )
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=requirements.ROOT, text=True).strip() == "True"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert subprocess.check_output(command, cwd=requirements.ROOT, text=True).strip() == "False"
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize("options", [EngineOptions(), EngineOptions(weighting="length")])
def test_values_pooled_from_a_refinement_equal_those_of_each_binning(options):
    image, mask = make_textured_case(0, (12, 14, 16), 300)
    binnings = [Binning(count=n, quantizer=name) for n in (4, 8, 16) for name in ("equal", "lloyd")]
    together = compute_features(image, [mask], binnings, NAMES, options)[0]
    alone = [compute_features(image, [mask], [b], NAMES, options)[0, 0] for b in binnings]
    np.testing.assert_array_equal(together, alone)
