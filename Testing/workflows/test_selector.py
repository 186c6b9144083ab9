"""Verdicts from some of the subjects: `analyze(subjects=...)` and `StabilitySelector`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline

import RadiomicStabilityLib as rs
from Testing.helpers.cohorts import ignore_progress, read_rows, run_test_study

SUBJECTS = [f"{number:03}" for number in range(1, 41)]
FEATURES = [f"feature{number}" for number in range(30)]
OPTIONS = {"progress": ignore_progress, "workers": 1}


def build_table():
    """Return two synthetic raters' values, with ICCs from 0.8 to 1 around the threshold."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(40, 1, 30)) + rng.normal(size=(40, 1, 1))
    values = truth + rng.normal(size=(40, 2, 30)) * np.linspace(0.05, 0.7, 30)
    index = pd.MultiIndex.from_product([SUBJECTS, ["A", "B"]], names=["subject", "rater"])
    return pd.DataFrame(values.reshape(80, 30), index, FEATURES).reset_index()


def analyze_table(table, **options):
    return rs.analyze(table, "subject", "rater", **OPTIONS, **options)


def list_selected(result, matrix, **parameters):
    return list(rs.StabilitySelector(result, **parameters).fit(matrix).get_feature_names_out())


@pytest.fixture(scope="module")
def result():
    return analyze_table(build_table())


@pytest.fixture(scope="module")
def matrix(result):
    return result.get_matrix(selected_only=False)


def test_subset_equals_study_of_those_subjects(small_cohort, tmp_path):
    manifest = pd.DataFrame(read_rows(small_cohort))
    subjects = list(manifest["subject"].unique()[1:7])
    options = {"workers": 1, "threshold": 0.3}
    full = run_test_study(manifest, tmp_path / "full", **options)
    expected = run_test_study(manifest[manifest["subject"].isin(subjects)], **options)
    actual = rs.analyze(full, out=tmp_path / "subset", subjects=subjects, **OPTIONS)
    for name in expected.table_names:
        pd.testing.assert_frame_equal(actual.table(name), expected.table(name), obj=name)
    assert "for 6 of the 8 subjects" in (actual.folder / "methods.md").read_text(encoding="utf-8")
    selected = list_selected(full, full.get_matrix(selected_only=False).loc[subjects])
    assert selected == list(expected.selected["feature"]) != list(full.selected["feature"])
    with pytest.raises(rs.InputError, match="holds all subjects"):
        rs.analyze(full, out=full.folder, subjects=subjects)


def test_fitted_range_is_reported_as_shared(small_cohort):
    study = run_test_study(small_cohort, bin_range="cohort", features=["glcm_Contrast"], workers=1)
    with pytest.warns(rs.InputWarning, match="fitted intensity_range"):
        list_selected(study, study.get_matrix(selected_only=False)[:6])


def test_held_out_subjects_change_no_selection(result, matrix):
    selections = []
    for training_indices, test_indices in KFold(4).split(matrix):
        table = build_table()
        is_held_out = table["subject"].isin(matrix.index[test_indices])
        expected = list(analyze_table(table[~is_held_out]).selected["feature"])
        table.loc[is_held_out, FEATURES] = np.random.default_rng(1).normal(0, 9, size=(20, 30))
        changed = analyze_table(table)
        assert changed.selected.empty
        assert list_selected(changed, matrix.iloc[training_indices]) == expected
        assert list_selected(result, matrix.iloc[training_indices]) == expected
        selections.append(tuple(expected))
    assert len(set(selections)) > 1


def test_subjects_marked_test_are_ignored_by_fit(result, matrix):
    table = build_table()
    marked = analyze_table(table.assign(split=np.where(table["subject"] > "020", "test", "train")))
    parameters = {"max_correlation": 0.5}
    expected = list_selected(result, matrix[:20], **parameters)
    assert list_selected(marked, matrix, **parameters) == expected


def test_selector_survives_clone_pickle_and_workers(result, matrix):
    selector = rs.StabilitySelector(result, threshold=0.8).set_output(transform="pandas")
    content = pickle.dumps(clone(selector).fit(matrix))
    assert b"rater" not in content
    restored = pickle.loads(content)
    expected = analyze_table(build_table(), threshold=0.8).get_matrix()
    pd.testing.assert_frame_equal(restored.transform(matrix), expected)
    assert list(restored.fit(matrix).get_feature_names_out()) == list(expected.columns)
    model, outcome = make_pipeline(selector, Ridge()), matrix["feature20"]
    serial, parallel = (
        cross_validate(model, matrix, outcome, cv=2, n_jobs=count)["test_score"] for count in (1, 2)
    )
    np.testing.assert_allclose(serial, parallel)


@pytest.mark.parametrize("limit", [0.4, 0.6])
def test_max_correlation_bounds_selected_features(result, matrix, limit):
    selected = list_selected(result, matrix, max_correlation=limit)
    correlations = matrix[list(result.selected["feature"])].corr("spearman").abs()
    assert np.triu(correlations.loc[selected, selected], 1).max() <= limit
    assert (correlations[selected].max(axis=1) > limit).all()
    rows = analyze_table(build_table(), max_correlation=limit).selected
    assert selected == list(rows.loc[rows["representative"], "feature"])


def test_integer_index_matches_zero_padded_subjects(result, matrix):
    parsed = matrix.set_axis(matrix.index.astype(int))
    assert list_selected(result, parsed[:25]) == list_selected(result, matrix[:25])


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda matrix: matrix.to_numpy(), "must be a DataFrame"),
        (lambda matrix: matrix.reset_index(drop=True), "unnamed row numbers"),
        (lambda matrix: matrix.rename(index={"001": "x"}), "has no subject 'x'"),
        (lambda matrix: matrix.assign(outcome=1), "not features of the study: 'outcome'"),
    ],
)
def test_invalid_matrix_is_refused(result, matrix, modify, message):
    with pytest.raises(rs.InputError, match=message):
        list_selected(result, modify(matrix))
