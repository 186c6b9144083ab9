"""Statistics of the GLCMs that `glcm_matrix` builds, computed for all lanes together."""

from typing import NamedTuple

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import (
    Array,
    allocate_zeros,
    load_x_log_x,
    x_log_x_lanes,
)
from RadiomicStabilityLib.features.engine.kernels.glcm_matrix import Cells
from RadiomicStabilityLib.features.engine.kernels.glcm_mcc import compute_maximal_correlations
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, jit_kernel, uint64
from RadiomicStabilityLib.features.families.sums import GlcmStatistics
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    FloatLanes,
    add_lanes,
    broadcast_float,
    compute_maximum,
    find_nonzero_lanes,
    load_floats,
    store_floats,
)


class _Distribution(NamedTuple):
    total: FloatLanes
    mean: FloatLanes
    variance: FloatLanes
    third: FloatLanes
    fourth: FloatLanes
    entropy: FloatLanes


@jit_helper
def _sum_inverse_differences(differences: Array, bin_count: int) -> tuple[FloatLanes, ...]:
    """Return the five sums weighted by an inverse function of k = |i - j|."""
    a = b = c = d = e = broadcast_float(0.0)
    first, stop = _find_nonzero_range(differences)
    for k in range(first, stop):
        count = load_floats(differences, k * FLOAT_LANES)
        a += count * (1 / (1 + k))
        b += count * (bin_count / (bin_count + k))
        c += count * (1 / (1 + k * k))
        d += count * (bin_count * bin_count / (bin_count * bin_count + k * k))
        e += count * (1 / (k * k) if k else 0.0)
    return a, b, c, d, e


@jit_helper
def _accumulate_marginals(
    cells: Cells, symmetric: bool, totals: tuple[Array, ...]
) -> tuple[FloatLanes, FloatLanes, FloatLanes]:
    """Add `cells` to the totals by i, j, i + j and |i - j|.

    Return the largest count, the sum of the squared counts, and the sum of their `x_log_x`.
    """
    rows, columns, counts = cells
    xs, ys, sums, differences = totals
    largest = squares = log_sum = broadcast_float(0.0)
    for cell in range(len(rows)):
        i, j, start = int64(rows[cell]), int64(columns[cell]), cell * FLOAT_LANES
        add_lanes(xs, i * FLOAT_LANES, counts, start)
        add_lanes(ys, j * FLOAT_LANES, counts, start)
        add_lanes(sums, (i + j) * FLOAT_LANES, counts, start)
        add_lanes(differences, abs(i - j) * FLOAT_LANES, counts, start)
        count = load_floats(counts, start)
        # A symmetric matrix has half of an off-diagonal count on each side.
        entry = count * (0.5 if symmetric & (i != j) else 1.0)
        largest = compute_maximum(largest, entry)
        squares += count * entry
        log_sum += load_x_log_x(counts, start)
    return largest, squares, log_sum


@jit_helper
def _find_nonzero_range(counts: Array) -> tuple[int, int]:
    """Return the range of k outside which all lanes of `counts` are 0."""
    first, stop = int64(0), len(counts) // FLOAT_LANES
    while not find_nonzero_lanes(load_floats(counts, first * FLOAT_LANES)):
        first += 1
    while not find_nonzero_lanes(load_floats(counts, (stop - 1) * FLOAT_LANES)):
        stop -= 1
    return first, stop


@jit_helper
def _summarize_distribution(counts: Array) -> _Distribution:
    """Return the moments and entropy of k, whose lanes of `counts` say how often it occurs."""
    first, stop = _find_nonzero_range(counts)
    total = weighted = second = third = fourth = log_sum = broadcast_float(0.0)
    for k in range(first, stop):
        count = load_floats(counts, k * FLOAT_LANES)
        total += count
        weighted += count * (k - first)
    # Relative to `first`, the mean of a merged matrix's single value is exact whatever its weight.
    mean = first + weighted / total
    for k in range(first, stop):
        count, deviation = load_floats(counts, k * FLOAT_LANES), k - mean
        log_sum += load_x_log_x(counts, k * FLOAT_LANES)
        term = count * deviation * deviation
        second += term
        third += term * deviation
        fourth += term * deviation * deviation
    entropy = (x_log_x_lanes(total) - log_sum) / total
    return _Distribution(total, mean, second / total, third / total, fourth / total, entropy)


@jit_kernel
def fill_glcm_statistics(
    cells: Cells, symmetric: bool, bin_count: int, with_mcc: bool, rows: Array
) -> None:
    """Fill a row of `GlcmStatistics` for each lane whose matrix is not empty."""
    if len(cells.rows) == 0:
        return
    size, dtype = (bin_count + 1) * FLOAT_LANES, cells.counts.dtype
    xs, differences = allocate_zeros(size, dtype), allocate_zeros(size, dtype)
    ys, sums = xs if symmetric else allocate_zeros(size, dtype), allocate_zeros(2 * size, dtype)
    largest, squares, log_sum = _accumulate_marginals(cells, symmetric, (xs, ys, sums, differences))
    x, by_sum = _summarize_distribution(xs), _summarize_distribution(sums)
    y = x if symmetric else _summarize_distribution(ys)
    by_difference = _summarize_distribution(differences)
    pair_count, inverse_sums = by_difference.total, _sum_inverse_differences(differences, bin_count)
    entropy = (x_log_x_lanes(pair_count) - log_sum) / pair_count
    if symmetric:
        entropy += (pair_count - load_floats(differences, 0)) / pair_count
    maximal_correlation = broadcast_float(np.nan)
    if with_mcc:
        maximal_correlation = compute_maximal_correlations(cells, symmetric, xs, ys)
    statistics = GlcmStatistics(
        levels=broadcast_float(bin_count),
        maximum=largest / pair_count,
        energy=squares / (pair_count * pair_count),
        entropy=entropy,
        mean_x=x.mean,
        variance_x=x.variance,
        entropy_x=x.entropy,
        mean_y=y.mean,
        variance_y=y.variance,
        entropy_y=y.entropy,
        sum_variance=by_sum.variance,
        sum_moment3=by_sum.third,
        sum_moment4=by_sum.fourth,
        sum_entropy=by_sum.entropy,
        difference_mean=by_difference.mean,
        difference_variance=by_difference.variance,
        difference_entropy=by_difference.entropy,
        inverse_difference=inverse_sums[0] / pair_count,
        inverse_difference_normalized=inverse_sums[1] / pair_count,
        inverse_moment=inverse_sums[2] / pair_count,
        inverse_moment_normalized=inverse_sums[3] / pair_count,
        inverse_variance=inverse_sums[4] / pair_count,
        maximal_correlation=maximal_correlation,
    )
    values, used_lanes = np.empty(FLOAT_LANES), find_nonzero_lanes(pair_count)
    for field in range(len(statistics)):
        store_floats(values, 0, statistics[field])
        for lane in range(FLOAT_LANES):
            if used_lanes >> lane & 1:
                rows[uint64(lane), field] = values[lane]
