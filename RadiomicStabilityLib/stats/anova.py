"""Mean squares computed from per-lesion sums, so that resampling subjects is cheap.

With missing values, the two-way ANOVA is Henderson's method III (fitting constants): lesions and
conditions are each adjusted for the other. Sites are fixed effects in which lesions are nested.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from RadiomicStabilityLib.stats.blocks import Block
from RadiomicStabilityLib.stats.sites import Sites

_Aggregate = Callable[[np.ndarray], np.ndarray]


class Sums(NamedTuple):
    """Each lesion's contribution to the ANOVA. Each array is [feature or 1, column, lesion].

    In a two-way ANOVA the marked fields have one column per condition. All others have one column.
    A one-way ANOVA's residuals are the deviations within lesions, so their fields have no column.
    """

    lesion_counts: np.ndarray
    squared_counts: np.ndarray
    counts: np.ndarray  # per condition
    deviations: np.ndarray  # per condition, from the fit of sites and conditions
    residuals: np.ndarray  # per condition, from the fit of lesions and conditions
    squared_deviations: np.ndarray
    squared_residuals: np.ndarray
    squared_within: np.ndarray


class MeanSquares(NamedTuple):
    """The ANOVA table of each sample. Each array is [feature or 1, sample]."""

    n: np.ndarray
    k: np.ndarray  # effective number of measurements per lesion
    between: np.ndarray
    within: np.ndarray
    error: np.ndarray
    df_between: np.ndarray
    df_within: np.ndarray
    df_error: np.ndarray

    @property
    def lesion_variance(self) -> np.ndarray:
        """The variance of the lesions' true values. The estimate can be negative."""
        return (self.between - self.error) / self.k


class _AdditiveFit(NamedTuple):
    """A least-squares fit of conditions and groups (lesions or sites)."""

    residuals: np.ndarray  # [feature, condition, lesion]
    component_count: np.ndarray  # [feature or 1, 1]: sets of conditions linked by shared groups
    condition_trace: np.ndarray  # [feature or 1, 1]: see `_fit_conditions`


class Anova:
    """The one-way or two-way ANOVA of a block, within sites."""

    def __init__(self, block: Block, sites: Sites, *, two_way: bool) -> None:
        self.two_way = two_way
        counts = _sum_conditions(block.present)
        # Centering first preserves precision when the mean is much larger than the SD.
        centered = block.subtract_mean(block.values, axis=(1, 2))
        within = block.subtract_mean(centered, axis=1)
        squared_within = _sum_conditions(within**2)
        deviations = sites.subtract_means(centered, block.present)
        site_sizes = sites.sum_by_group(counts)
        site_count = (site_sizes > 0).sum(axis=2)
        site_trace = (sites.sum_by_group(counts**2) / np.maximum(site_sizes, 1)).sum(axis=2)
        if two_way:
            residuals, self._component_count, _ = _fit_conditions(block, within, None)
            deviations, site_components, condition_trace = _fit_conditions(block, deviations, sites)
            site_df = site_count - site_components
            site_trace += condition_trace - block.present.any(axis=2).sum(axis=1, keepdims=True)
        else:
            site_df = site_count - 1
            site_trace -= (counts**2).sum(axis=2) / np.maximum(counts.sum(axis=2), 1)
        # What the sites remove from the between-lesion degrees of freedom, and from their product
        # with k. Both are 0 with one site.
        self.site_df = np.maximum(site_df, 0)
        self._site_trace = np.where(site_count > 1, site_trace, 0)
        self._lesion_count = np.maximum((counts > 0).sum(axis=2), 1)
        self.sums = Sums(
            lesion_counts=np.minimum(counts, 1),
            squared_counts=counts**2,
            counts=block.present.astype(float) if two_way else counts,
            deviations=deviations if two_way else _sum_conditions(deviations),
            residuals=residuals if two_way else within[:, :0],
            squared_deviations=_sum_conditions(deviations**2),
            squared_residuals=_sum_conditions(residuals**2) if two_way else within[:, :0],
            squared_within=squared_within,
        )
        self.full_sample = self.compute_mean_squares(lambda terms: terms.sum(axis=2, keepdims=True))

    def compute_mean_squares(self, aggregate: _Aggregate, *, stacked: bool = False) -> MeanSquares:
        """Return the ANOVA of the samples that `aggregate` sums the last axis (lesions) into.

        Samples reuse the full sample's site means and, with missing values in a two-way ANOVA, its
        condition effects. In those two cases the result is exact only for the full sample.

        With `stacked`, `aggregate` is called once, on one array with the rows of `lesion_counts`.
        """
        totals = (
            _aggregate_stacked(self.sums, aggregate)
            if stacked
            else Sums(*map(aggregate, self.sums))
        )
        n, value_count = totals.lesion_counts[:, 0], totals.counts.sum(axis=1)
        counts = np.maximum(totals.counts, 1)
        total_ss = totals.squared_deviations[:, 0] - _sum_mean_terms(totals.deviations, counts)
        error_ss = totals.squared_within[:, 0]
        df_error = df_within = value_count - n
        if self.two_way:
            error_ss = totals.squared_residuals[:, 0] - _sum_mean_terms(totals.residuals, counts)
            error_ss = np.maximum(error_ss, 0)
            trace = (totals.counts > 0).sum(axis=1)
            df_between = n - self._component_count
            df_error = df_within - (trace - self._component_count)
        else:
            trace = totals.squared_counts[:, 0] / value_count
            df_between = n - 1
        sample_fraction = n / self._lesion_count
        df_between = df_between - self.site_df * sample_fraction
        k = (value_count - trace - self._site_trace * sample_fraction) / df_between
        within = _divide_by_df(totals.squared_within[:, 0], df_within)
        return MeanSquares(
            n=n,
            k=np.where(df_between > 0, k, value_count / np.maximum(n, 1)),
            between=_divide_by_df(np.maximum(total_ss - error_ss, 0), df_between),
            within=within,
            error=_divide_by_df(error_ss, df_error) if self.two_way else within,
            df_between=df_between,
            df_within=df_within,
            df_error=df_error,
        )


