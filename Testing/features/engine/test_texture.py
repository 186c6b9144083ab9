"""The texture kernels against slow versions of the definitions, and against hand calculations."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from RadiomicStabilityLib.features.options import Binning
from Testing.features import reference_texture as slow
from Testing.features.engine_cases import (
    extract_case,
    list_feature_names,
    make_case,
    make_textured_case,
    textured_cases,
)

flat_axes = st.sampled_from([None, 0, 1, 2])
distance_sets = st.sampled_from([(1,), (1,), (2,), (1, 2)])
POWERS = {None: None, "no_weighting": 0, "length": 1, "inverse_length": -1}


def get_levels(case):
    image, mask = case
    return image.voxels * mask.get_array(image.box)


def get_space_options(flat_axis):
    return {} if flat_axis is None else {"space": "slices_merged", "slice_axis": flat_axis}


def assert_means(case, family, rows, **options):
    expected = {f"{family}_{name}": np.mean([row[name] for row in rows]) for name in rows[0]}
    # Imc2 and MCC are roots, so near 0 their rounding is near 1e-8.
    assert extract_case(case, list(expected), **options) == pytest.approx(
        expected, rel=1e-8, abs=1e-7
    )


@given(
    textured_cases,
    flat_axes,
    distance_sets,
    st.booleans(),
    st.booleans(),
    st.sampled_from(list(POWERS)),
)
@example(make_textured_case(1, (8, 9, 10), 3), None, (1,), False, True, None)
@example(make_textured_case(1, (8, 9, 10), 20), None, (1,), False, False, None)
@example(make_textured_case(2, (6, 7, 8), 300, smoothing=0), None, (1,), False, True, None)
# These are counted in a full table, which is triangular for the last, symmetric one.
@example(make_textured_case(3, (15, 15, 16), 70), None, (1,), False, False, None)
@example(make_textured_case(3, (15, 15, 16), 71), None, (1,), False, True, None)
@example(make_textured_case(3, (18, 18, 18), 161, fraction=1), None, (1,), False, False, None)
@example(make_textured_case(3, (18, 18, 18), 161, fraction=1), None, (1,), False, True, None)
# Some counts exceed the table of logarithms, and the offsets fill several vectors.
@example(make_textured_case(4, (24, 24, 24), 2, fraction=1), None, (1, 2), False, True, None)
@example(make_textured_case(5, (6, 7, 8), 9), None, (1, 2), False, True, "inverse_length")
def test_glcm_matches_reference(case, flat_axis, distances, rays, symmetric, weighting):
    steps = slow.list_steps(distances, flat_axis, rays)
    matrices = [slow.build_glcm(get_levels(case), step, symmetric) for step in steps]
    if weighting:
        weights = np.linalg.norm(steps, axis=1) ** POWERS[weighting]
        matrices = [np.tensordot(weights, matrices, 1)]
    assert_means(
        case,
        "glcm",
        [slow.compute_glcm_features(matrix) for matrix in matrices if matrix.any()],
        distances=distances,
        neighbors="rays" if rays else "shell",
        symmetrical_glcm=symmetric,
        weighting=weighting,
        **get_space_options(flat_axis),
    )


@given(textured_cases, flat_axes, st.sampled_from(list(POWERS)))
@example(make_textured_case(0, (2, 3, 200), 2, smoothing=40, fraction=1), None, None)
@example(make_textured_case(0, (3, 70, 3), 2, smoothing=20, fraction=1), None, None)
# The planes exceed a block, and runs continue across the end of the ring buffers.
@example(make_textured_case(1, (12, 3, 70), 3, smoothing=3), None, None)
def test_glrlm_matches_reference(case, flat_axis, weighting):
    steps = slow.list_steps([1], flat_axis)
    counts = [slow.count_runs(get_levels(case), step) for step in steps]
    if weighting:
        merged = Counter()
        for step, direction_counts in zip(steps, counts, strict=True):
            merged.update(
                {
                    key: n * np.linalg.norm(step) ** POWERS[weighting]
                    for key, n in direction_counts.items()
                }
            )
        counts = [merged]
    rows = [slow.compute_size_features(direction_counts) for direction_counts in counts]
    assert_means(
        case, "glrlm", rows, convention="ibsi", weighting=weighting, **get_space_options(flat_axis)
    )


@given(textured_cases, flat_axes)
@example(make_textured_case(3, (12, 14, 16), 12, smoothing=0), None)
def test_glszm_matches_reference(case, flat_axis):
    sums = slow.compute_size_features(
        slow.count_zones(get_levels(case), slow.list_steps([1], flat_axis))
    )
    expected = {
        "ZoneEntropy": sums["RunEntropy"],
        "ZonePercentage": sums["RunPercentage"],
        "ZoneVariance": sums["RunVariance"],
        "LargeAreaHighGrayLevelEmphasis": sums["LongRunHighGrayLevelEmphasis"],
        "SizeZoneNonUniformity": sums["RunLengthNonUniformity"],
    }
    assert_means(case, "glszm", [expected], **get_space_options(flat_axis))


@given(textured_cases, flat_axes, distance_sets, st.sampled_from([0, 1, 3, 70_000]))
def test_gldm_matches_reference(case, flat_axis, distances, alpha):
    counts = slow.count_dependences(get_levels(case), slow.list_steps(distances, flat_axis), alpha)
    sums = slow.compute_size_features(counts)
    expected = {
        "DependenceEntropy": sums["RunEntropy"],
        "SmallDependenceLowGrayLevelEmphasis": sums["ShortRunLowGrayLevelEmphasis"],
        "DependenceNonUniformity": sums["RunLengthNonUniformity"],
    }
    options = {"distances": distances, "gldm_alpha": alpha, **get_space_options(flat_axis)}
    assert_means(case, "gldm", [expected], **options)


@given(
    textured_cases,
    flat_axes,
    distance_sets,
    st.booleans(),
    st.sampled_from(["pyradiomics", "ibsi"]),
)
@example(make_textured_case(4, (5, 5, 6), 4096, fraction=1), None, (1, 2), False, "pyradiomics")
def test_ngtdm_matches_reference(case, flat_axis, distances, weighted, convention):
    keep_isolated = convention == "pyradiomics" and not weighted
    steps = slow.list_steps(distances, flat_axis)
    with np.errstate(all="ignore"):
        expected = slow.compute_ngtdm_features(get_levels(case), steps, weighted, keep_isolated)
    assume(np.isfinite(list(expected.values())).all())  # Constant regions have their own test.
    options = {"weighted_ngtdm": weighted, "convention": convention, **get_space_options(flat_axis)}
    assert_means(case, "ngtdm", [expected], distances=distances, **options)


def test_mcc_resolves_close_eigenvalues():
    # A row where level 3 stays and 5 and 6 alternate: eigenvalues near both 1 and -1.
    for stays in range(2990, 3010):
        row = np.array(
            [*[1, 2, 2, 1] * 9000, *[3] * stays, *[1, 2] * 3, *[5, 6] * 1500, 1, 4, 2, 7]
        )
        matrix = np.zeros((8, 8))
        np.add.at(matrix, (row[:-1], row[1:]), 1)
        expected = slow.compute_glcm_features((matrix + matrix.T)[1:, 1:])["MCC"]
        actual = extract_case(make_case(row[None, None]), ["glcm_MCC"])["glcm_MCC"]
        assert actual == pytest.approx(expected, rel=1e-8)


def test_voxel_row_matches_hand_calculation():
    # Pairs: 1-1, 1-2, 2-3, 3-3, 3-3. Runs and zones: two 1s, one 2, three 3s.
    expected = {
        "glcm_Contrast": 2 / 5,
        "glcm_MaximumProbability": 2 / 5,
        "glrlm_LongRunEmphasis": (4 + 1 + 9) / 3,
        "glszm_ZonePercentage": 3 / 6,
        "gldm_LargeDependenceEmphasis": (4 + 4 + 1 + 4 + 9 + 4) / 6,
        "ngtdm_Coarseness": 1 / (2 / 6 * 0.5 + 3 / 6 * 0.5),
    }
    assert extract_case(make_case([[[1, 1, 2, 3, 3, 3]]]), list(expected)) == pytest.approx(
        expected
    )


def test_glrlm_includes_direction_with_nonadjacent_voxels():
    # Along x: one voxel, a gap, and a run of two. No other direction meets the region twice.
    case = make_case(np.ones((1, 1, 4)), [[[1, 0, 1, 1]]])
    assert extract_case(case, ["glrlm_LongRunEmphasis"]) == {"glrlm_LongRunEmphasis": 2.5}
    apart = make_case(np.ones((1, 1, 3)), [[[1, 0, 1]]])
    assert extract_case(apart, ["glrlm_RunPercentage"]) == {"glrlm_RunPercentage": 1}


@pytest.mark.parametrize("weighting", [None, "euclidean", "length"])
def test_constant_roi_uses_no_fill_values(weighting):
    names = list_feature_names("firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")
    case = make_case(np.full((3, 4, 5), 0.1))
    values = extract_case(
        case, names, Binning(count=32), weighting=weighting, weighted_ngtdm=bool(weighting)
    )
    assert {name for name, value in values.items() if np.isnan(value)} == {
        *("firstorder_Kurtosis", "firstorder_Skewness"),
        *("glcm_Correlation", "glcm_Imc1", "glcm_Imc2", "glcm_MCC"),
        *("ngtdm_Busyness", "ngtdm_Coarseness", "ngtdm_Contrast", "ngtdm_Strength"),
    }
    assert values["firstorder_Entropy"] == values["firstorder_Variance"] == 0
    assert values["glcm_JointEntropy"] == values["glcm_SumSquares"] == 0


@pytest.mark.parametrize("directions", ["averaged", "merged"])
def test_single_voxel_has_undefined_glcm_and_glrlm(directions):
    values = extract_case(
        make_case([[[5]]]), list_feature_names("glcm", "glrlm"), directions=directions
    )
    assert np.isnan(list(values.values())).all()


def test_fixed_range_sets_level_count():
    # One pair, two levels apart, of ten.
    values = extract_case(
        make_case([[[0.5, 2.5]]]), ["glcm_Idn"], Binning(count=10, low=0, high=10)
    )
    assert values["glcm_Idn"] == pytest.approx(1 / (1 + 2 / 10))
