import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features import extraction
from RadiomicStabilityLib.features.engine import compute as engine
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.pyradiomics.reader import read_params
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.read import read_image, read_mask
from RadiomicStabilityLib.imaging.volume import Mask
from Testing.features import random_extractions
from Testing.features.lesions import (
    COUNT,
    extract_all,
    extract_single,
    make_block_mask,
    make_noise,
    make_volume,
)
from Testing.helpers import requirements

EVERY_FILTER = [
    {"type": "LoG", "sigma": [1.0]},
    *({"type": name} for name in ("Wavelet", "Square", "Exponential", "Gradient", "Original")),
]


@pytest.fixture
def engine_calls(monkeypatch):
    calls, compute = [], engine.compute_statistics
    monkeypatch.setattr(
        engine, "compute_statistics", lambda *call: calls.append(call) or compute(*call)
    )
    return calls


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.pyradiomics
def test_random_settings_and_filters_equal_pyradiomics(seed):
    for name in ("radiomics", "skimage", "trimesh"):
        requirements.require_module(name)
    compared, lines = random_extractions.find_differences(seed, largest=50)
    assert lines == []
    assert compared


@pytest.mark.parametrize("interpolator", ["sitkBSpline", "sitkLinear", "sitkNearestNeighbor"])
@pytest.mark.pyradiomics
def test_resampling_ties_match_pyradiomics_far_from_origin(interpolator):
    voxels = make_noise(400, 90, (60, 90, 90)).astype(np.int16)
    image = make_volume(voxels, spacing=(3.0, 0.7, 0.7))
    image = replace(image, grid=replace(image.grid, origin=(-171.3, 88.1, -412.7)))
    mask = make_block_mask(image, np.s_[48:54, 61:74, 66:77])
    for spacing in ([0, 0, 1], [1.4, 1.4, 2]):
        setting = {"resampledPixelSpacing": spacing, "interpolator": interpolator}
        params = {"setting": setting, "featureClass": {"firstorder": ["Energy"]}}
        values, _ = extract_single(image, mask, **dict(read_params(params)[0]))
        expected = random_extractions.extract_with_pyradiomics(image, mask, params)
        assert values["firstorder_Energy"] == expected["original_firstorder_Energy"]


@pytest.mark.parametrize("resampling", [{}, {"resampledPixelSpacing": [0.8, 1.3]}])
@pytest.mark.pyradiomics
def test_2d_image_matches_pyradiomics(resampling):
    extractor = requirements.require_module("radiomics.featureextractor")
    image = make_volume(make_noise(shape=(1, 40, 50)).astype(np.int16))
    mask = make_block_mask(image, np.s_[:, 11:25, 20:33])
    types = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [1.5]}, "Gradient": {}}
    params = {"imageType": types, "featureClass": {"shape2D": [], "glrlm": []}}
    settings, binning = read_params(params | {"setting": resampling | {"force2D": True}})
    _, actual = extract_all(image, [mask], [binning], **dict(settings))
    pyradiomics_values = extractor.RadiomicsFeatureExtractor(
        params, additionalInfo=False, **resampling
    )
    full_image = Mask(mask.get_array(image.box), image.grid)
    expected = pyradiomics_values.execute(to_itk(image)[:, :, 0], to_itk(full_image)[:, :, 0])
    assert list(actual) == list(expected)
    for name, value in actual.items():
        assert value.item() == pytest.approx(float(expected[name]), rel=1e-6), name


@given(st.integers(0, 10**6))
def test_degenerate_images_return_values_or_failure(seed):
    requirements.require_module("skimage"), requirements.require_module("trimesh")
    rng, pick = np.random.default_rng(seed), random_extractions.choose_option
    shape = tuple(pick(rng, 1, 2, 3, 7, 12) for _ in range(3))
    voxels = pick(rng, 0, 1, 1, 1e-4) * np.abs(make_noise(shape=shape)) % 250
    voxels = voxels.astype(pick(rng, np.uint8, np.int64, np.float32, np.float64))
    if voxels.dtype.kind == "f":
        voxels[rng.random(shape) < pick(rng, 0, 0.3, 1)] = np.nan
    image = make_volume(voxels)
    masks = [
        Mask.from_array(rng.random(shape) < fraction, image.grid) for fraction in (0.1, 0.5, 1)
    ]
    params = random_extractions.draw_params(rng)
    params["setting"] |= {"padDistance": pick(rng, 0, 5), "minimumROIDimensions": 1}
    if "interpolator" in params["setting"]:
        params["setting"]["resampledPixelSpacing"] = [pick(rng, 0, 0.7, 4, 99) for _ in shape]
    settings, binning = read_params(params)
    settings = dict(settings) | {"convention": pick(rng, "pyradiomics", "ibsi")}
    try:
        measured, values = extract_all(image, masks, [binning], **settings)
    except InputError as error:
        assert "normalize" in error.cause
        return
    sizes = values["original_shape_VoxelVolume"][:, 0]
    assert [message is None for message in measured.failures] == list(sizes > 0)


