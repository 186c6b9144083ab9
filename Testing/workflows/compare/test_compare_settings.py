import gc

import pandas as pd
import pytest

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.cli.main import main
from RadiomicStabilityLib.study.execution import lesion_task, shared_task
from RadiomicStabilityLib.workflows.demo import write_cohort
from Testing.helpers.cohorts import ignore_progress, read_rows, read_table_bytes, write_rows

SHARED = {
    "perturbations": {"readers": 3, "noise_draws": 2, "rescan_draws": 2},
    "features": ["shape_VoxelVolume", "firstorder_Mean", "glcm_Contrast", "glrlm_RunEntropy"],
    "threshold": 0.6,
    "workers": 1,
    "progress": ignore_progress,
}
CANDIDATES = {
    "count32_native": {"bin_counts": [32]},
    "width100_native": {"bin_widths": [100]},
    "width0.0001_native": {"bin_widths": [0.0001]},
    "width5_2mm": {"bin_widths": [5], "extraction": {"resampling": {"spacing": [2, 2, 2]}}},
    "width500_2mm": {"bin_widths": [500], "extraction": {"resampling": {"spacing": [2, 2, 2]}}},
    "count8_native_zscore": {
        "bin_counts": [8],
        "extraction": {"clip": [40, 90], "normalization": {}},
    },
}
NOISE_ONLY = {"perturbations": {"readers": 0, "noise_draws": 2, "rescan_draws": 0}}
FAILING = "width0.0001_native"
TWO_CANDIDATES = [{"bin_counts": [32]}, {"bin_widths": [5]}]


def compare(manifest, candidates=TWO_CANDIDATES, out=None, **options):
    return rs.compare_settings(manifest, candidates, out, **SHARED | options)


def read_first_raters(manifest):
    return pd.DataFrame(read_rows(manifest)).drop_duplicates("subject")


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), subjects=12, read_twice=3)


@pytest.fixture(scope="module")
def comparison(manifest):
    return compare(manifest, list(CANDIDATES.values()))


@pytest.mark.parametrize("name", [name for name in CANDIDATES if name != FAILING])
def test_candidate_equals_a_study_with_its_settings(name, comparison, manifest):
    expected = rs.run_study(manifest, settings=CANDIDATES[name], **SHARED)
    assert read_table_bytes(comparison.get_result(name).folder) == read_table_bytes(expected.folder)
    row = comparison.table.set_index("candidate").loc[name]
    assert row["robust_count"] == len(expected.selected)
    assert row["cluster_count"] == expected.selected["cluster"].nunique()


def test_contours_do_not_depend_on_the_preprocessing(comparison):
    subject = comparison.get_result().metadata.lesions[0].subject
    plain, clipped = (
        comparison.get_result(name).contours(subject)
        for name in ("count32_native", "count8_native_zscore")
    )
    assert plain.keys() == clipped.keys()
    assert all(mask.is_equal(clipped[name]) for name, mask in plain.items())
    assert not plain["contour_01"].is_equal(plain["original"])


def test_table_is_ranked_with_the_failed_candidate_last(comparison):
    table = pd.read_csv(comparison.folder / "comparison.csv")
    assert set(table["candidate"]) == set(CANDIDATES)
    ranked, failed = table.iloc[:-1], table.iloc[-1]
    assert ranked["robust_count"].is_monotonic_decreasing
    assert list(ranked["difference"]) == list(ranked["robust_count"] - ranked["robust_count"][0])
    assert (
        ranked["difference"]
        .between(ranked["difference_ci_low"], ranked["difference_ci_high"])
        .all()
    )
    assert failed["candidate"] == FAILING
    assert pd.isna(failed["robust_count"])
    assert "gray levels" in failed["warning"]
    assert comparison.has_failures
    with pytest.raises(rs.InputError, match="failed: none of the 15 rows"):
        comparison.get_result(FAILING)
    with pytest.raises(rs.InputError, match="did you mean `width5_2mm`"):
        comparison.get_result("width5_2m")