def _aggregate_stacked(sums: Sums, aggregate: _Aggregate) -> Sums:
    row_count, _, lesion_count = sums.lesion_counts.shape
    widths = [len(terms) * terms.shape[1] // max(row_count, 1) for terms in sums]
    columns = [
        terms.reshape(row_count, width, lesion_count)
        for terms, width in zip(sums, widths, strict=True)
    ]
    totals = np.split(aggregate(np.concatenate(columns, axis=1)), np.cumsum(widths)[:-1], axis=1)
    return Sums(
        *(
            total.reshape(*terms.shape[:2], total.shape[2])
            for terms, total in zip(sums, totals, strict=True)
        )
    )


def _sum_mean_terms(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the part of a sum of squares that the columns' means account for."""
    terms = np.square(totals)
    terms /= counts
    return terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1)


def _divide_by_df(sum_of_squares: np.ndarray, df: np.ndarray) -> np.ndarray:
    return sum_of_squares / np.where(df > 0, df, np.nan)


def _sum_conditions(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=1, keepdims=True, dtype=np.float64)


def _fit_conditions(block: Block, deviations: np.ndarray, sites: Sites | None) -> _AdditiveFit:
    """Fit condition effects to `deviations` from site means, or from lesion means if `sites=None`.

    `condition_trace` is tr(Z'PZ), where Z indicates lesions and P projects onto the conditions
    adjusted for the groups. Henderson's method III needs it for k. It is 0 in a complete design.
    """
    effects = block.compute_mean(deviations, axis=2)
    component_count, trace = np.ones((len(block.present), 1)), np.zeros((len(block.present), 1))
    for rows in _group_incomplete_designs(block.present):
        present = block.present[rows[0]].astype(float)
        counts = present if sites is None else sites.sum_by_group(present)
        fractions = counts / np.maximum(counts.sum(axis=0), 1)
        normal_matrix = np.diag(counts.sum(axis=1)) - np.einsum("ig,jg->ij", fractions, counts)
        eigenvalues, eigenvectors = np.linalg.eigh(normal_matrix)
        nonzero = eigenvalues > 1e-12 * counts.sum()
        basis = eigenvectors[:, nonzero]
        inverse = np.einsum("ie,je->ij", basis / eigenvalues[nonzero], basis)
        features = rows if len(block.present) > 1 else slice(None)
        effects[features, :, 0] = np.einsum("ij,fj->fi", inverse, deviations[features].sum(axis=2))
        component_count[rows] = present.any(axis=1).sum() - nonzero.sum()
        if sites is not None:
            adjusted = present - fractions[:, sites.group_indices] * present.sum(axis=0)
            trace[rows] = (inverse * np.einsum("il,jl->ij", adjusted, adjusted)).sum()
    fitted = effects * block.present
    if sites is None:
        fitted = block.subtract_mean(fitted, axis=1)
    else:
        fitted = sites.subtract_means(fitted, block.present)
    return _AdditiveFit(deviations - fitted, component_count, trace)


def _group_incomplete_designs(present: np.ndarray) -> Iterator[list[int]]:
    """Yield the row indices of `present` that share each pattern of missing values.

    Rows in which every measured lesion has every measured condition are omitted.
    """
    crossed = present.any(axis=1, keepdims=True) & present.any(axis=2, keepdims=True)
    rows_by_pattern: dict[bytes, list[int]] = {}
    for row in np.flatnonzero((present != crossed).any(axis=(1, 2))):
        rows_by_pattern.setdefault(present[row].tobytes(), []).append(int(row))
    yield from rows_by_pattern.values()
