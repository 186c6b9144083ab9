"""Vallières' features against their definitions, and binnings that have a scale."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from scipy import stats
from scipy.spatial import ConvexHull

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.features import extraction
from RadiomicStabilityLib.features.families.vallieres import PAPER_FEATURES
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.preprocessing import resampling
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.imaging.itk import to_itk
from Testing.features import reference_texture as slow
from Testing.features.engine_cases import (
    extract_case,
    make_case,
    make_textured_case,
    textured_cases,
)

TEXTURES = [name for name in PAPER_FEATURES if not name.startswith("shape")]
STEPS = slow.list_steps([1])
PAPER = ExtractionSettings(features=PAPER_FEATURES)


def compute_reference_glcm(levels):
    matrix = sum(np.linalg.norm(step) * slow.build_glcm(levels, step, True) for step in STEPS)
    p, count = matrix / matrix.sum(), len(matrix)
    i, j = np.indices(p.shape) + 1
    mean = (p * i).sum()
    return {
        "Energy": (p**2).sum(),
        "Contrast": (p * (i - j) ** 2).sum(),
        "Entropy": slow.compute_entropy(p),
        "Homogeneity": (p / (1 + abs(i - j))).sum(),
        "Correlation": (p * (i - mean) * (j - mean)).sum() / (p * (i - mean) ** 2).sum(),
        "SumAverage": (p * (i + j)).sum() / 2 / count**2,
        "Variance": (p * ((i - mean) ** 2 + (j - mean) ** 2)).sum() / 2 / count**2,
        "Dissimilarity": (p * abs(i - j)).sum(),
        "AutoCorrelation": (p * i * j).sum(),
    }


def compute_reference_size_features(counts, level_count, names):
    p = np.zeros((level_count, max(size for _, size in counts)))
    for (level, size), count in counts.items():
        p[level - 1, size - 1] = count / sum(counts.values())
    i, j = np.indices(p.shape) + 1.0
    powers = [(0, -2), (0, 2), (-2, 0), (2, 0), (-2, -2), (2, -2), (-2, 2), (2, 2)]
    values = [(p * i**a * j**b).sum() for a, b in powers]
    values += [(p.sum(axis=1) ** 2).sum(), (p.sum(axis=0) ** 2).sum(), 1 / (p * j).sum()]
    return dict(zip(names.split(), [*values, np.var(p * i), np.var(p * j)], strict=True))


def compute_reference_textures(levels, intensities):
    runs = Counter()
    for step in STEPS:
        runs.update({k: n * np.linalg.norm(step) for k, n in slow.count_runs(levels, step).items()})
    bins = np.minimum((intensities - intensities.min()) * 100 // np.ptp(intensities), 99)
    families = {
        "globalV": {
            "Variance": bins.var(),
            "Skewness": stats.skew(bins),
            "Kurtosis": stats.kurtosis(bins),
        },
        "glcmV": compute_reference_glcm(levels),
        "glrlmV": compute_reference_size_features(
            runs, levels.max(), "SRE LRE LGRE HGRE SRLGE SRHGE LRLGE LRHGE GLN RLN RP GLV RLV"
        ),
        "glszmV": compute_reference_size_features(
            slow.count_zones(levels, STEPS),
            levels.max(),
            "SZE LZE LGZE HGZE SZLGE SZHGE LZLGE LZHGE GLN ZSN ZP GLV ZSV",
        ),
        "ngtdmV": slow.compute_ngtdm_features(levels, STEPS, weighted=True, keep_isolated=False),
    }
    return {f"{family}_{k}": v for family, actual in families.items() for k, v in actual.items()}


def quantize_lloyd(values, count):
    centers = values.min() + (np.arange(count) + 0.5) * np.ptp(values) / count
    for _ in range(500):
        nearest = abs(values[:, None] - centers).argmin(axis=1)
        for level in set(nearest):
            centers[level] = values[nearest == level].mean()
    return nearest + 1


def quantize_equal_frequency(values, count):
    return np.ceil(stats.rankdata(values) * count / len(values)).astype(int)


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 12, 9), (2, 2, 30)])
@pytest.mark.parametrize(
    ("quantizer", "slow_levels"), [("equal", quantize_equal_frequency), ("lloyd", quantize_lloyd)]
)
def test_textures_match_definitions(shape, quantizer, slow_levels):
    image, mask = make_textured_case(1, shape, 30_000, fraction=0.7)
    voxels = image.voxels + np.random.default_rng(0).random(shape)
    levels = np.zeros(shape, int)
    levels[mask.voxels] = slow_levels(voxels[mask.voxels], 8)
    expected = compute_reference_textures(levels, voxels[mask.voxels])
    assert len(expected) == 43
    case, binning = make_case(voxels, mask.voxels), Binning(count=8, quantizer=quantizer)
    assert extract_case(case, TEXTURES, binning) == pytest.approx(expected, rel=1e-9)
    others = {"space": "slices_averaged", "distances": (2,), "symmetrical_glcm": False}
    assert extract_case(case, TEXTURES, binning, **others) == pytest.approx(expected, rel=1e-9)


@given(textured_cases)
def test_geometric_features_match_definitions(case):
    points, spacing = np.argwhere(case[1].voxels), case[1].grid.spacing
    corners = np.concatenate([points + corner for corner in product((0, 1), repeat=3)])
    least, minor, major = np.linalg.svd((points - points.mean(axis=0)) * spacing)[1][::-1]
    expected = {
        "shape_VoxelVolume": len(points) * np.prod(spacing),
        "shape_Solidity": len(points) / ConvexHull(corners).volume,
        "shape_Eccentricity": np.sqrt(1 - least * minor / major**2),
    }
    assert extract_case(case, list(expected)) == pytest.approx(expected, rel=1e-6)


def test_geometric_features_match_known_solids():
    names = ["shape_Solidity", "shape_Eccentricity"]
    cube = extract_case(make_case(np.ones((4, 4, 4)), spacing=(1, 1, 1)), names)
    assert list(cube.values()) == pytest.approx([1, 0], abs=1e-7)
    corner = make_case(np.ones((1, 2, 2)), [[[1, 1], [1, 0]]])
    assert extract_case(corner, names)["shape_Solidity"] == pytest.approx(3 / 3.5)
    z, y, x = np.mgrid[-20:21, -20:21, -20:21]
    egg = make_case(z, (z / 20) ** 2 + (y / 15) ** 2 + (x / 10) ** 2 <= 1, (1, 1, 1))
    assert extract_case(egg, names)["shape_Eccentricity"] == pytest.approx(
        (1 - 150 / 400) ** 0.5, 0.01
    )


def test_chunked_binnings_give_same_values(monkeypatch):
    image, mask = make_textured_case(0, (5, 6, 7), 200)
    binnings = [Binning(count=count, quantizer="equal") for count in (8, 32, 4, 16, 2)]
    together = extraction.extract_features(image, [mask], binnings, PAPER).values
    monkeypatch.setattr(
        "RadiomicStabilityLib.features.engine.gray_levels._MAX_LEVEL_ARRAY_SIZE", 2 * 5 * 6 * 7
    )
    np.testing.assert_array_equal(
        extraction.extract_features(image, [mask], binnings, PAPER).values, together
    )


def make_lesion(radius):
    voxels = np.random.default_rng(3).normal(size=(20, 120, 120))
    z, y, x = np.mgrid[-10:10, -60:60, -60:60]
    return make_case(
        voxels, (2 * z) ** 2 + (0.8 * y) ** 2 + (0.8 * x) ** 2 <= radius**2, (2, 0.8, 0.8)
    )


@pytest.mark.parametrize(("scale", "size"), [("pixel", 0.8), (3, 3.0)])
def test_scale_matches_itk_resampling(scale, size):
    image, mask = make_lesion(9)
    input_images = (
        to_itk(image),
        to_itk(replace(mask, voxels=mask.get_array(image.box), start=(0, 0, 0))),
    )
    old = np.array(image.grid.spacing[::-1])
    target_grid = {
        "size": np.ceil(old * input_images[0].GetSize() / size).astype(int).tolist(),
        "outputOrigin": ((size - old) / 2).tolist(),
        "outputSpacing": [size] * 3,
    }
    kernels = sitk.sitkBSpline, sitk.sitkNearestNeighbor
    resampled = [
        sitk.Resample(itk_image, interpolator=kernel, **target_grid)
        for itk_image, kernel in zip(input_images, kernels, strict=True)
    ]
    binnings = [{"count": 8, "quantizer": "equal", "scale": scale}, {"count": 8}]
    actual = rs.extract(*input_images, binnings=binnings, features=PAPER_FEATURES)
    scaled = rs.extract(
        *resampled, binnings=[{"count": 8, "quantizer": "equal"}], features=TEXTURES
    )
    plain = rs.extract(*input_images, bin_counts=[8], features=PAPER_FEATURES)
    assert list(actual["binning"]) == [f"count=8 quantizer=equal scale={scale}", "count=8"]
    np.testing.assert_allclose(actual.iloc[0, 6:].to_numpy(float), list(scaled.iloc[0, 2:]), 1e-9)
    assert list(actual.iloc[0, 2:6]) == list(plain.iloc[0, 2:6])
    assert list(actual.iloc[1, 2:]) == list(plain.iloc[0, 2:])


def test_coarse_scale_fails_only_its_values(monkeypatch):
    calls, resample = [], resampling.resample_rois
    monkeypatch.setattr(resampling, "resample_rois", lambda *a: calls.append(a) or resample(*a))
    (image, small), (_, large) = make_lesion(2.5), make_lesion(12)
    binnings = [Binning(count=count, scale=scale) for count in (8, 16) for scale in (1, 5)]
    actual = extraction.extract_features(image, [small, large], binnings, PAPER)
    assert len(calls) == 2
    assert actual.failures == (None, None)
    missing = np.zeros(actual.values.shape, bool)
    missing[0, 1::2, 4:] = True
    np.testing.assert_array_equal(np.isnan(actual.values), missing)
    assert "scale of 5 mm" in actual.notes[0][0]


@pytest.mark.parametrize("scale", [0, -1, "voxel", float("nan")])
def test_invalid_scale_is_rejected(scale):
    with pytest.raises(rs.InputError, match="scale"):
        rs.extract("image", "mask", binnings=[{"count": 8, "scale": scale}])
