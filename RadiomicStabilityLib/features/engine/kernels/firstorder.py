"""First-order statistics."""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array
from RadiomicStabilityLib.features.engine.kernels.jit import (
    int64,
    jit_helper,
    jit_inline,
    jit_kernel,
    uint64,
)
from RadiomicStabilityLib.features.families.sums import IntensityStatistics
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    broadcast_float,
    compute_maximum,
    load_floats,
    sum_lanes,
)


@jit_helper
def _compute_quantile(sorted_values: Array, quantile: float) -> float:
    """Return the quantile with NumPy's rounding, which decides if a tie lies within P10 to P90."""
    index = (len(sorted_values) - 1) * quantile
    below = int(index)
    low, high = sorted_values[below], sorted_values[min(below + 1, len(sorted_values) - 1)]
    fraction = index - below
    return low + (high - low) * fraction if fraction < 0.5 else high - (high - low) * (1 - fraction)


@jit_inline
def _sum_deviations(values: Array, first: int, stop: int, center: float) -> tuple[float, ...]:
    """Return the sums of d, |d|, d², d³ and d⁴, for d = values[first:stop] - center.

    Once this is inlined, the sums that are not used are not computed.
    """
    totals = absolutes = seconds = thirds = fourths = broadcast_float(0.0)
    while first + FLOAT_LANES <= stop:
        deviations = load_floats(values, first) - center
        squares = deviations * deviations
        totals, absolutes = (
            totals + deviations,
            absolutes + compute_maximum(deviations, 0 - deviations),
        )
        seconds, thirds = seconds + squares, thirds + squares * deviations
        fourths += squares * squares
        first += FLOAT_LANES
    total, absolute, second = sum_lanes(totals), sum_lanes(absolutes), sum_lanes(seconds)
    third, fourth = sum_lanes(thirds), sum_lanes(fourths)
    for index in range(first, stop):
        deviation = values[uint64(index)] - center
        square = deviation * deviation
        total, absolute, second = total + deviation, absolute + abs(deviation), second + square
        third, fourth = third + square * deviation, fourth + square * square
    return total, absolute, second, third, fourth


@jit_kernel
def compute_intensity_statistics(
    sorted_values: Array, shift: float, voxel_volume: float, kurtosis_origin: float
) -> Array:
    """Return one row of `IntensityStatistics`."""
    voxel_count = float(len(sorted_values))
    p10, p90 = _compute_quantile(sorted_values, 0.1), _compute_quantile(sorted_values, 0.9)
    median = _compute_quantile(sorted_values, 0.5)
    first, stop = int64(0), len(sorted_values)
    robust_first, robust_stop = first, stop
    while robust_first < stop and sorted_values[uint64(robust_first)] < p10:
        robust_first += 1
    while robust_stop > first and sorted_values[uint64(robust_stop - 1)] > p90:
        robust_stop -= 1
    # Summing around a middle value keeps the mean of a flat region exact.
    middle, robust_count = sorted_values[stop // 2], robust_stop - robust_first
    mean = middle + _sum_deviations(sorted_values, first, stop, middle)[0] / voxel_count
    robust_total = _sum_deviations(sorted_values, robust_first, robust_stop, middle)[0]
    robust_mean = middle + robust_total / robust_count
    _, deviation, second, third, fourth = _sum_deviations(sorted_values, first, stop, mean)
    robust_deviation = _sum_deviations(sorted_values, robust_first, robust_stop, robust_mean)[1]
    from_median = _sum_deviations(sorted_values, first, stop, median)[1]
    energy = _sum_deviations(sorted_values, first, stop, -shift)[2]
    statistics = IntensityStatistics(
        voxels=voxel_count,
        voxel_volume=voxel_volume,
        minimum=sorted_values[0],
        p10=p10,
        p25=_compute_quantile(sorted_values, 0.25),
        median=median,
        p75=_compute_quantile(sorted_values, 0.75),
        p90=p90,
        maximum=sorted_values[-1],
        mean=mean,
        variance=second / voxel_count,
        moment3=third / voxel_count,
        moment4=fourth / voxel_count,
        absolute_deviation=deviation / voxel_count,
        robust_deviation=robust_deviation / robust_count,
        energy=energy,
        kurtosis_origin=kurtosis_origin,
        deviation_from_median=from_median / voxel_count,
    )
    row = np.empty(len(statistics))
    for k in range(len(statistics)):
        row[k] = statistics[k]
    return row
