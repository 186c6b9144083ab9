"""Correlations between features, and correlation clusters."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from RadiomicStabilityLib.stats.blocks import is_nonconstant
from RadiomicStabilityLib.stats.ranks import compute_fractional_ranks

CorrelationMethod = Literal["pearson", "spearman"]

DEFAULT_MAX_CORRELATION = 0.5**0.5
"""Above this absolute correlation, one feature explains over half of another's variance."""

_MIN_PAIRS = 3
# Unit vectors rounded to this step have exact dot products, in any BLAS summation order.
_QUANTIZATION_STEP = 2.0**-26
_BLOCK_SIZE = 64  # The number of rows of the correlation matrix that clustering holds in memory.

_Indices = np.ndarray | slice


class Clusters(NamedTuple):
    """Arrays with one entry per feature."""

    cluster: np.ndarray  # 1, 2, ... in order of first appearance
    representative: np.ndarray  # true for one feature of each cluster


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Return each row centered and of unit length, with 0 where missing. A constant row is 0."""
    present = np.isfinite(rows) & is_nonconstant(rows)[:, None]
    filled = np.where(present, rows, 0.0)
    mean = filled.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    centered = (filled - mean) * present
    length = np.hypot.reduce(centered, axis=1, keepdims=True, initial=0.0)
    return centered / np.where(length > 0, length, 1)


class _Correlations:
    """Computes any block of the matrix that `compute_correlation_matrix` describes."""

    def __init__(self, values: ArrayLike, method: CorrelationMethod) -> None:
        rows = np.ascontiguousarray(np.asarray(values, dtype=float).T)
        present = np.isfinite(rows) & is_nonconstant(rows)[:, None]
        vectors = normalize_rows(compute_fractional_ranks(rows) if method == "spearman" else rows)
        self._vectors = np.rint(vectors * present / _QUANTIZATION_STEP) * _QUANTIZATION_STEP
        # Features usually share a few patterns of missing values.
        keys = np.array([row.tobytes() for row in present], dtype=object)
        _, indices, self._pattern_indices = np.unique(keys, return_index=True, return_inverse=True)
        self._patterns = present[indices].astype(float)

    def compute_block(self, rows: _Indices, columns: _Indices) -> np.ndarray:
        """Return the correlations of the features `rows` with the features `columns`."""
        counts, row_sums, row_squares = self._compute_moments(rows, columns)
        _, column_sums, column_squares = self._compute_moments(columns, rows)
        products = self._vectors[rows] @ self._vectors[columns].T
        products -= row_sums * column_sums.T / counts
        return np.clip(products / np.sqrt(row_squares * column_squares.T), -1, 1)

    def _compute_moments(self, features: _Indices, others: _Indices) -> list[np.ndarray]:
        """Return the count, sum and sum of squared deviations of each feature in each pair.

        The arrays are [feature, other], or [feature, 1] if `others` have one pattern.
        """
        pattern_indices, inverse = np.unique(self._pattern_indices[others], return_inverse=True)
        vectors, patterns = self._vectors[features], self._patterns[pattern_indices].T
        counts = (self._patterns @ patterns)[self._pattern_indices[features]]
        counts[counts < _MIN_PAIRS] = np.nan
        sums = vectors @ patterns
        squares = vectors**2 @ patterns - sums**2 / counts
        squares[squares < _QUANTIZATION_STEP**2 * counts] = np.nan
        moments = [counts, sums, squares]
        return moments if len(pattern_indices) == 1 else [array[:, inverse] for array in moments]


def compute_correlation_matrix(
    values: ArrayLike, method: CorrelationMethod = "spearman"
) -> np.ndarray:
    """Return the correlation matrix of the columns of float[lesion, feature], to about 7 digits.

    Each pair uses the lesions that have both features, with ranks taken over the full column.
    An entry is NaN for a constant feature, or with fewer than three such lesions.
    """
    return _Correlations(values, method).compute_block(slice(None), slice(None))


def cluster_by_representative(
    values: ArrayLike, score: ArrayLike, *, max_correlation: float = DEFAULT_MAX_CORRELATION
) -> Clusters:
    """Cluster the columns of float[lesion, feature] around mutually uncorrelated representatives.

    Features are visited by descending `score` (ties in column order, NaN last). A feature joins
    the existing representative with the highest absolute Spearman correlation if that exceeds
    `max_correlation`, and otherwise becomes a representative. No two representatives exceed it.
    """
    scores = np.asarray(score, dtype=float)
    correlations, order = _Correlations(values, "spearman"), np.argsort(-scores, kind="stable")
    labels, highest_similarity = np.arange(len(scores)), np.full(len(scores), max_correlation)
    for start in range(0, len(order), _BLOCK_SIZE):
        # Only the rows of possible representatives are computed, against the unvisited features.
        unvisited = order[start:]
        offsets = np.flatnonzero(labels[unvisited[:_BLOCK_SIZE]] == unvisited[:_BLOCK_SIZE])
        similarities = np.abs(correlations.compute_block(unvisited[offsets], unvisited))
        for offset, similarity in zip(offsets, similarities, strict=True):
            feature, later = unvisited[offset], unvisited[offset + 1 :]
            if labels[feature] == feature:
                later_similarity = similarity[offset + 1 :]
                is_member = later_similarity > highest_similarity[later]
                labels[later[is_member]] = feature
                highest_similarity[later[is_member]] = later_similarity[is_member]
    return Clusters(_renumber_clusters(labels), labels == np.arange(len(scores)))


def cluster_by_average_linkage(
    values: ArrayLike, score: ArrayLike, *, cut: float = 0.5, method: CorrelationMethod = "spearman"
) -> Clusters:
    """Cluster the columns of float[lesion, feature] on 1 - r^2, by average linkage up to `cut`.

    The feature with the highest `score` represents its cluster (ties in column order, NaN last).
    Representatives of different clusters can be correlated beyond `cut`. A feature with undefined
    correlations, such as a constant one, is a singleton cluster.
    """
    from scipy.cluster import hierarchy

    scores = np.asarray(score, dtype=float)
    labels = np.zeros(len(scores), dtype=int)
    if len(scores) > 1:
        distances = _compute_distances(_Correlations(values, method), len(scores))
        tree = hierarchy.linkage(distances, "average")
        labels = hierarchy.fcluster(tree, cut, "distance")
    cluster = _renumber_clusters(labels)
    order = np.lexsort((-scores, cluster))
    representative = np.zeros(len(scores), dtype=bool)
    representative[order] = np.diff(cluster[order], prepend=0) > 0
    return Clusters(cluster, representative)


def _compute_distances(correlations: _Correlations, feature_count: int) -> np.ndarray:
    """Return 1 - r^2 for each pair of features, as SciPy's condensed distance matrix."""
    distances, stop = np.empty(feature_count * (feature_count - 1) // 2), 0
    for start in range(0, feature_count, _BLOCK_SIZE):
        block = correlations.compute_block(slice(start, start + _BLOCK_SIZE), slice(start, None))
        pairs = block[np.tri(*block.shape, dtype=np.uint8) == 0]
        stop += len(pairs)
        distances[stop - len(pairs) : stop] = 1 - np.nan_to_num(pairs) ** 2
    return distances


def _renumber_clusters(labels: np.ndarray) -> np.ndarray:
    """Return `labels` as 1, 2, ... in order of first appearance."""
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse] + 1
