"""The six ICC forms and their F intervals (McGraw and Wong 1996)."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
import scipy

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.stats.anova import MeanSquares

IccForm = Literal["1,1", "A,1", "C,1", "1,k", "A,k", "C,k"]
ICC_FORMS: tuple[IccForm, ...] = get_args(IccForm)


def is_two_way(form: IccForm) -> bool:
    """Return whether each condition is the same rater or operation for every lesion."""
    if form not in ICC_FORMS:
        raise InputError(f"there is no ICC form {form!r}; use one of {', '.join(ICC_FORMS)}")
    return form[0] != "1"


def get_error_variance(squares: MeanSquares, form: IccForm) -> np.ndarray:
    """Return the error variance, which includes shifts between conditions except in the C forms."""
    return squares.error if form[0] == "C" else squares.within


def compute_icc_from_mean_squares(
    squares: MeanSquares, form: IccForm, f_quantile: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return the ICC, or its confidence bound at `f_quantile` of the F distribution."""
    signal = squares.between / f_quantile - squares.error
    total = signal + get_error_variance(squares, form) * (squares.k if form[2] == "1" else 1)
    # Beyond its pole, the formula would map the worst agreement to a value above 1.
    return np.where(total < 0, -np.inf, signal / total)


def compute_f_interval(
    squares: MeanSquares, form: IccForm, confidence: float, df_fraction: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds for normal, independent lesions, with `df_fraction` of their df.

    `df_fraction` applies to the lesion and error mean squares, not to that of the conditions.
    """
    return (
        compute_f_bound(squares, form, confidence, df_fraction, is_lower=True),
        compute_f_bound(squares, form, confidence, df_fraction, is_lower=False),
    )


def compute_f_bound(
    squares: MeanSquares,
    form: IccForm,
    confidence: float,
    df_fraction: np.ndarray | float,
    *,
    is_lower: np.ndarray | bool,
) -> np.ndarray:
    """Return the lower bound of `compute_f_interval` where `is_lower`, and else the upper bound."""
    df_error = squares.df_error * df_fraction
    if form[0] == "A":
        df_error = _compute_agreement_df(squares, df_error)
    tail = (1 - confidence) / 2
    probability = np.where(is_lower, 1 - tail, tail)
    arguments = (squares.df_between * df_fraction, df_error, probability)
    quantile = scipy.special.fdtri(*map(_collapse_equal_values, arguments))
    quantile = np.where(is_lower, np.fmax(quantile, 1), np.fmin(quantile, 1))
    return compute_icc_from_mean_squares(squares, form, quantile)


def _collapse_equal_values(array: np.ndarray) -> np.ndarray:
    """Return one value if all are equal, so that a slow function of them is evaluated once."""
    values = np.ravel(array)
    return values[0] if values.size and (values == values[0]).all() else array


def _compute_agreement_df(squares: MeanSquares, df_error: np.ndarray) -> np.ndarray:
    """Return Satterthwaite's df for the combination of condition and error mean squares."""
    df_condition = squares.df_within - squares.df_error
    within_ss = squares.within * squares.df_within
    condition_ss = within_ss - squares.error * squares.df_error
    condition_term = (squares.between - squares.error) * condition_ss / within_ss
    error_term = squares.between - condition_term
    return squares.between**2 / (condition_term**2 / df_condition + error_term**2 / df_error)