def test_masks_and_binnings_are_batched_in_one_call(engine_calls):
    image = make_volume(make_noise())
    masks = [make_block_mask(image), make_block_mask(image, np.s_[2:9, 3:9, 4:9])]
    extract_all(image, masks, [COUNT, Binning(width=5)])
    ((_, passed, binnings, names, *_),) = engine_calls
    assert (len(passed), len(binnings), len(names)) == (2, 2, 107)


def test_masks_share_one_resampled_image_and_its_wavelets(engine_calls):
    image = make_volume(make_noise(shape=(20, 30, 30)))
    masks = [make_block_mask(image, np.s_[6:12, 10 + n : 18 + n, 10:18]) for n in range(3)]
    settings = {"resampling": {"spacing": (0.9, 0.9, 0.9)}, "image_types": [{"type": "Wavelet"}]}
    extract_all(image, masks, features=["glcm"], **settings)
    assert [len(call[1]) for call in engine_calls] == [3] * 8


@pytest.mark.parametrize("convention", ["pyradiomics", "ibsi"])
@pytest.mark.parametrize(
    "cropping", [{}, {"pre_crop": True}, {"resampling": {"spacing": (1.3, 1.3, 1.3)}}]
)
def test_values_are_independent_of_crop_and_other_masks(convention, cropping):
    voxels = make_noise(shape=(30, 60, 60)).astype(np.int16)
    voxels[-1, -1, -1] = -900
    image = make_volume(voxels)
    masks = [
        make_block_mask(image, np.s_[1:7, 22:30, 20:29]),
        make_block_mask(image, np.s_[3:9, 24:33, 21:28]),
    ]
    settings = ExtractionSettings(
        convention=convention, features=["firstorder"], image_types=EVERY_FILTER, **cropping
    )
    together = extraction.extract_features(image, masks, [COUNT], settings).values
    for mask, expected in zip(masks, together, strict=True):
        prepared = extraction.preprocess_image(image, mask.box, settings)
        changed = replace(prepared, voxels=prepared.voxels.copy())  # As a noise variant is made.
        alone = extraction.extract_features(changed, [mask], [COUNT], settings).values[0]
        np.testing.assert_allclose(alone, expected, rtol=1e-5, equal_nan=False)


def test_preprocess_image_crops_and_preserves_dtype():
    image = make_volume(np.zeros((200, 200, 200), dtype=np.int16))
    box = make_block_mask(image, np.s_[90:100, 90:100, 90:100]).box
    prepared = extraction.preprocess_image(image, box, ExtractionSettings(image_types=EVERY_FILTER))
    assert prepared.box == box.pad_by((7, 14, 14))
    assert prepared.voxels.dtype == np.int16
    assert prepared.voxels.base is None


def test_shape_ignores_resegmentation_by_default():
    voxels = make_noise()
    voxels[4] = -500
    image = make_volume(voxels)
    for shape, slices in ((False, 6), (True, 5)):
        step = {"range": (-100, None), "shape": shape}
        values, _ = extract_single(image, make_block_mask(image), resegmentation=step)
        assert values["shape_VoxelVolume"] == slices * 90 * 2
        assert values["firstorder_Mean"] == pytest.approx(voxels[5:10, 5:14, 6:16].mean())


def test_upsampling_without_padding_retains_full_roi():
    image = make_volume(make_noise(), spacing=(8.0, 1.0, 1.0))
    step = {"spacing": (1, 1, 1), "interpolator": "linear"}
    values, _ = extract_single(image, make_block_mask(image), resampling=step, pad_distance=0)
    assert values["shape_VoxelVolume"] == 540 * 8


