"""The sample size required to decide an indeterminate verdict."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from RadiomicStabilityLib.stats.anova import MeanSquares
from RadiomicStabilityLib.stats.forms import IccForm, compute_f_bound
from RadiomicStabilityLib.stats.intervals import DF_FRACTION
from RadiomicStabilityLib.stats.verdicts import INDETERMINATE, classify_interval

MAX_SUBJECTS = 100_000
_BISECTION_STEPS = 36


def compute_required_sample_size(
    icc: ArrayLike,
    ci_low: ArrayLike,
    ci_high: ArrayLike,
    *,
    subjects: ArrayLike,
    k: ArrayLike,
    shift_share: ArrayLike = 0.0,
    form: IccForm = "1,1",
    confidence: float = 0.95,
    threshold: float = 0.9,
) -> np.ndarray:
    """Return the total number of subjects at which the same ICC would get a decided verdict.

    The arguments are columns of `reliability`. The result is NaN unless the interval contains
    `threshold` and there are several subjects. It is infinite above `MAX_SUBJECTS`: the ICC is too
    close to `threshold` or, in the A forms, a shift between few conditions (`shift_share`) keeps
    the interval wide at any number of subjects.
    """
    verdict = classify_interval(ci_low, ci_high, threshold)
    is_indeterminate = (verdict == INDETERMINATE) & (np.asarray(subjects) > 1)
    estimate, low, high, subject_count, condition_count, shift_fraction = (
        np.broadcast_to(np.asarray(column, dtype=float), verdict.shape)[is_indeterminate]
        for column in (icc, ci_low, ci_high, subjects, k, shift_share)
    )
    is_lower = estimate >= threshold
    with np.errstate(divide="ignore", invalid="ignore"):
        # Skewness and clustering make the effective sample size smaller than the actual one.
        # Their ratio is assumed to stay the same as the cohort grows.
        effective_size, required_size = (
            _solve_lesion_count(
                bound, is_lower, estimate, condition_count, shift_fraction, form, confidence
            )
            for bound in (np.where(is_lower, low, high), np.full_like(low, threshold))
        )
        total = np.ceil(subject_count * required_size / effective_size)
    total = np.maximum(total, subject_count + 1)
    result = np.full(verdict.shape, np.nan)
    result[is_indeterminate] = np.where(total <= MAX_SUBJECTS, total, np.inf)
    return result


def _solve_lesion_count(
    bound: np.ndarray,
    is_lower: np.ndarray,
    icc: np.ndarray,
    k: np.ndarray,
    shift_share: np.ndarray,
    form: IccForm,
    confidence: float,
) -> np.ndarray:
    """Return the lesion count at which the F interval at `DF_FRACTION` ends at `bound`."""
    within = np.ones_like(icc)
    error = within - shift_share if form[0] == "A" else within
    between = error + (1 / (1 - icc) - 1) * (k if form[2] == "1" else 1)
    lower_count, upper_count = 1.1 * within, 1e3 * MAX_SUBJECTS * within
    for _ in range(_BISECTION_STEPS):
        n = np.sqrt(lower_count * upper_count)
        df_error = (n if form[0] == "1" else n - 1) * (k - 1)
        squares = MeanSquares(n, k, between, within, error, n - 1, n * (k - 1), df_error)
        actual_bound = compute_f_bound(squares, form, confidence, DF_FRACTION, is_lower=is_lower)
        is_sufficient = np.where(is_lower, actual_bound >= bound, actual_bound < bound)
        lower_count = np.where(is_sufficient, lower_count, n)
        upper_count = np.where(is_sufficient, n, upper_count)
    return np.where(upper_count < 1e2 * MAX_SUBJECTS, upper_count, np.inf)
