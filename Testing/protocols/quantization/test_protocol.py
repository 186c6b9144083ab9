"""On synthetic tables and images whose robust features are known by construction."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy import stats

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.protocols.quantization.figures import build_figures
from RadiomicStabilityLib.protocols.selection import load_report_section
from RadiomicStabilityLib.report.html.plot_data import load_plot_data
from Testing.helpers.cohorts import ignore_progress, read_rows, write_rows
from Testing.perturb.shapes import compute_radii

pytestmark = pytest.mark.usefixtures("in_process")
BASE_OPTIONS = {"protocol": "quantization", "report": False, "progress": ignore_progress}
# The SD of each feature's error at 8, 32 and 128 bins. Lesions differ with an SD near 29.
ERROR_SDS = {
    "glcm_Always": (1, 1, 1),
    "glcm_Offset": (1, 1, 1),
    "glcm_Never": (40, 40, 40),
    "GLRLM.Middle": (40, 1, 40),
    "ngtdm_Coarse": (1, 40, 40),
    "ngtdm_Fine": (40, 1, 1),
}


def analyze_table(table, **options):
    return rs.analyze(table, "patient", "reader", **BASE_OPTIONS, **options)


def run_quantization_study(directory, rows, **options):
    return rs.run_study(write_rows(directory / "cohort.csv", rows), **BASE_OPTIONS, **options)


def compute_consistency_icc(values):
    """ICC(C,1), as the mean covariance of two raters over their mean variance."""
    covariances = np.cov(values.T)
    return covariances[np.triu_indices(len(covariances), 1)].mean() / covariances.diagonal().mean()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    lines = pd.MultiIndex.from_product(
        [range(40), list("ABC"), ["8", "32", "128"]], names=["patient", "reader", "binning"]
    ).to_frame(index=False)
    truth = np.linspace(150, 250, 40)[:, None, None]
    for name, errors in ERROR_SDS.items():
        lines[name] = rng.normal(truth, errors, (40, 3, 3)).ravel()
    lines["glcm_Offset"] += 60 * (lines["reader"] == "C")
    return lines.assign(gldm_Constant=1.0, shape_Size=lines["patient"] + 1.0)


@pytest.fixture(scope="module")
def result(table):
    return analyze_table(table)


def test_best_binning_and_intersection_match_design(result):
    binnings = result.table("quantization_binnings")
    assert list(binnings["paper_robust"]) == [3, 4, 3]
    assert list(binnings["paper_percent"]) == [60, 80, 60]
    assert list(binnings.loc[binnings["best"], "binning"]) == ["32"]
    features = result.table("quantization_features")
    assert list(features.query("paper_intersection")["feature"]) == ["glcm_Always", "glcm_Offset"]
    assert list(features.query("intersection")["feature"]) == ["glcm_Always"]
    assert (
        "is 32, with 4 robust; 2 are robust at every binning"
        in load_report_section(result).findings[0]
    )


def test_rater_offset_fails_verdict_but_not_paper_verdict(table, result):
    rows = result.stability.query("binning == '32'").set_index("feature")
    assert set(rows["form"]) == {"1,1"}
    verdicts = rows["verdict"] + " " + rows["paper_verdict"]
    assert verdicts["glcm_Offset"] == "not_robust robust"
    assert verdicts["gldm_Constant"] == "undefined undefined"
    assert verdicts["shape_Size"] == "not_tested not_tested"
    values = table.query("binning == '32'")["glcm_Never"].to_numpy().reshape(40, 3)
    assert rows.loc["glcm_Never", "paper_icc"] == pytest.approx(compute_consistency_icc(values))
    strict = rs.analyze(result, paper_icc="A,1", raters="named")
    assert set(strict.stability["form"]) == {"A,1"}
    assert list(strict.table("quantization_binnings")["paper_robust"]) == [2, 3, 2]


def test_pair_statistics_match_scipy(table, result):
    a, _, c = table.query("binning == '32'")["glcm_Offset"].to_numpy().reshape(40, 3).T
    differences = 200 * (a - c) / (a + c)
    expected = {
        "icc": compute_consistency_icc(np.array([a, c]).T),
        "diff_percent": differences.mean(),
        "diff_sd": differences.std(ddof=1),
        "shapiro_p": stats.shapiro(differences).pvalue,
        "score": 5,
    }
    pairs = result.table("quantization_pairs").set_index(["feature", "rater", "other_rater"])
    assert len(pairs) == 8 * 3
    assert pairs.loc[("glcm_Offset", "A", "C"), list(expected)].to_dict() == pytest.approx(expected)


def test_class_index_is_mean_score_of_robust_features(table, result):
    classes = result.table("quantization_classes").drop_duplicates("class").set_index("class")
    assert list(classes.index) == ["glcm", "glrlm", "ngtdm", "gldm", "shape"]
    assert list(classes.loc["glcm", ["robust_features", "robustness_index"]]) == [2, 1]
    assert classes.loc["glcm", "index_of_all"] == pytest.approx(10 / 15)
    assert np.isnan(classes.loc["gldm", "robustness_index"])
    # Around zero, the same ICC comes with huge percentages.
    centered = analyze_table(table.assign(glcm_Offset=table["glcm_Offset"] - 200))
    pair = centered.table("quantization_pairs").query("feature == 'glcm_Offset'").iloc[1]
    assert (pair["crosses_zero"], pair["score"]) == (True, 1)
    glcm = centered.table("quantization_classes").query("`class` == 'glcm'").iloc[1]
    assert list(glcm[["robustness_index", "percent_medium_or_better"]]) == [0.6, 50]


def test_anonymous_raters_are_paired_by_order(table, result):
    renamed = analyze_table(table.assign(reader=table["patient"].astype(str) + table["reader"]))
    pairs = renamed.table("quantization_pairs")
    assert set(pairs["rater"]) == {"reader 1", "reader 2"}
    assert pairs["icc"].equals(result.table("quantization_pairs")["icc"])


def test_groups_are_separate_and_exclude_test_rows(table, result):
    second_group = table.assign(patient=table["patient"] + 100, glcm_Always=table["glcm_Never"])
    with_test_rows = second_group.assign(
        patient=second_group["patient"] + 100, group="a", split="test"
    )
    combined = analyze_table(
        pd.concat([table.assign(group="a"), second_group.assign(group="b"), with_test_rows])
    )
    assert list(combined.table("quantization_binnings")["paper_robust"]) == [3, 4, 3, 2, 3, 2]
    assert combined.verdicts["paper_icc"][: len(result.verdicts)].equals(
        result.verdicts["paper_icc"]
    )


def test_single_rater_table_has_no_scores(table):
    single_rater = analyze_table(
        table.query("reader == 'A' and binning == '8'").drop(columns="binning")
    )
    assert set(single_rater.verdicts["paper_verdict"]) == {"undefined"}
    assert single_rater.table("quantization_pairs").empty
    assert "binning" not in single_rater.run["description"]
    assert "score" not in single_rater.run["description"]
    assert not single_rater.table("quantization_binnings")["best"].any()
    assert all(figure.render_svg() for figure in build_figures(single_rater))


def test_single_rater_group_does_not_affect_other_groups(table, result):
    single_rater = table.query("reader == 'A'").assign(patient=lambda rows: rows["patient"] + 100)
    combined = analyze_table(pd.concat([single_rater.assign(group="a"), table.assign(group="b")]))
    for name in ("quantization_pairs", "quantization_classes"):
        pd.testing.assert_frame_equal(
            combined.table(name).drop(columns="group"), result.table(name)
        )


def test_figures_match_tables(result):
    figures_by_name = {figure.name: figure for figure in build_figures(result)}
    assert len(figures_by_name) == 2 + 2 * 5
    assert list(figures_by_name["quantization_counts"].data["binning"]) == ["8", "32", "128"]
    assert b"* glcm_Always" in figures_by_name["quantization_icc_glcm"].render_svg()
    assert b"* ngtdm_Fine" in figures_by_name["quantization_score_ngtdm"].render_svg()
    assert b"A / B" in figures_by_name["quantization_index"].render_svg()
    assert b"glcm (2 of 3)" in figures_by_name["quantization_index"].render_svg()
    assert b"ngtdm (1 of 2)" in figures_by_name["quantization_index"].render_svg()
    assert "automatic" not in result.run["description"]
    assert load_report_section(result).cautions == []


def test_automatic_rater_is_compared_with_single_rater(tmp_path):
    """Each mask is 2 pixels too wide, so it reaches a background that has no tie to the lesion."""
    rows, distance = [], np.repeat(compute_radii((1, 56, 56)), 2, axis=0)
    for number, radius in enumerate(np.linspace(6, 12, 10)):
        image = np.random.default_rng(number).normal(30 * (distance < radius) * radius, 3)
        rows.append({"subject": number})
        for name, voxels in (("image", image), ("mask", np.uint8(distance < radius + 2))):
            rows[-1][name] = tmp_path / f"{number}{name}.nrrd"
            sitk.WriteImage(sitk.GetImageFromArray(voxels), rows[-1][name])
    names = ["firstorder_90Percentile", "firstorder_10Percentile"]
    result = run_quantization_study(tmp_path, rows, features=names, bin_counts=[8])
    assert list(result.verdicts["verdict"]) == ["robust", "not_robust"]
    assert list(result.verdicts["paper_verdict"]) == ["robust", "not_robust"]
    assert set(result.table("quantization_pairs")["other_rater"]) == {"manual"}
    assert "One rater is an automatic segmentation" in load_report_section(result).cautions[0]
    with pytest.raises(InputError, match="second rater"):
        run_quantization_study(tmp_path, rows, automatic_rater=False)


def test_automatic_rater_is_compared_with_manual_raters(small_cohort, tmp_path, shared_workers):
    rows = read_rows(small_cohort)
    result = run_quantization_study(tmp_path, rows)
    assert len(result.verdicts) == 75 * 6
    assert list(result.variants["source"]) == ["automatic"] * 8
    sources = result.stability.groupby("source")[["counts", "n"]].first()
    assert sources.T.to_dict("list") == {"rater": ["yes", 8], "manual_rater": ["if_not_robust", 3]}
    pairs = result.table("quantization_pairs").groupby(["rater", "other_rater"])["n"].max()
    assert pairs.to_dict() == {("A", "B"): 3, ("A", "automatic"): 8, ("B", "automatic"): 3}
    assert "fuzzy c-means" in result.run["description"]
    plot_data = load_plot_data(result, {}, 1_000_000)
    plotted = {
        source: plot_data.rows["name"].iloc[indices].value_counts().to_dict()
        for source, indices in plot_data.comparisons.items()
    }
    assert plotted["rater"] == {"A scan1": 8, "automatic": 8, "B scan1": 3}
    assert plotted["manual_rater"] == {"A scan1": 8, "B scan1": 3}
    repeated_result = run_quantization_study(tmp_path, rows, workers=2)
    for name in result.table_names:
        assert (
            len(
                {(study.folder / f"{name}.csv").read_bytes() for study in (result, repeated_result)}
            )
            == 1
        )


def test_manual_rater_named_automatic_is_distinct(small_cohort, tmp_path):
    rows = [row | {"rater": "automatic"} for row in read_rows(small_cohort) if row["rater"] == "A"]
    pairs = run_quantization_study(tmp_path, rows, bin_counts=[8]).table("quantization_pairs")
    assert (set(pairs["other_rater"]), pairs["n"].max()) == ({"automatic (built in)"}, 8)


def test_single_case_reports_automatic_rater_sensitivity(small_cohort):
    first, second = read_rows(small_cohort)[:2]
    masks = [first["mask"], second["mask"]]
    case = rs.assess_case(first["image"], masks, masks_are="readers", **BASE_OPTIONS)
    assert set(case.sensitivity["source"]) == {"automatic", "rater", "binning"}
    assert not list(build_figures(case))
