"""Statistics of the matrices that count by size and gray level: GLRLM, GLSZM, GLDZM and GLDM.

They come as a flat `table` whose rows have an entry for each level from 0, the `sizes` that the
rows stand for, and `starts`: matrix k is the rows from starts[k] to starts[k + 1].
"""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros, x_log_x
from RadiomicStabilityLib.features.engine.kernels.jit import jit_helper, jit_kernel, uint64
from RadiomicStabilityLib.features.families.sums import SizeMatrixStatistics


@jit_helper
def list_sizes(row_count: int) -> tuple[Array, Array]:
    """Return the `sizes` and `starts` of one matrix whose rows stand for 1 to `row_count`."""
    sizes, starts = np.empty(row_count, np.int64), np.empty(2, np.int64)
    for row in range(row_count):
        sizes[row] = row + 1
    starts[0], starts[1] = 0, row_count
    return sizes, starts


@jit_kernel
def fill_size_matrix_statistics(
    table: Array, sizes: Array, starts: Array, bin_count: int, rows: Array
) -> None:
    """Fill a row of `SizeMatrixStatistics` for each matrix."""
    side = bin_count + 1
    inverses, nonzero_levels = np.empty(side), np.empty(side + 1, np.uint32)
    for level in range(side):
        inverses[level] = 1 / (level * level)
    by_level = allocate_zeros(side, table.dtype)
    for k in range(len(starts) - 1):
        total = log_sum = level_sum = size_sum = size_mean = size_squared_deviations = (
            size_uniformity
        ) = 0.0
        low = high = small = large = small_low = small_high = large_low = large_high = 0.0
        energy = level_energy = size_energy = largest = 0.0
        for row in range(starts[k], starts[k + 1]):
            cell_count = 0
            for level in range(side):
                nonzero_levels[uint64(cell_count)] = level
                cell_count += table[uint64(row * side + level)] != 0
            if cell_count == 0:
                continue
            row_total = row_low = row_high = row_energy = 0.0
            for cell in range(cell_count):
                level = nonzero_levels[cell]
                count = table[uint64(row * side + level)]
                by_level[level] += count
                log_sum += x_log_x(count)
                amount = float(count)
                weighted = amount * level
                row_total += amount
                row_low += amount * inverses[level]
                row_high += weighted * level
                row_energy += amount * amount
                level_sum += weighted
                level_energy += weighted * weighted
            size = largest = float(sizes[row])
            square, deviation = size * size, size - size_mean
            # Welford's update, since zone sizes are too large for a difference of sums.
            size_squared_deviations += (
                row_total * total / (total + row_total) * deviation * deviation
            )
            total += row_total
            size_sum += row_total * size
            size_mean = size_sum / total
            size_uniformity += row_total * row_total
            energy += row_energy
            size_energy += row_energy * square
            low, high = low + row_low, high + row_high
            small, large = small + row_total / square, large + row_total * square
            small_low, small_high = small_low + row_low / square, small_high + row_high / square
            large_low, large_high = large_low + row_low * square, large_high + row_high * square
        level_mean = level_sum / total
        level_squared_deviations = level_uniformity = 0.0
        for level in range(side):
            amount, deviation = float(by_level[level]), level - level_mean
            by_level[level] = 0
            level_squared_deviations += amount * deviation * deviation
            level_uniformity += amount * amount
        statistics = SizeMatrixStatistics(
            levels=float(bin_count),
            largest=largest,
            total=total,
            entropy=(x_log_x(total) - log_sum) / total,
            level_mean=level_mean,
            level_variance=level_squared_deviations / total,
            level_uniformity=level_uniformity / (total * total),
            size_mean=size_mean,
            size_variance=size_squared_deviations / total,
            size_uniformity=size_uniformity / (total * total),
            low=low / total,
            high=high / total,
            small=small / total,
            large=large / total,
            small_low=small_low / total,
            small_high=small_high / total,
            large_low=large_low / total,
            large_high=large_high / total,
            level_energy=level_energy / (total * total),
            size_energy=size_energy / (total * total),
            energy=energy / (total * total),
        )
        for field in range(len(statistics)):
            rows[k, field] = statistics[field]