def test_coarse_binnings_have_a_warning(comparison):
    table = comparison.table.set_index("candidate").drop(FAILING)
    assert list(table["gray_levels"][["count32_native", "count8_native_zscore"]]) == [32, 8]
    warned = table.index[table["warning"].str.contains("too few gray levels")]
    assert set(warned) == {"width100_native", "width500_2mm", "count8_native_zscore"}


def test_features_that_only_follow_volume_have_a_warning(manifest):
    features = ["glrlm_RunLengthNonUniformity", "gldm_DependenceNonUniformity"]
    candidates = [{"features": features}, {"features": ["firstorder_Mean"]}]
    table = compare(manifest, candidates, threshold=0.1).table
    assert list(table["volume_correlated_count"]) == [2, 0]
    assert "volume correlates with 2 of its 2" in table["warning"][0]
    assert "it extracts 2 features, and another candidate 1" in table["warning"][0]
    assert table["warning"][1] == ""


def test_a_consistent_loss_is_distinguished_from_a_tie(manifest):
    candidates = [
        {"features": ["firstorder_Mean"], "bin_counts": [32, 64]},
        {"features": ["firstorder_Mean"], "extraction": {"clip": [5000, 6000]}},
    ]
    table = compare(read_first_raters(manifest), candidates, **NOISE_ONLY).table
    assert list(table["robust_count"]) == [1, 1, 0]
    assert list(table["tied_with_best"]) == [True, True, False]


def test_reference_reproduces_a_candidates_matrix(comparison, manifest):
    result = comparison.get_result("width5_2mm")
    directory = comparison.folder / "candidates" / "width5_2mm"
    actual = rs.extract_cohort(
        manifest, reference=directory, selected_only=False, workers=1, progress=ignore_progress
    )
    expected = result.get_matrix(selected_only=False)
    assert len(expected.columns)
    pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_held_out_rows_change_nothing(manifest, tmp_path):
    rows = [row | {"split": "train"} for row in read_rows(manifest)[:11]]
    other = write_cohort(tmp_path, subjects=10, seed=1, read_twice=0, pixels_mm=(3.0,))
    held_out = [
        row | {"subject": f"0{row['subject']}", "split": "test"} for row in read_rows(other)
    ]
    first, second = (
        compare(pd.DataFrame(cohort), None, extraction={"normalization": {}}, bin_counts=[32])
        for cohort in (rows, rows + held_out)
    )
    pd.testing.assert_frame_equal(first.table, second.table)
    assert first.description == second.description


def test_each_lesion_is_read_once_and_a_rerun_measures_nothing(small_cohort, tmp_path, monkeypatch):
    subjects, read_lesion = [], lesion_task.read_lesion

    def record_read(lesion, *arguments):
        subjects.append(lesion.subject)
        return read_lesion(lesion, *arguments)

    monkeypatch.setattr(lesion_task, "read_lesion", record_read)
    candidates = [*TWO_CANDIDATES, CANDIDATES["width5_2mm"]]
    compare(small_cohort, candidates, tmp_path)
    assert len(subjects) == len(set(subjects)) == 8
    content = (tmp_path / "comparison.csv").read_bytes()

    (tmp_path / "comparison.csv").write_text("edited")
    (tmp_path / "notes.txt").write_text("notes")
    compare(small_cohort, candidates, tmp_path)
    assert (tmp_path / "comparison.csv").read_bytes() == content
    compare(small_cohort, TWO_CANDIDATES, tmp_path)
    assert len(subjects) == 8
    assert [file.read_text() for file in tmp_path.glob("*backup*")] == ["edited"]
    assert (tmp_path / "notes.txt").read_text() == "notes"
    assert len(rs.load_result(tmp_path / "candidates" / "width5_2mm").verdicts) == 4
    with pytest.raises(rs.InputError, match="holds a comparison of settings"):
        rs.run_study(small_cohort, tmp_path, **SHARED)


