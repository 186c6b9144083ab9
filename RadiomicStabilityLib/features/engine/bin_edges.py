"""Bin edges. A bin includes its lower edge; out-of-range values fall in the first or last bin."""

import math
from bisect import bisect_right
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.discretization import (
    check_level_count,
    count_gray_levels,
    get_first_edge,
)
from RadiomicStabilityLib.features.options import Binning, Convention

Edges = NDArray[np.float64]


def compute_bin_edges(
    sorted_values: NDArray[Any], binning: Binning, convention: Convention
) -> Edges:
    """Return the bin edges for an ROI's sorted intensities (float32 only if the image is).

    The array may be shared, and must not be modified.
    """
    low, high = sorted_values[0], sorted_values[-1]
    check_level_count(low, high, binning, convention)
    if binning.quantizer != "uniform":
        return _compute_adaptive_edges(sorted_values.astype(np.float64, copy=False), binning)
    if convention == "pyradiomics" and binning.low is None and binning.high is None:
        edges = _compute_pyradiomics_edges(low, high, binning)
    else:
        edges = _compute_exact_edges(float(low), float(high), binning, convention)
    if binning.high is not None:
        return edges
    # The last bin is the highest occupied one, which pyradiomics takes as the number of levels.
    return edges[: bisect_right(edges.data, float(high), 1, len(edges) - 1) + 1]


def _compute_pyradiomics_edges(low: Any, high: Any, binning: Binning) -> Edges:
    """Return edges with pyradiomics' rounding, which decides the bin of a voxel on an edge."""
    if binning.count:
        if low == high:
            low, high = low - 0.5, high + 0.5
        steps = np.arange(binning.count + 1, dtype=low.dtype)
        return np.asarray(steps * ((high - low) / binning.count) + low, np.float64)
    assert binning.width
    width = float(binning.width)
    start = low - low % width
    # In float32 the second edge is rounded, and the step with it. Far from zero it can vanish.
    step = float(start + width) - float(start) or width
    bin_count = math.floor((float(high) - float(start)) / step) + 2
    return _get_equidistant_edges(float(start), step, max(bin_count, 1))


@lru_cache(maxsize=256)
def _get_equidistant_edges(start: float, step: float, bin_count: int) -> Edges:
    return np.arange(bin_count + 1) * step + start


def _compute_exact_edges(
    low: float, high: float, binning: Binning, convention: Convention
) -> Edges:
    if binning.count:
        low = low if binning.low is None else binning.low
        high = high if binning.high is None else binning.high
        span = high - low if high > low else 1.0
        return np.arange(binning.count + 1) * span / binning.count + low
    assert binning.width
    bin_count = count_gray_levels(low, high, binning, convention) + (binning.high is None)
    return np.arange(bin_count + 1.0) * binning.width + get_first_edge(low, binning, convention)


def _compute_adaptive_edges(sorted_values: Edges, binning: Binning) -> Edges:
    if not binning.count:
        raise InputError(f"The {binning.quantizer} quantizer needs a bin count, not a bin width.")
    if binning.low is not None or binning.high is not None:
        sorted_values = np.clip(sorted_values, binning.low, binning.high)
    if sorted_values[0] == sorted_values[-1]:
        return np.array([sorted_values[0], sorted_values[0] + 1])
    compute_inner_edges = (
        _compute_equal_frequency_edges if binning.quantizer == "equal" else _compute_lloyd_edges
    )
    return np.concatenate(
        [sorted_values[:1], compute_inner_edges(sorted_values, binning.count), sorted_values[-1:]]
    )


def _compute_equal_frequency_edges(sorted_values: Edges, count: int) -> Edges:
    """Return inner edges that make the bins as equally populated as tied values allow."""
    return sorted_values[np.arange(1, count) * len(sorted_values) // count]


def _compute_lloyd_edges(sorted_values: Edges, count: int) -> Edges:
    """Return Lloyd-Max inner edges: each lies halfway between the means of its two bins."""
    from RadiomicStabilityLib.features.engine.kernels.discretization import fill_lloyd_edges

    edges = np.empty(count - 1)
    fill_lloyd_edges(sorted_values, edges)
    return edges
