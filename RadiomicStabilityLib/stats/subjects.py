"""Lesions grouped by subject, and bootstrap samples of the subjects."""

from __future__ import annotations

from functools import lru_cache, partial

import numpy as np

from RadiomicStabilityLib.stats.groups import Labels, LesionGroups

BOOTSTRAP_SAMPLE_COUNT = 1000
_MAX_CACHED_WEIGHTS = 4


class SubjectClusters(LesionGroups):
    """The subject of each lesion. `seed` determines the bootstrap samples."""

    def __init__(self, names: Labels, seed: int = 0) -> None:
        super().__init__(names)
        self._get_weights = lru_cache(_MAX_CACHED_WEIGHTS)(
            partial(draw_bootstrap_weights, seed=seed)
        )

    def sum_by_bootstrap_sample(self, terms: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
        """Sum float[feature, column, lesion] over each sample, giving [feature, column, sample].

        A feature resamples only its subjects in bool[feature or 1, subject] `is_measured`, so
        subjects without values have no effect on the result.
        """
        totals = self.sum_by_group(terms)
        measured_counts = is_measured.sum(axis=1)
        if not is_measured.all():
            order = np.argsort(~is_measured, axis=1, kind="stable")
            totals = np.take_along_axis(totals, order[:, None], axis=2)
        distinct_counts = np.unique(measured_counts)
        if len(distinct_counts) == 1:
            return self._sum_first_subjects(totals, int(distinct_counts[0]))
        sums = np.empty((*totals.shape[:2], BOOTSTRAP_SAMPLE_COUNT))
        for count in distinct_counts:
            rows = measured_counts == count
            sums[rows] = self._sum_first_subjects(totals[rows], int(count))
        return sums

    def _sum_first_subjects(self, totals: np.ndarray, count: int) -> np.ndarray:
        """Return the bootstrap sums of the first `count` subjects along the last axis.

        The terms are rounded (to 12 digits or more) so that every sum is exact. The result is
        then independent of the summation order, which varies with the BLAS thread count.
        """
        feature_count, column_count, _ = totals.shape
        rows = totals[..., :count].reshape(feature_count * column_count, count)
        _, exponent = np.frexp(np.abs(rows).max(axis=1, keepdims=True, initial=0))
        step = np.ldexp(1.0, np.maximum(exponent + count.bit_length() - 53, -1000))
        sums = (np.rint(rows / step) * step) @ self._get_weights(count)
        return sums.reshape(feature_count, column_count, BOOTSTRAP_SAMPLE_COUNT)


def draw_bootstrap_weights(subject_count: int, seed: int) -> np.ndarray:
    """Return float[subject, sample]: the number of times each subject occurs in each sample."""
    shape = (subject_count, BOOTSTRAP_SAMPLE_COUNT)
    indices = np.random.default_rng(seed).integers(max(subject_count, 1), size=shape)
    flat_indices = (indices * BOOTSTRAP_SAMPLE_COUNT + np.arange(BOOTSTRAP_SAMPLE_COUNT)).ravel()
    return np.bincount(flat_indices, minlength=flat_indices.size).reshape(shape).astype(float)
