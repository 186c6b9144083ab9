import numpy as np
import pytest

from RadiomicStabilityLib.stats.anova import Anova
from RadiomicStabilityLib.stats.blocks import Block
from RadiomicStabilityLib.stats.forms import compute_icc_from_mean_squares
from RadiomicStabilityLib.stats.icc import compute_icc
from RadiomicStabilityLib.stats.sites import Sites
from RadiomicStabilityLib.stats.subjects import SubjectClusters, draw_bootstrap_weights
from Testing.stats.synthetic import make_cohort, make_subject_names


@pytest.mark.parametrize("form", ["1,1", "A,1", "C,1"])
def test_bootstrap_sums_match_analysis_of_resampled_rows(form):
    values, subjects = (
        make_cohort(24) + np.arange(3)[:, None],
        SubjectClusters(make_subject_names(24, 2)),
    )
    anova = Anova(Block.from_array(values.T), Sites(None, 24), two_way=form != "1,1")
    squares = anova.compute_mean_squares(
        lambda terms: subjects.sum_by_bootstrap_sample(terms, np.ones((1, 12), dtype=bool))
    )
    actual = compute_icc_from_mean_squares(squares, form)
    for sample in range(5):
        weights = draw_bootstrap_weights(12, 0)[subjects.group_indices, sample].astype(int)
        expected = compute_icc(values.repeat(weights, axis=0), form).icc
        np.testing.assert_allclose(actual[:, sample], expected, rtol=1e-10)


def test_bootstrap_sums_are_independent_of_summation_order(monkeypatch):
    terms = np.exp(5 * np.random.default_rng(0).normal(size=(3, 1, 300)))
    subjects, is_measured = SubjectClusters(make_subject_names(300)), np.ones((1, 300), dtype=bool)
    expected = subjects.sum_by_bootstrap_sample(terms, is_measured)
    reversed_weights = draw_bootstrap_weights(300, 0)[::-1].copy()
    monkeypatch.setattr(
        "RadiomicStabilityLib.stats.subjects.draw_bootstrap_weights",
        lambda *_, **__: reversed_weights,
    )
    actual = SubjectClusters(subjects.names).sum_by_bootstrap_sample(terms[..., ::-1], is_measured)
    np.testing.assert_array_equal(actual, expected)
