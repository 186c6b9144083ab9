"""Compiled ridge logistic fits of a base model plus each candidate feature, per bootstrap sample.

Each fit starts at the base model's optimum, with its inverse Hessian extended by the candidate.
The first step is therefore a Newton step; later steps apply BFGS updates by the two-loop recursion
(Nocedal 1980), so all candidates share one matrix. FLOAT_LANES candidates are fitted together, one
in each lane of a SIMD vector. A lane's result does not depend on the other lanes.
"""

from functools import partial
from pathlib import Path

import numpy as np

from RadiomicStabilityLib.utils import float_simd, jit, simd
from RadiomicStabilityLib.utils.float_simd import (
    FLOAT_LANES,
    FloatLanes,
    allocate_lanes,
    broadcast_float,
    find_nonzero_lanes,
    load_floats,
    select_if_less,
    store_floats,
)
from RadiomicStabilityLib.utils.jit import (
    compute_checksum,
    jit_cached,
    jit_helper,
    jit_inline,
    uint64,
)

# A fit ends after the first step whose predicted gain in log-likelihood is below this.
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 100

# The vectors of a fit's state. After them come the step and gradient change of each iteration.
_BETA, _GRADIENT, _NEW_GRADIENT, _BORDER, _HISTORY = range(5)

_CHECKSUM = compute_checksum(Path(str(module.__file__)) for module in (float_simd, jit, simd))


@partial(jit_cached, checksum=_CHECKSUM)
def evaluate_candidates(
    design: np.ndarray,
    candidates: np.ndarray,
    outcome: np.ndarray,
    samples: np.ndarray,
    base_coefficients: np.ndarray,
    base_probabilities: np.ndarray,
    base_inverses: np.ndarray,
    penalty: np.ndarray,
    coefficients: np.ndarray,
    aucs: np.ndarray,
) -> None:
    """Fill coefficients[sample, term, candidate] and aucs[sample, candidate].

    `design` is [row, term], with zeros for the last term, which is candidates[row, candidate]. The
    number of candidates is a multiple of FLOAT_LANES. Rows with `outcome` 0 come first. `samples`
    has each sample's row weights; the AUC is that of its out-of-bag rows, or of all rows for the
    first sample. The `base_` arrays describe each sample's optimum without a candidate;
    `base_inverses` are the inverse Hessians.
    """
    term_count, candidate_count = coefficients.shape[1:]
    vectors = _allocate_vectors(_HISTORY + 2 * _MAX_ITERATIONS, term_count)
    scalars, row_vectors = _allocate_vectors(2, _MAX_ITERATIONS), _allocate_vectors(2, len(design))
    values, scratch, beta = row_vectors[0], row_vectors[1], vectors[_BETA]
    for sample in range(len(samples)):
        rows = np.flatnonzero(samples[sample] > 0)
        test_rows = np.flatnonzero(samples[sample] == 0) if sample else rows
        bag_design, test_design = design[rows], design[test_rows]
        bag = (
            bag_design,
            bag_design.T.copy(),
            outcome[rows],
            samples[sample][rows],
            base_probabilities[sample][rows],
        )
        negative_count = len(test_rows) - int(outcome[test_rows].sum())
        for first in range(0, candidate_count, FLOAT_LANES):
            for j in range(term_count):
                _store(beta, j, broadcast_float(base_coefficients[sample, j]))
            _gather_rows(candidates, rows, first, values)
            _fit_candidates(*bag, values, base_inverses[sample], penalty, vectors, scalars, scratch)
            for j in range(term_count):
                start = (sample * term_count + j) * candidate_count + first
                store_floats(coefficients, start, _load(beta, j))
            _gather_rows(candidates, test_rows, first, values)
            _fill_logits(test_design, values, beta, scratch)
            auc = _compute_auc(scratch, negative_count, len(test_rows))
            store_floats(aucs, sample * candidate_count + first, auc)


