"""Simulated rescans, and the fit of their scale."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.ndimage import gaussian_filter

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.intensity_unit import IntensityUnit
from RadiomicStabilityLib.perturb.base import Case, make_rng
from RadiomicStabilityLib.perturb.chain.motion import RigidMotion
from RadiomicStabilityLib.perturb.rescan.fit import fit_rescan_scale
from RadiomicStabilityLib.perturb.rescan.gain import copy_unit
from RadiomicStabilityLib.perturb.rescan.model import Rescan
from Testing.perturb.shapes import (
    crop_to_required_margin,
    make_block,
    make_case,
    perturb_case,
    ragged_cases,
)
from Testing.validation.simulated_rescans import score_rescans

IDENTITY = {"shift_x": 0, "shift_y": 0, "shift_z": 0, "blur_variance": 0, "gain": 1}


def make_noisy_case(sides=(10, 40, 40), mean=200):
    mask_array = make_block(sides, margin=12)
    noise = gaussian_filter(np.random.default_rng(1).normal(size=mask_array.shape), (0, 0.8, 0.8))
    return make_case(mask_array, (3.0, 1.0, 1.0), mean + 10 * noise / noise.std())


def apply_parameters(case, **parameters):
    parameters = Rescan().draw(case, make_rng(0)) | IDENTITY | parameters
    return Rescan().apply(case, parameters).image.voxels


def test_added_noise_has_the_sd_and_correlation_of_the_image_noise():
    case = make_noisy_case()
    added = apply_parameters(case) - case.image.voxels
    assert added.std() == pytest.approx(10, rel=0.1)
    correlations = [np.mean(added * np.roll(added, 1, axis)) / added.var() for axis in range(3)]
    expected = np.exp(-1 / (4 * 0.8**2))
    assert correlations == pytest.approx([0, expected, expected], abs=0.06)


@pytest.mark.parametrize("variance", [-0.1, 0.1])
def test_resolution_change_adds_its_variance_to_a_parabola(variance):
    case = make_noisy_case()
    parabola = np.indices(case.image.voxels.shape)[2] ** 2.0
    case = Case(replace(case.image, voxels=parabola), case.mask)
    actual = apply_parameters(case, blur_variance=variance, gain=2, noise_level=0)
    assert np.allclose(actual[..., 1:-1], 2 * (parabola[..., 1:-1] + variance))


def test_image_and_mask_are_shifted_like_a_rigid_motion():
    case, shift = make_noisy_case(), (0.4, -0.3, 0.2)
    expected = RigidMotion(shift=shift).move_case(case)
    parameters = Rescan().draw(case, make_rng(0)) | IDENTITY | {"noise_level": 0}
    parameters |= dict(zip(["shift_x", "shift_y", "shift_z"], shift, strict=True))
    actual = Rescan().apply(case, parameters)
    assert actual.mask.is_equal(expected.mask)
    assert actual.mask.count < case.mask.count
    assert np.allclose(
        actual.image.get_array(case.mask.box), expected.image.get_array(case.mask.box)
    )


def test_signal_dependent_noise_doubles_at_four_times_the_reference_intensity():
    case = make_noisy_case()
    added = apply_parameters(case, noise_level=3, noise_reference_intensity=50) - case.image.voxels
    assert added.std() == pytest.approx(6, rel=0.05)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(ragged_cases())
def test_result_depends_on_the_seed_and_not_on_the_crop(case):
    full = perturb_case(case, Rescan())
    cropped = perturb_case(crop_to_required_margin(case, Rescan()), Rescan())
    assert full.parameters == cropped.parameters != perturb_case(case, Rescan(), 1).parameters
    assert full.case.mask.is_equal(cropped.case.mask)
    box = case.mask.box
    assert np.allclose(full.case.image.get_array(box), cropped.case.image.get_array(box))


def test_single_slice_reads_no_other_slice():
    case = make_noisy_case((1, 20, 20))
    voxels = np.full_like(case.image.voxels, 1e6)
    voxels[12] = case.image.voxels[12]
    variant = perturb_case(Case(replace(case.image, voxels=voxels), case.mask), Rescan())
    assert variant.case.mask.box == case.mask.box
    assert variant.case.image.get_array(case.mask.box).max() < 400


def test_missing_values_do_not_spread_and_the_input_is_not_modified():
    case = make_noisy_case()
    case.image.voxels[15, 20:25, 20:25] = np.nan
    original = case.image.voxels.copy()
    assert np.array_equal(
        np.isnan(perturb_case(case, Rescan()).case.image.voxels), np.isnan(original)
    )
    assert np.array_equal(case.image.voxels, original, equal_nan=True)


@pytest.mark.parametrize(
    ("mean", "attributes", "intensity_scale", "expected"),
    [
        (200, {}, "auto", True),
        (200, {}, "fixed", False),
        (-800, {}, "auto", False),
        (-800, {}, "arbitrary", True),
        (200, {"modality": "CT"}, "auto", False),
        (200, {"unit": IntensityUnit.SQUARE_MICROMETER_PER_SECOND}, "auto", False),
        (200, {"unit": IntensityUnit.SUV_BODY_WEIGHT}, "auto", True),
    ],
)
def test_gain_depends_on_the_unit(mean, attributes, intensity_scale, expected):
    case = make_noisy_case(mean=mean)
    case = Case(replace(case.image, **attributes), case.mask)
    parameters = Rescan(intensity_scale=intensity_scale).draw(case, make_rng(0))
    assert (parameters["gain"] != 1) == expected


def test_soft_tissue_crop_of_a_ct_image_keeps_hounsfield_units():
    image = make_noisy_case(mean=50).image
    image.voxels[:, :4] = -1000
    crop = image.crop(BoundingBox((10, 10, 10), (20, 20, 20)))
    assert copy_unit(image, crop).unit == IntensityUnit.HOUNSFIELD


@pytest.mark.parametrize("setting", [{"scale": 0}, {"gain_percent": -1}, {"intensity_scale": "x"}])
def test_invalid_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Rescan(**setting)


@pytest.mark.parametrize(("true_scale", "expected"), [(0.5, 0.5), (1, 1), (2, 2), (9, 4)])
def test_fit_recovers_the_noise_scale_in_both_directions(true_scale, expected):
    case = make_noisy_case()

    def simulate_icc(model):
        parameters = model.draw(case, make_rng(0)) | IDENTITY
        variance = np.var(model.apply(case, parameters).image.voxels - case.image.voxels)
        return np.array([400 / (400 + variance), np.nan])

    real_icc = np.array([400 / (400 + (10 * true_scale) ** 2), 0.5])
    fit = fit_rescan_scale(Rescan(), real_icc, simulate_icc)
    assert fit.model.scale == pytest.approx(expected, rel=0.1)
    assert fit.is_at_limit == (true_scale != expected)


def test_fit_rejects_undefined_iccs():
    with pytest.raises(InputError, match="no feature has an ICC"):
        fit_rescan_scale(Rescan(), np.full(3, np.nan), lambda model: np.ones(3))


def test_at_most_two_features_are_wrongly_robust_on_real_rescans():
    scores = score_rescans(Rescan())
    assert scores["wrongly_robust"] <= 2 < scores["robust"]


@pytest.mark.parametrize(("modality", "can_be_negative"), [("PT", False), ("CT", True)])
def test_nonnegative_image_stays_nonnegative_unless_it_is_ct(modality, can_be_negative):
    """Interpolation undershoots beside a hot lesion."""
    mask_array = np.pad(np.ones((6, 8, 8), bool), 12)
    voxels = 20 * mask_array + np.random.default_rng(0).uniform(0.1, 0.3, mask_array.shape)
    case = make_case(mask_array, (3.0, 4.0, 4.0), voxels)
    case = Case(replace(case.image, modality=modality), case.mask)
    minimum = min(perturb_case(case, Rescan(), seed).case.image.voxels.min() for seed in range(4))
    assert minimum < 0 if can_be_negative else minimum == 0
