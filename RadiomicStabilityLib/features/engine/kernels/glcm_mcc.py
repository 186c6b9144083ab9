"""The maximal correlation coefficient: the second singular value of S = p / sqrt(px py).

The first is 1, with a known vector. So the second is the root of the largest eigenvalue of S²
once that vector is projected out, which a few Lanczos steps on the list of cells find. A matrix
that is not symmetric is taken as the symmetric one [[0, S], [S', 0]].
"""

import math

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros, merge_sets
from RadiomicStabilityLib.features.engine.kernels.glcm_matrix import Cells
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, uint64
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    FloatLanes,
    broadcast_float,
    load_floats,
    replace_lane,
    store_floats,
    sum_lanes,
)

# pyradiomics adds this to px py, which moves its value by up to 1e-4 in a large region.
_EPSILON = 2.0**-52
# Stopping when the estimate no longer moves would miss the larger of two close eigenvalues, so the
# residual must fall below this.
_RESIDUAL_TOLERANCE = 1e-8
_EIGENVALUE_UPPER_BOUND = 1 + 1e-9
# One listed cell takes as long to multiply as this many entries of a full matrix.
_ENTRIES_PER_CELL = 10

Entries = tuple[Array, Array, Array]  # The rows, columns and values of S, without mirror images.


@jit_helper
def _count_components(
    rows: Array, columns: Array, cell_count: int, node_count: int, parents: Array
) -> int:
    """Return the number of components, where two levels that share a neighbor are connected."""
    for node in range(2 * node_count):
        parents[node] = node
    component_count = 2 * node_count
    for edge in range(2 * cell_count):
        cell, flip = edge >> 1, edge & 1
        a, b = 2 * rows[cell] + flip, 2 * columns[cell] + 1 - flip
        component_count -= merge_sets(parents, a, b)
        if component_count == 1:
            break
    return component_count


@jit_helper
def _compute_laguerre_step(diagonal: Array, squares: Array, size: int, bound: float) -> float:
    """Return the Laguerre step from `bound` down to a tridiagonal matrix's largest eigenvalue.

    NaN if `bound` is below it. The pivots' logarithmic derivatives add up to those of the
    characteristic polynomial.
    """
    inverse = slope = curvature = first = second = 0.0
    for k in range(size):
        ratio = squares[k] * inverse
        pivot = bound - diagonal[k] - ratio
        if pivot <= 0:
            return np.nan
        inverse = 1 / pivot
        curvature = ratio * (curvature - 2 * slope * slope) * inverse
        slope = (1 + ratio * slope) * inverse
        first += slope
        second += slope * slope - curvature
    return size / (first + math.sqrt(max((size - 1) * (size * second - first * first), 0.0)))


@jit_helper
def _find_largest_eigenvalue(diagonal: Array, squares: Array, size: int, guess: float) -> float:
    """Return a tridiagonal matrix's largest eigenvalue (at most 1), searching down from `guess`."""
    bound, step = guess, _compute_laguerre_step(diagonal, squares, size, guess)
    if np.isnan(step):
        bound, step = (
            _EIGENVALUE_UPPER_BOUND,
            _compute_laguerre_step(diagonal, squares, size, _EIGENVALUE_UPPER_BOUND),
        )
    while step > 1e-9 * bound + 1e-30:
        bound -= step
        step = _compute_laguerre_step(diagonal, squares, size, bound)
    return bound if np.isnan(step) else bound - step


@jit_helper
def _compute_last_component(diagonal: Array, squares: Array, size: int, eigenvalue: float) -> float:
    """Return the last component of a tridiagonal matrix's unit eigenvector, by backward
    recurrence.
    """
    below, component, norm = 0.0, 1.0, 1.0
    for k in range(size - 1, 0, -1):
        link = math.sqrt(squares[k])
        above = ((eigenvalue - diagonal[k]) * component - below) * (1 / link)
        below, component, norm = link * component, above, norm + above * above
    return 1 / math.sqrt(norm)


