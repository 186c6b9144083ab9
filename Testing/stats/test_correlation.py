import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from RadiomicStabilityLib.stats.correlation import (
    cluster_by_average_linkage,
    cluster_by_representative,
    compute_correlation_matrix,
)
from Testing.stats.synthetic import add_missing_values, make_cohort


@pytest.mark.parametrize(
    ("method", "missing_fraction"), [("pearson", 0), ("pearson", 0.2), ("spearman", 0)]
)
def test_correlations_match_pandas(method, missing_fraction):
    values = add_missing_values(
        make_cohort(40, 6, 1)[:, :, 0].round(), missing_fraction
    ) * 10.0 ** np.arange(-12, 18, 5)
    np.testing.assert_allclose(
        compute_correlation_matrix(values, method), pd.DataFrame(values).corr(method), atol=1e-6
    )


def test_clusters_ignore_sign_and_select_highest_score():
    a, b = make_cohort(60, 2, 2, lesion_sd=10).T
    values = np.column_stack([b[0], a[0], np.ones(60), -a[1], b[1], a[0]])
    actual = cluster_by_average_linkage(values, [np.nan, 0.7, np.nan, 0.9, 0.1, 0.9])
    assert list(actual.cluster) == [1, 2, 3, 2, 1, 2]
    assert list(np.flatnonzero(actual.representative)) == [2, 3, 4]


@pytest.mark.parametrize(("cut", "cluster_count"), [(0.05, 3), (0.45, 2), (0.55, 1)])
def test_clusters_use_average_linkage(cut, cluster_count):
    # The distances are sin^2 of the angles: 0.117, 0.329 and 0.671, so the third joins at 0.5.
    angles = np.radians([0, 20, 55])
    values = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ [np.cos(angles), np.sin(angles)]
    actual = cluster_by_average_linkage(values, np.ones(3), cut=cut, method="pearson")
    assert actual.cluster.max() == cluster_count


@pytest.mark.parametrize("feature_count", [0, 1])
def test_clusters_accept_fewer_than_two_features(feature_count):
    actual = cluster_by_average_linkage(np.ones((5, feature_count)), np.ones(feature_count))
    assert list(actual.cluster) == [1] * feature_count


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("max_correlation", [0.5**0.5, 0.9])
def test_representatives_are_mutually_uncorrelated(seed, max_correlation):
    rng = np.random.default_rng(seed)
    values, score = rng.normal(size=(50, 4)) @ rng.normal(size=(4, 80)), rng.random(80)
    similarity = pd.DataFrame(values).corr("spearman").abs().to_numpy()
    actual = cluster_by_representative(values, score, max_correlation=max_correlation)
    representatives = np.flatnonzero(actual.representative)
    assert np.triu(similarity[np.ix_(representatives, representatives)], 1).max() <= max_correlation
    assigned = representatives[np.argsort(actual.cluster[representatives])][actual.cluster - 1]
    assert (similarity[np.arange(80), assigned] > max_correlation).all()
    assert (score[assigned] >= score).all()


def test_average_linkage_matches_scipy_across_blocks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 200))
    values[rng.random(values.shape) < 0.05] = np.nan
    distances = squareform(1 - pd.DataFrame(values).corr().to_numpy() ** 2, checks=False)
    expected = fcluster(linkage(distances, "average"), 0.5, "distance")
    actual = cluster_by_average_linkage(values, np.ones(200), method="pearson")
    assert list(actual.cluster) == list(pd.factorize(expected)[0] + 1)


def test_cluster_by_representative_allocates_no_square_matrix():
    values = np.random.default_rng(0).normal(size=(20, 3000))
    tracemalloc.start()
    cluster_by_representative(values, values[0])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3000**2 * 8 / 4


def test_cluster_by_representative_orders_nan_scores_last_and_isolates_constants():
    first, second = make_cohort(60, 2, 2, lesion_sd=10).T
    values = np.column_stack([second[0], first[0], np.ones(60), -first[1], second[1], first[0]])
    actual = cluster_by_representative(values, [np.nan, 0.7, np.nan, 0.9, 0.1, 0.9])
    assert list(actual.cluster) == [1, 2, 3, 2, 1, 2]
    assert list(np.flatnonzero(actual.representative)) == [2, 3, 4]
    assert cluster_by_representative(values[:, :0], []).cluster.size == 0