@pytest.mark.parametrize(("rounds", "mean"), [(None, 10), (True, 11), (False, 10.75)])
def test_resampling_round_setting_controls_integer_conversion(rounds, mean):
    image = make_volume(np.tile(np.int16([[10, 11], [11, 11]]), (14, 10, 11)))
    step = {"spacing": (2, 2), "interpolator": "linear", "round": rounds}
    assert (
        extract_single(image, make_block_mask(image), resampling=step)[0]["firstorder_Mean"] == mean
    )


def test_failed_filter_does_not_affect_other_images():
    image = make_volume(make_noise())
    values, notes = extract_single(
        image, make_block_mask(image), image_types=[{"type": "LoG", "sigma": [1, 40]}]
    )
    assert np.isfinite(values["log-sigma-1-mm-3D_glcm_Contrast"])
    assert np.isnan(values["log-sigma-40-mm-3D_glcm_Contrast"])
    assert "log-sigma-40-mm-3D features are missing" in notes


@pytest.mark.pyradiomics
def test_pyradiomics_engine_matches_builtin():
    requirements.require_module("radiomics")
    image = make_volume(make_noise())
    masks = [
        make_block_mask(image),
        make_block_mask(image, np.s_[3, 3, 3]),
        make_block_mask(image, np.s_[4:9, 5, 3:12]),
    ]
    binnings = [
        COUNT,
        Binning(width=9),
        Binning(count=20, low=50, high=400),
        Binning(width=9, low=0),
    ]
    settings = {
        "features": ["shape2D", *ExtractionSettings().features],
        "image_types": [{"type": "Original"}, {"type": "Square"}],
        "resegmentation": {"sigma": (-2, 2)},
    }
    actual, _ = extract_all(image, masks, binnings, **settings)
    expected, _ = extract_all(image, masks, binnings, engine="pyradiomics", **settings)
    assert (expected.failures, expected.notes) == (actual.failures, actual.notes)
    np.testing.assert_allclose(expected.values, actual.values, rtol=1e-6, atol=1e-7)


@pytest.mark.pyradiomics
def test_pyradiomics_engine_reports_unsupported_settings(monkeypatch):
    settings = ExtractionSettings(engine="pyradiomics", texture={"space": "slices_averaged"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "radiomics", None)
        with pytest.raises(InputError, match="pyradiomics is not installed"):
            extraction.compile_engine(settings, print)
    requirements.require_module("radiomics")
    with pytest.raises(InputError, match="slices_averaged"):
        extraction.compile_engine(settings, print)


def test_compile_engine_reports_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.feature", None)
    with pytest.raises(InputError, match="pip install scikit-image trimesh"):
        extraction.compile_engine(ExtractionSettings(image_types=[{"type": "LBP2D"}]), print)


def test_inspect_roi_does_not_import_numba():
    script = """
import sys
from RadiomicStabilityLib.features import extraction
from RadiomicStabilityLib.features.pyradiomics import reader
from Testing.features.lesions import COUNT, make_block_mask, make_noise, make_volume
image = make_volume(make_noise())
settings, binning = reader.read_params({"setting": {"resampledPixelSpacing": [1, 1, 1]}})
inspection = extraction.inspect_roi(image, make_block_mask(image), [COUNT], settings)
print(inspection.voxel_count, inspection.level_counts, "numba" in sys.modules)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=requirements.ROOT, text=True
    )
    assert printed.strip() == "1080 (16,) False"


def test_mcc_selects_larger_of_close_eigenvalues():
    """One direction of this lesion stalls the iteration near the smaller one."""
    image = read_image(requirements.require_data("sts-pet/STS_024/image.nii.gz"))
    mask = read_mask(requirements.require_data("sts-pet/STS_024/mask.nii.gz"), image.grid)
    settings = ExtractionSettings(
        features=["glcm_MCC"], image_types=[{"type": "LoG", "sigma": [3.0]}]
    )
    prepared = extraction.preprocess_image(image, mask.box, settings)
    actual = extraction.extract_features(prepared, [mask], [Binning(count=32)], settings)
    assert actual.values.item() == pytest.approx(0.5442260859719555, rel=1e-6)  # pyradiomics 3.0.1