def test_interrupted_comparison_resumes(small_cohort, tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if (stage, done) == ("Measuring lesions", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(small_cohort, out=tmp_path, progress=interrupt)
    runs, run_lesion = [], shared_task.LesionRun.run
    monkeypatch.setattr(
        lesion_task.LesionRun, "run", lambda run: runs.append(run) or run_lesion(run)
    )
    resumed = compare(small_cohort, out=tmp_path)
    assert len(runs) == 3
    pd.testing.assert_frame_equal(resumed.table, compare(small_cohort, workers=2).table)


def test_result_outlives_its_temporary_comparison(small_cohort):
    result = compare(small_cohort).get_result()
    gc.collect()
    assert "contour_01" in result.contours(result.metadata.lesions[0].subject)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([{"bin_counts": [32]}], "needs 2 to 64 candidates, got 1"),
        ([], "got 0"),
        ("a.yaml", "candidates must be a list"),
        ([{"setting": {}}, {"setting": {"binWidth": 25}}], "have identical settings"),
        ([{"bin_counts": [8]}, {"seed": 1}], "differ in seed"),
        ([{"setting": {"label": 2}}, {"setting": {"label": 3}}], "one mask label"),
        ([{"protocol": "chain"}, {}], "under the standard protocol, not chain"),
        ([{"bin_cuonts": [8]}, {}], "did you mean `bin_counts`"),
    ],
)
def test_invalid_candidates_are_refused_before_any_write(candidates, message, manifest, tmp_path):
    with pytest.raises(rs.InputError, match=message):
        compare(manifest, candidates, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_failure_of_all_candidates_keeps_the_previous_table(small_cohort, tmp_path):
    compare(small_cohort, out=tmp_path)
    content = (tmp_path / "comparison.csv").read_bytes()
    with pytest.raises(rs.InputError, match=r"all 2 candidates failed.*gray levels"):
        compare(small_cohort, [{"bin_widths": [1e-4, 1e-5]}], tmp_path)
    assert (tmp_path / "comparison.csv").read_bytes() == content


def test_directory_with_other_files_is_refused(small_cohort, tmp_path):
    (tmp_path / "comparison.csv").write_text("mine")
    with pytest.raises(rs.InputError, match="holds other files"):
        compare(small_cohort, out=tmp_path)
    assert (tmp_path / "comparison.csv").read_text() == "mine"


def test_several_modalities_are_refused(manifest):
    with pytest.raises(rs.InputError, match="one modality, not of CT and MR"):
        compare(read_first_raters(manifest).assign(modality=["CT", "MR"] * 6))


def test_groups_count_the_features_that_are_robust_in_all(manifest):
    comparison = compare(read_first_raters(manifest).assign(group=["a", "b"] * 6), **NOISE_ONLY)
    robust_counts = comparison.get_result().selected["feature"].value_counts()
    assert comparison.table["robust_count"][0] == (robust_counts == 2).sum() > 0


def test_command_names_candidates_after_their_files(small_cohort, tmp_path, in_process, capsys):
    texts = {
        "a/=ct.yaml": "setting: {binWidth: 10, label: 1}\nfeatureClass: {glcm: [Contrast]}",
        "b/CT.yaml": "bin_counts: [32]\nfeatures: [glcm_Contrast]",
        "b/tiny.yaml": "bin_widths: [0.0001]\nfeatures: [glcm_Contrast]",
    }
    manifest = write_rows(tmp_path / "cohort.csv", read_rows(small_cohort)[:8])
    arguments = ["compare", str(manifest), "--out", str(tmp_path / "out")]
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        arguments += ["--params", str(tmp_path / name)]
    assert main(arguments) == 3
    assert "tiny: failed" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "out" / "comparison.csv", index_col="candidate")
    assert dict(table["binning"]) == {"ct": "width=10", "CT_2": "count=32", "tiny": "width=0.0001"}