@jit_inline
def _fit_candidates(
    design: np.ndarray,
    columns: np.ndarray,
    outcome: np.ndarray,
    weights: np.ndarray,
    base_probabilities: np.ndarray,
    candidates: np.ndarray,
    base_inverse: np.ndarray,
    penalty: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Move vectors[_BETA] from the base model's optimum to the candidates', for one sample."""
    beta, gradient, new_gradient = vectors[_BETA], vectors[_GRADIENT], vectors[_NEW_GRADIENT]
    row_count, term_count, border = len(design), len(penalty), vectors[_BORDER]
    zeros, ones = broadcast_float(0.0), broadcast_float(1.0)

    # The Schur complement: the inverse Hessian is base_inverse + scale * outer(border, border).
    for i in range(row_count):
        variance = weights[i] * base_probabilities[i] * (1 - base_probabilities[i])
        _store(residuals, i, variance * _load(candidates, i))
    _multiply_columns(columns, candidates, residuals, new_gradient)
    _multiply_matrices(base_inverse, new_gradient, border)
    _store(border, term_count - 1, broadcast_float(-1.0))
    border_scale = 1 / (penalty[-1] - _compute_dot_product(new_gradient, border, term_count))
    for i in range(row_count):
        _store(residuals, i, broadcast_float(weights[i] * (outcome[i] - base_probabilities[i])))
    _fill_gradients(columns, candidates, residuals, penalty, beta, gradient)

    step_length = ones  # It is 0 in the lanes whose fit has ended.
    for iteration in range(_MAX_ITERATIONS):
        step_index = _HISTORY + 2 * iteration
        step, gradient_change = vectors[step_index], vectors[step_index + 1]
        _fill_steps(base_inverse, border_scale, vectors, scalars, iteration)
        for j in range(term_count):
            _store(step, j, _load(step, j) * step_length)
        _add_scaled(step, ones, beta, term_count)
        slope = _compute_dot_product(gradient, step, term_count)
        is_active = select_if_less(slope, broadcast_float(2 * _TOLERANCE), zeros, ones)
        if not find_nonzero_lanes(is_active) or iteration == _MAX_ITERATIONS - 1:
            return
        _fill_logits(design, candidates, beta, residuals)
        for i in range(row_count):
            _store(residuals, i, weights[i] * (outcome[i] - _compute_expit(_load(residuals, i))))
        _fill_gradients(columns, candidates, residuals, penalty, beta, new_gradient)
        new_slope = _compute_dot_product(new_gradient, step, term_count)
        # A step that overshot is undone and halved. Along any other, the ridge penalty makes the
        # curvature positive.
        is_undone = select_if_less(new_slope, slope * -0.5, is_active, zeros)
        is_accepted = is_active - is_undone
        step_length = is_accepted + is_undone * step_length * 0.5
        curvature = select_if_less(zeros, is_accepted, 1 / (slope - new_slope), zeros)
        _store(scalars[0], iteration, curvature)
        _add_scaled(step, zeros - is_undone, beta, term_count)
        for j in range(term_count):
            previous = _load(gradient, j)
            _store(gradient, j, select_if_less(zeros, is_undone, previous, _load(new_gradient, j)))
            _store(gradient_change, j, previous - _load(gradient, j))


@jit_inline
def _fill_steps(
    base_inverse: np.ndarray,
    border_scale: FloatLanes,
    vectors: np.ndarray,
    scalars: np.ndarray,
    iteration: int,
) -> None:
    """Set the step of `iteration` to the inverse Hessian times the gradient.

    scalars[0] has the reciprocal curvature of each earlier iteration; scalars[1] is scratch memory.
    """
    step, direction = vectors[_HISTORY + 2 * iteration], vectors[_HISTORY + 2 * iteration + 1]
    term_count, curvatures, projections = len(step), scalars[0], scalars[1]
    gradient, border = vectors[_GRADIENT], vectors[_BORDER]
    for j in range(term_count):
        _store(direction, j, _load(gradient, j))
    for k in range(iteration - 1, -1, -1):
        product = _compute_dot_product(vectors[_HISTORY + 2 * k], direction, term_count)
        _store(projections, k, product * _load(curvatures, k))
        _add_scaled(vectors[_HISTORY + 2 * k + 1], 0 - _load(projections, k), direction, term_count)
    _multiply_matrices(base_inverse, direction, step)
    factor = _compute_dot_product(border, direction, term_count) * border_scale
    _add_scaled(border, factor, step, term_count)
    for k in range(iteration):
        product = _compute_dot_product(vectors[_HISTORY + 2 * k + 1], step, term_count)
        factor = _load(projections, k) - product * _load(curvatures, k)
        _add_scaled(vectors[_HISTORY + 2 * k], factor, step, term_count)


@jit_inline
def _compute_auc(logits: np.ndarray, negative_count: int, row_count: int) -> FloatLanes:
    zeros, ones = broadcast_float(0.0), broadcast_float(1.0)
    total = zeros
    for i in range(negative_count, row_count):
        for j in range(negative_count):
            positive, negative = _load(logits, i), _load(logits, j)
            is_greater = select_if_less(negative, positive, ones, zeros)
            total += select_if_less(positive, negative, zeros, is_greater + 1)
    return total / (2 * negative_count * (row_count - negative_count))


@jit_inline
def _fill_logits(
    design: np.ndarray, candidates: np.ndarray, beta: np.ndarray, out: np.ndarray
) -> None:
    _multiply_matrices(design, beta, out)
    _add_scaled(candidates, _load(beta, len(beta) - 1), out, len(design))


@jit_inline
def _fill_gradients(
    columns: np.ndarray,
    candidates: np.ndarray,
    residuals: np.ndarray,
    penalty: np.ndarray,
    beta: np.ndarray,
    out: np.ndarray,
) -> None:
    _multiply_columns(columns, candidates, residuals, out)
    for j in range(len(penalty)):
        _store(out, j, _load(out, j) - penalty[j] * _load(beta, j))


@jit_inline
def _multiply_columns(
    columns: np.ndarray, candidates: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Set out[term] to the dot product of each term with values[row]."""
    _multiply_matrices(columns[:-1], values, out)
    _store(out, len(columns) - 1, _compute_dot_product(candidates, values, columns.shape[1]))


@jit_inline
def _multiply_matrices(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `left @ right`, without BLAS, whose rounding depends on its thread count."""
    row_count, inner_count = left.shape
    for i in range(row_count):
        total = broadcast_float(0.0)
        for group in range(inner_count >> 2):
            j = 4 * group
            total += (_scale(left, i, j, right) + _scale(left, i, j + 1, right)) + (
                _scale(left, i, j + 2, right) + _scale(left, i, j + 3, right)
            )
        for j in range(inner_count & ~3, inner_count):
            total += _scale(left, i, j, right)
        _store(out, i, total)


@jit_inline
def _scale(factors: np.ndarray, i: int, j: int, vectors: np.ndarray) -> FloatLanes:
    return factors[uint64(i), uint64(j)] * _load(vectors, j)


@jit_inline
def _compute_dot_product(left: np.ndarray, right: np.ndarray, count: int) -> FloatLanes:
    total = broadcast_float(0.0)
    for j in range(count):
        total += _load(left, j) * _load(right, j)
    return total


@jit_inline
def _add_scaled(values: np.ndarray, factor: FloatLanes, out: np.ndarray, count: int) -> None:
    for j in range(count):
        _store(out, j, _load(out, j) + factor * _load(values, j))


@jit_inline
def _compute_expit(logit: FloatLanes) -> FloatLanes:
    """Return 1 / (1 + exp(-logit)) to within 1e-13. There is no vector form of `exp`."""
    low, high = broadcast_float(-40.0), broadcast_float(40.0)
    x = select_if_less(logit, low, low, select_if_less(high, logit, high, logit)) / -256
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(8):
        power = power * power
    return 1 / (1 + power)


@jit_inline
def _gather_rows(candidates: np.ndarray, rows: np.ndarray, first: int, out: np.ndarray) -> None:
    for i in range(len(rows)):
        _store(out, i, load_floats(candidates, rows[i] * candidates.shape[1] + first))


@jit_helper
def _allocate_vectors(list_count: int, length: int) -> np.ndarray:
    shape = list_count, length, FLOAT_LANES
    return allocate_lanes(list_count * length, np.float64).reshape(shape)


@jit_inline
def _load(vectors: np.ndarray, index: int) -> FloatLanes:
    return load_floats(vectors, index * FLOAT_LANES)


@jit_inline
def _store(vectors: np.ndarray, index: int, values: FloatLanes) -> None:
    store_floats(vectors, index * FLOAT_LANES, values)
