from itertools import pairwise

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from RadiomicStabilityLib.perturb.simulated_reader.dice_reader import DiceReader
from Testing.perturb.shapes import (
    compute_radii,
    crop_to_required_margin,
    get_full_mask,
    make_case,
    perturb_case,
    ragged_cases,
)


def make_ball_case(radius, spacing=(1.0, 1.0, 1.0), noise_sd=30):
    shape = [2 * int(2 * radius / step) + 3 for step in spacing]
    mask_array = compute_radii(shape, spacing) <= radius
    return make_case(
        mask_array, spacing, np.random.default_rng(0).normal(100 * mask_array, noise_sd)
    )


def draw_masks(case, dice, count=12):
    return [get_full_mask(perturb_case(case, DiceReader(dice=dice), seed)) for seed in range(count)]


@pytest.mark.parametrize("dice", [0.6, 0.8, 0.95])
@pytest.mark.parametrize(
    ("radius", "spacing"), [(4, (1.0, 0.7, 0.7)), (25, (4.0, 0.8, 0.8)), (10, (0.8, 0.8, 3.0))]
)
def test_mean_pairwise_dice_matches_setting(radius, spacing, dice):
    case = make_ball_case(radius, spacing)
    masks = [perturb_case(case, DiceReader(dice=dice), seed).case.mask for seed in range(120)]
    actual = np.mean([first.compute_dice(second) for first, second in pairwise(masks)])
    assert 1 - actual == pytest.approx(1 - dice, rel=0.2)


@pytest.mark.parametrize("dice", [0.6, 0.9])
@pytest.mark.parametrize("radius", [5, 25])
def test_slices_have_no_islands_or_holes_on_noisy_image(radius, dice):
    for mask_array in draw_masks(make_ball_case(radius, (3.0, 0.8, 0.8), noise_sd=60), dice):
        for pixels in mask_array[mask_array.any(axis=(1, 2))]:
            assert scipy.ndimage.label(pixels, np.ones((3, 3)))[1] == 1
            assert np.array_equal(scipy.ndimage.binary_fill_holes(pixels), pixels)


def test_contour_of_large_lesion_is_smooth():
    # A convex outline has as many pixel edges as its bounding box, and a rough one has more.
    ratios = []
    for mask_array in draw_masks(make_ball_case(25, (3.0, 0.8, 0.8), noise_sd=60), 0.8):
        pixels = mask_array[len(mask_array) // 2]
        edge_count = sum(np.count_nonzero(np.diff(pixels, axis=axis)) for axis in (0, 1))
        ratios.append(edge_count / sum(2 * pixels.any(axis=axis).sum() for axis in (0, 1)))
    assert np.mean(ratios) < 1.03
    assert max(ratios) < 1.1


@pytest.mark.parametrize("dice", [0.6, 0.8])
@pytest.mark.parametrize(("inner", "outer"), [(7, 10), (3, 20)])
def test_hollow_mask_keeps_its_hole(inner, outer, dice):
    radii = compute_radii((1, 71, 71)).repeat(11, axis=0)
    ring = np.pad((radii > inner) & (radii <= outer), [(4, 4), (0, 0), (0, 0)])
    case = make_case(ring, image=100 * np.pad(radii <= outer, [(4, 4), (0, 0), (0, 0)]))
    for mask_array in draw_masks(case, dice):
        pixels = mask_array[9]
        assert not pixels[radii[0] < inner / 2].any()
        assert scipy.ndimage.binary_fill_holes(pixels)[35, 35]


@pytest.mark.parametrize("contrast", [100, -0.001])
def test_readers_differ_less_along_sharp_edge(contrast):
    radii = compute_radii((41, 41, 41))
    offsets = np.broadcast_to(np.arange(41) - 20, radii.shape)
    # The lesion has an edge on the right, and merges with a similar structure on the left.
    case = make_case(radii <= 10, image=contrast * ((radii <= 10) | (offsets < -6)))
    frequency = np.mean(draw_masks(case, 0.85, 40), axis=0)
    variance = frequency * (1 - frequency)
    assert variance[offsets < -6].sum() > 1.5 * variance[offsets > 6].sum()


def test_single_slice_mask_stays_in_its_slice():
    disk = np.pad(compute_radii((1, 31, 31)) <= 8, [(3, 3), (0, 0), (0, 0)])
    for mask_array in draw_masks(make_case(disk), 0.7):
        assert np.flatnonzero(mask_array.any(axis=(1, 2))).tolist() == [3]


def test_contour_avoids_missing_intensities():
    radii = compute_radii((31, 31, 31))
    image = np.where((np.arange(31) > 20) & (radii > 7), np.nan, radii <= 7)
    for mask_array in draw_masks(make_case(radii <= 7, image=image), 0.6):
        assert np.isfinite(image[mask_array]).all()


def test_mask_that_fills_its_image_is_unchanged():
    case = make_case(np.ones((6, 60, 60), bool))
    assert perturb_case(case, DiceReader(dice=0.7)).status == "unchanged"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ragged_cases(), st.sampled_from([0.4, 0.8, 0.99]))
def test_contour_is_nonempty_and_needs_only_its_margin(case, dice):
    reader = DiceReader(dice=dice)
    expected = perturb_case(case, reader).case.mask
    assert expected.count
    assert perturb_case(crop_to_required_margin(case, reader), reader).case.mask.is_equal(expected)


@pytest.mark.parametrize("dice", [0.39, 1, 80, float("nan")])
def test_dice_outside_range_is_rejected(dice):
    with pytest.raises(ValueError, match=r"reader_dice must be from 0\.4 to 0\.99"):
        DiceReader(dice=dice)


@pytest.mark.parametrize(("rim_mm", "outer_intensity"), [(0, 0), (2, 100)], ids=["air", "muscle"])
def test_contour_is_not_drawn_to_air_or_to_tissue_behind_an_edge(rim_mm, outer_intensity):
    """A dark ball lies in bright tissue, which on one side gives way to `outer_intensity`."""
    radii = compute_radii((49, 49, 49), (1.0, 1.0, 1.0))
    is_outer = (radii > 10 + rim_mm) & (np.arange(49) > 29)
    voxels = np.select([radii <= 10, is_outer], [100, outer_intensity], 300)
    case = make_case(radii <= 10, (1.0, 1.0, 1.0), np.random.default_rng(0).normal(voxels, 5))
    frequency = np.mean(draw_masks(case, 0.7, count=100), axis=0)
    assert frequency[is_outer].sum() < 1.5 * frequency[is_outer[:, :, ::-1]].sum()