@jit_helper
def _multiply_cells(entries: Entries, count: int, x: Array, output: Array) -> None:
    rows, columns, values = entries
    for cell in range(count):
        i, j, value = rows[cell], columns[cell], values[cell]
        output[i] += value * x[j]
        output[j] += value * x[i]


@jit_helper
def _multiply_dense(matrix: Array, x: Array, output: Array) -> None:
    """Add `matrix @ x` to `output`, four rows at a time, which vectorizes for a
    symmetric matrix.
    """
    size = len(x)
    for i in range(0, size, 4):
        a, b, c, d = x[uint64(i)], x[uint64(i + 1)], x[uint64(i + 2)], x[uint64(i + 3)]
        for j in range(size):
            first = a * matrix[uint64(i * size + j)] + b * matrix[uint64((i + 1) * size + j)]
            output[j] += first + (
                c * matrix[uint64((i + 2) * size + j)] + d * matrix[uint64((i + 3) * size + j)]
            )


@jit_helper
def _build_dense_matrix(entries: Entries, count: int, size: int) -> Array:
    rows, columns, values = entries
    matrix = allocate_zeros(size * size, np.float64)
    for cell in range(count):
        matrix[uint64(rows[cell] * size + columns[cell])] += values[cell]
        matrix[uint64(columns[cell] * size + rows[cell])] += values[cell]
    return matrix


@jit_helper
def _orthogonalize(vector: Array, current: Array, leading_vector: Array) -> tuple[float, float]:
    """Project out two orthonormal vectors.

    Return the `current` coefficient and the squared norm.
    """
    projections = leading_projections = overlaps = squares = broadcast_float(0.0)
    for start in range(0, len(vector), FLOAT_LANES):
        values, currents = load_floats(vector, start), load_floats(current, start)
        leading = load_floats(leading_vector, start)
        projections += currents * values
        leading_projections += leading * values
        overlaps += leading * currents
    projection = sum_lanes(projections)
    # Rounding leaves a component of `leading_vector` in `current`, which would grow.
    leading_projection = sum_lanes(leading_projections - projection * overlaps)
    for start in range(0, len(vector), FLOAT_LANES):
        values = load_floats(vector, start) - (
            projection * load_floats(current, start)
            + leading_projection * load_floats(leading_vector, start)
        )
        store_floats(vector, start, values)
        squares += values * values
    return projection, sum_lanes(squares)


