"""The confidence interval of the ICC that verdicts are based on.

It is the union of two intervals. A bootstrap over subjects reflects the skewness and clustering in
the sample. An F interval with reduced degrees of freedom allows for the rare large errors that a
sample often does not contain, and that no resampling can therefore reveal.
"""

from __future__ import annotations

import numpy as np
import scipy

from RadiomicStabilityLib.stats.anova import Anova, MeanSquares
from RadiomicStabilityLib.stats.forms import IccForm, compute_f_interval, get_error_variance
from RadiomicStabilityLib.stats.subjects import SubjectClusters

DF_FRACTION = 0.5
"""The fraction of its df that a variance estimate retains at an excess kurtosis of 2."""
SMALL_SAMPLE_SUBJECT_COUNT = 10
"""With fewer subjects, the design effect is not estimated: each subject counts as one lesion."""


def compute_verdict_interval(
    anova: Anova, form: IccForm, confidence: float, subjects: SubjectClusters
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds, each [feature, 1]. They need two or more subjects."""
    squares = anova.full_sample
    is_measured = subjects.sum_by_group(anova.sums.lesion_counts)[:, 0] > 0
    subject_count = is_measured.sum(axis=1, keepdims=True)
    subject_df = np.maximum(subject_count - 1 - anova.site_df, 1)

    design_effect = np.where(
        subject_df + 1 < SMALL_SAMPLE_SUBJECT_COUNT,
        squares.df_between / subject_df,
        _estimate_design_effect(anova, form, subjects),
    )
    df_fraction = DF_FRACTION / np.fmax(design_effect, 1)
    f_low, f_high = compute_f_interval(squares, form, confidence, df_fraction)

    samples = anova.compute_mean_squares(
        lambda terms: subjects.sum_by_bootstrap_sample(terms, is_measured), stacked=True
    )
    tail = (1 - confidence) / 2
    ratio = _compute_variance_ratio(squares, form, squares.k)
    percentiles = _compute_tail_percentiles(_compute_variance_ratio(samples, form, squares.k), tail)
    # Percentile intervals are too narrow by this factor in small samples (Hesterberg 2015).
    expansion = scipy.special.stdtrit(subject_df, tail) / scipy.special.ndtri(tail)
    expansion *= np.sqrt(subject_count / subject_df)
    k = squares.k if form[2] == "1" else 1
    low, high = (1 - k / (ratio * (bound / ratio) ** expansion - 1 + k) for bound in percentiles)
    return np.fmin(low, f_low), np.fmax(high, f_high)


def _estimate_design_effect(anova: Anova, form: IccForm, subjects: SubjectClusters) -> np.ndarray:
    """Return the factor by which clustering in subjects inflates the variance of the log F ratio.

    It is 1 with one lesion per subject, and m if each subject has m identical lesions.
    """
    sums = anova.sums
    squared_residuals = sums.squared_residuals if anova.two_way else sums.squared_within
    between = sums.squared_deviations - squared_residuals
    error = squared_residuals if form[0] == "C" else sums.squared_within
    influence = between / between.sum(axis=2, keepdims=True)
    influence -= error / error.sum(axis=2, keepdims=True)
    return (subjects.sum_by_group(influence) ** 2).sum(axis=2) / (influence**2).sum(axis=2)


def _compute_variance_ratio(squares: MeanSquares, form: IccForm, k: np.ndarray) -> np.ndarray:
    """Return the ICC as an F ratio for `k` conditions, whose sampling error is multiplicative."""
    ratio = squares.lesion_variance
    ratio *= k
    ratio /= get_error_variance(squares, form)
    ratio += 1
    return np.maximum(ratio, 0, out=ratio)


def _compute_tail_percentiles(samples: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the order statistics of each row at `tail` and `1 - tail`, ignoring NaN."""
    ordered = np.sort(samples, axis=1)
    last_index = np.full((len(ordered), 1), ordered.shape[1] - 1)
    if np.isnan(ordered[:, -1]).any():  # NaN is sorted last.
        last_index = np.maximum(last_index - np.isnan(ordered).sum(axis=1, keepdims=True), 0)
    offset = (tail * last_index).astype(int)
    return (
        np.take_along_axis(ordered, offset, axis=1),
        np.take_along_axis(ordered, last_index - offset, axis=1),
    )
