import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.discretization import count_gray_levels
from RadiomicStabilityLib.features.engine.bin_edges import compute_bin_edges
from RadiomicStabilityLib.features.engine.gray_levels import RoiHistograms, discretize_roi
from RadiomicStabilityLib.features.engine.layout import RoiLayout
from RadiomicStabilityLib.features.engine.neighborhood import build_neighborhood
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.step_settings import EngineOptions


def discretize(values, binning, convention="pyradiomics", dtype=np.float64):
    values = np.array(values, dtype)
    edges = compute_bin_edges(np.sort(values), binning, convention)
    histograms = RoiHistograms(np.sort(values).astype(np.float64), [edges])
    ((counts, _),) = histograms.pairs
    layout = RoiLayout(
        np.ones((1, 1, len(values)), bool), build_neighborhood(EngineOptions(), (1, 1, 1))
    )
    actual = next(discretize_roi(layout, values, histograms)).levels[0, layout.positions]
    assert np.bincount(actual, minlength=len(edges))[1:].tolist() == counts.tolist()
    return actual.tolist()


@pytest.mark.parametrize(
    ("values", "binning", "convention", "expected"),
    [
        ([0, 24, 25, 99, 100], Binning(count=4), "pyradiomics", [1, 1, 2, 4, 4]),
        ([-30, -25, 0, 24, 25], Binning(width=25), "pyradiomics", [1, 2, 3, 3, 4]),
        ([-30, -25, -5, 19, 20], Binning(width=25), "ibsi", [1, 1, 2, 2, 3]),
        ([-30, -25, 0], Binning(width=25, low=-100), "ibsi", [3, 4, 5]),
        ([-200, -100, 0], Binning(width=25, low=-100), "pyradiomics", [1, 1, 5]),
        ([-5, 0, 19, 20, 40, 99], Binning(count=4, low=0, high=40), "ibsi", [1, 1, 2, 3, 4, 4]),
        ([-5, 10, 30, 99], Binning(width=10, low=0, high=30), "pyradiomics", [1, 2, 3, 3]),
        ([7, 7], Binning(count=32), "pyradiomics", [17, 17]),
        ([7, 7], Binning(count=32), "ibsi", [1, 1]),
        ([7, 7], Binning(count=4, quantizer="lloyd"), "pyradiomics", [1, 1]),
        ([1, 2, 3, 50, 60, 900], Binning(count=3, quantizer="equal"), "ibsi", [1, 1, 2, 2, 3, 3]),
        ([1, 1, 1, 1, 2, 3], Binning(count=3, quantizer="equal"), "ibsi", [2, 2, 2, 2, 3, 3]),
        # The edge starts at 5, and ends at 3.5, halfway between the means 0 and 7.
        (
            [0, 0, 0, 0, 4.5, 6, 7.5, 10],
            Binning(count=2, quantizer="lloyd"),
            "ibsi",
            [1] * 4 + [2] * 4,
        ),
    ],
)
def test_levels_match_hand_calculation(values, binning, convention, expected):
    assert discretize(values, binning, convention) == expected


@given(st.integers(0, 99), st.sampled_from([np.float32, np.float64]), st.sampled_from([7, 32, 50]))
def test_edge_values_match_numpy(seed, dtype, count):
    low = dtype(np.random.default_rng(seed).normal(0, 30))
    edges = np.histogram_bin_edges(np.array([low, low + 17.3], dtype), count)
    values = np.concatenate([edges, np.nextafter(edges[1:], -np.inf, dtype=dtype)])
    assert (
        discretize(values, Binning(count=count), dtype=dtype)
        == (np.digitize(values, edges[:-1])).tolist()
    )
    values = (np.arange(200) / 10 + round(float(low), 1)).astype(dtype)
    edges = np.arange(values[0] - values[0] % 0.1, values[-1] + 0.2, 0.1)
    assert (
        discretize(values, Binning(width=0.1), dtype=dtype) == np.digitize(values, edges).tolist()
    )


def test_maximum_is_in_last_bin_with_large_offset():
    assert discretize([4e7, 8e7], Binning(count=8), dtype=np.float32) == [1, 8]


def test_lloyd_max_matches_published_normal_edges():
    # Max (1960), table I, four levels.
    values = np.sort(np.random.default_rng(0).normal(size=200_000))
    edges = compute_bin_edges(values, Binning(count=4, quantizer="lloyd"), "ibsi")
    assert edges[1:-1] == pytest.approx([-0.9816, 0, 0.9816], abs=0.02)


@given(
    st.integers(-999, 999),
    st.integers(0, 999),
    st.sampled_from([None, -1000]),
    st.sampled_from(["pyradiomics", "ibsi"]),
)
def test_count_gray_levels_equals_highest_level(low, span, origin, convention):
    binning = Binning(width=25, low=origin)
    highest = discretize([low, low + span], binning, convention)[1]
    assert count_gray_levels(low, low + span, binning, convention) == highest


@pytest.mark.parametrize("high", [2e5, 3e9, 1e38])
def test_level_count_error_suggests_valid_width(high):
    with pytest.raises(InputError, match="gray levels") as error_info:
        discretize([0, high], Binning(width=25))
    width = float(re.search(r"width near (\S+)\.$", error_info.value.cause)[1])
    assert 32 <= discretize([0, high], Binning(width=width))[1] <= 128


def test_adaptive_quantizer_requires_bin_count():
    with pytest.raises(InputError, match="needs a bin count"):
        discretize([0, 1], Binning(width=1, quantizer="equal"))


@pytest.mark.parametrize("decimals", [0, 6])
def test_refinement_gives_the_levels_of_each_binning(decimals):
    values = np.random.default_rng(0).gamma(2, 3, 5000).round(decimals)
    binnings = [
        *(Binning(count=n, quantizer=name) for n in (1, 4, 16) for name in ("equal", "lloyd")),
        Binning(count=7, low=2, high=9),
        Binning(width=2.5),
    ]
    edges = [compute_bin_edges(np.sort(values), binning, "ibsi") for binning in binnings]
    histograms = RoiHistograms(np.sort(values), edges)
    layout = RoiLayout(np.ones((1, 50, 100), bool), build_neighborhood(EngineOptions(), (1, 1, 1)))
    (roi,) = discretize_roi(layout, values, histograms)
    assert roi.refinement[0].any()
    for index, binning_edges in zip(histograms.indices, edges, strict=True):
        expected = np.digitize(values, binning_edges[1:-1]) + 1
        assert roi.levels[index, layout.positions].tolist() == expected.tolist()