@jit_helper
def _find_second_eigenvalue(
    entries: Entries, count: int, leading_vector: Array, node_count: int
) -> float:
    """Return the largest eigenvalue of S² on the subspace orthogonal to `leading_vector`."""
    size, max_steps = -(-node_count // FLOAT_LANES) * FLOAT_LANES, 4 * node_count + 20
    for node in range(node_count, size):
        leading_vector[node] = 0
    is_dense = size * size < _ENTRIES_PER_CELL * count
    matrix = _build_dense_matrix(entries, count if is_dense else 0, size if is_dense else 0)
    diagonal, squares, half = np.empty(max_steps), np.empty(max_steps), np.empty(size)
    previous, current, next_vector = (
        np.empty(size),
        allocate_zeros(size, np.float64),
        allocate_zeros(size, np.float64),
    )
    for node in range(node_count):
        # A deterministic start vector with a component along every eigenvector.
        pseudorandom = (node + 1) * (node + 7) * 0.6180339887498949
        next_vector[node] = (pseudorandom - math.floor(pseudorandom) - 0.5) * (
            leading_vector[node] > 0
        )
    square = _orthogonalize(next_vector, current, leading_vector)[1]
    largest, gain = 0.0, _EIGENVALUE_UPPER_BOUND
    for step in range(max_steps):
        length = math.sqrt(square)
        previous, current, next_vector = current, next_vector, previous
        for node in range(size):
            current[node] *= 1 / length
            next_vector[node] = -length * previous[node]
            half[node] = 0
        if is_dense:
            _multiply_dense(matrix, current, half)
            _multiply_dense(matrix, half, next_vector)
        else:
            _multiply_cells(entries, count, current, half)
            _multiply_cells(entries, count, half, next_vector)
        squares[step] = square if step else 0.0
        diagonal[step], square = _orthogonalize(next_vector, current, leading_vector)
        is_exhausted = square < 1e-22
        if is_exhausted or (step >= 5 and step & 1):
            previous_estimate, guess = largest, min(largest + gain, _EIGENVALUE_UPPER_BOUND)
            largest = _find_largest_eigenvalue(diagonal, squares, step + 1, guess)
            gain = abs(largest - previous_estimate) + 1e-13 * largest
            residual = math.sqrt(square) * _compute_last_component(
                diagonal, squares, step + 1, largest
            )
            if is_exhausted or residual <= _RESIDUAL_TOLERANCE * largest:
                break
    return largest


@jit_helper
def _number_nodes(
    marginals: Array, lane: int, first_node: int, node_by_level: Array, probabilities: Array
) -> tuple[int, float]:
    """Give each level that occurs in `lane` the next node. Return the next node and the total."""
    node, total = first_node, 0.0
    for level in range(len(node_by_level)):
        count = marginals[uint64(level * FLOAT_LANES + lane)]
        node_by_level[level], probabilities[uint64(node)] = node, count
        node += count > 0
        total += count
    for index in range(first_node, node):
        probabilities[uint64(index)] /= total
    return node, total


@jit_helper
def compute_maximal_correlations(cells: Cells, symmetric: bool, xs: Array, ys: Array) -> FloatLanes:
    """Return each lane's coefficient, or NaN if it has under two levels.

    `xs` and `ys` are the lanes' totals by row and by column, which are one array if `symmetric`.
    """
    side, capacity = len(xs) // FLOAT_LANES, len(cells.rows)
    rows, columns = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    values, products, listed = np.empty(capacity), np.empty(capacity), np.empty(capacity, np.uint32)
    node_by_row, parents = np.empty(side, np.uint32), np.empty(4 * side, np.int64)
    node_by_column = node_by_row if symmetric else np.empty(side, np.uint32)
    probabilities, leading_vector = np.empty(2 * side), np.empty(2 * side + FLOAT_LANES)
    results = broadcast_float(np.nan)
    for lane in range(FLOAT_LANES):
        row_node_count, total = _number_nodes(xs, lane, int64(0), node_by_row, probabilities)
        if row_node_count < 2:
            continue
        node_count, min_probability = row_node_count, 1.0
        if not symmetric:
            node_count = _number_nodes(ys, lane, node_count, node_by_column, probabilities)[0]
        for node in range(node_count):
            leading_vector[node] = math.sqrt(probabilities[node]) * (node < row_node_count)
            min_probability = min(min_probability, probabilities[node])
        count = int64(0)
        for cell in range(capacity):
            listed[uint64(count)] = cell
            count += cells.counts[uint64(cell * FLOAT_LANES + lane)] != 0
        for entry in range(count):
            index = listed[entry]
            i, j = node_by_row[cells.rows[index]], node_by_column[cells.columns[index]]
            rows[entry], columns[entry] = i, j
            values[entry] = cells.counts[uint64(index * FLOAT_LANES + lane)]
            products[entry] = probabilities[i] * probabilities[j]
        for entry in range(count):  # A loop of its own is vectorized.
            values[entry] /= total * math.sqrt(products[entry] + _EPSILON)
        # Disconnected levels give exactly 1, unless the epsilon is large enough to matter.
        # That is common only in a sparse matrix, where it is also quick to find out.
        is_disconnected = (
            count < 4 * node_count
            and 1e-7 * min_probability * min_probability > _EPSILON
            and _count_components(rows, columns, count, node_count, parents) > (2 - symmetric)
        )
        square = 1.0
        if not is_disconnected:
            entries = rows, columns, values
            square = _find_second_eigenvalue(entries, count, leading_vector, node_count)
        results = replace_lane(results, lane, math.sqrt(max(square, 0.0)))
    return results
