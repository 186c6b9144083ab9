import shutil

import pandas as pd

import RadiomicStabilityLib as rs
from Testing.helpers.cohorts import ignore_progress
from Testing.helpers.requirements import ROOT
from Testing.report.factories import MARKUP_FEATURE_NAME, build_reader_table
from Testing.report.rendering import rewrite_report


def test_table_sorts_missing_values_last(open_report, reader_table_result):
    page = open_report(reader_table_result)
    ranked = (
        reader_table_result.verdicts.dropna(subset="icc").sort_values("icc")["feature"].tolist()
    )
    page.click("th button", "ICC")
    assert page.read_column() == [*ranked[::-1], "constant"]
    page.click("th[aria-sort=descending]")
    assert page.read_column() == [*ranked, "constant"]


def test_table_filters_and_searches(open_report, reader_table_result):
    page = open_report(reader_table_result)
    page.select_option("Verdict", "robust")
    assert set(page.read_column()) == {"steady", "twin", MARKUP_FEATURE_NAME}
    page.click("label", "One per cluster")
    assert set(page.read_column()) == {"twin", MARKUP_FEATURE_NAME}
    page.search_features("TWI")
    assert page.read_column() == ["twin"]
    assert page.read_text("[role=status]") == "1 of 6 features."


def test_dialog_shows_bland_altman_limits(open_report, reader_table_result):
    page = open_report(reader_table_result)
    page.open_feature("steady")
    # The differences are 1 ± 0.1, so the limits are 1 ± 1.96 * 0.1 * sqrt(40 / 39).
    assert "Mean difference 1; 95% limits 0.802 to 1.2," in page.read_text("dialog")
    plots = page.read_property("dialog .plot", "innerHTML")
    assert [plot.count("<circle") for plot in plots] == [80, 40]
    page.click("button", "Close")
    assert not page.find("dialog").is_displayed()


def test_report_escapes_user_text(open_report, reader_table_result, study_with_bad_rows):
    page = open_report(reader_table_result)
    assert "<b>x</b>" in page.read_text("#summary")
    page.open_feature("lone")
    assert "Without <b>x</b>, it would be not robust" in page.read_text("dialog")
    assert "x" not in page.read_texts("b")
    assert not page.find_all("img[src=x]")
    page = open_report(study_with_bad_rows)
    assert "<i>lost</i>" in page.read_text("#problems")
    page.open_feature("glcm_Contrast")
    page.select_option("Values under", "contour")
    titles = page.read_property("dialog circle title", "textContent")
    assert "<b>x</b>: contour_01" in titles
    assert "x" not in page.read_texts("b")
    assert not page.find_all("i")


def test_binning_menu_selects_iccs(open_report, study_with_bad_rows):
    page = open_report(study_with_bad_rows)
    page.search_features("glcm_Contrast")
    for row in study_with_bad_rows.verdicts.query(
        "feature == 'original_glcm_Contrast'"
    ).itertuples():
        page.select_option("Binning", row.binning)
        assert page.read_column(4) == [f"{row.icc:.3f}"]


def test_report_fits_screen(open_report, study_with_bad_rows):
    page = open_report(study_with_bad_rows)
    widths = page.read_property("figure img", "naturalWidth")
    assert len(widths) >= 7
    assert min(widths) > 0
    assert page.read_property("html", "scrollWidth") == page.read_property("html", "clientWidth")


def test_group_menu_selects_rows(open_report, tmp_path):
    table = pd.concat(
        [
            build_reader_table().assign(organ="liver"),
            build_reader_table(6).assign(organ="lung", twin=1),
        ]
    )
    page = open_report(
        rs.analyze(table, "patient", "reader", tmp_path, by="organ", progress=ignore_progress)
    )
    page.search_features("twin")
    assert page.read_column(2) == ["robust"]
    page.select_option("Group", "lung")
    assert page.read_column(2) == ["undefined"]
    page.open_feature("twin")
    assert len(page.find_all("dialog circle.first")) == 6


def test_case_report_shows_sensitivity(open_report, case_result):
    page = open_report(case_result)
    page.search_features("VoxelVolume")
    row = case_result.sensitivity.query("feature == 'original_shape_VoxelVolume'").iloc[0]
    assert page.read_column(2) == [f"{100 * row['cv']:.1f}"]
    page.open_feature("shape_VoxelVolume")
    assert len(page.find_all("dialog circle.other")) == 12


def test_table_paginates(open_report, tmp_path):
    table = build_reader_table(6)
    extra_features = pd.DataFrame({f"f{number}": table["noisy"] + number for number in range(300)})
    page = open_report(
        rs.analyze(
            table.join(extra_features), "patient", "reader", tmp_path, progress=ignore_progress
        )
    )
    assert len(page.find_all(".features tbody tr")) == 120
    page.click("th button", "ICC")
    assert len(set(page.read_column())) == 120
    page.click("button", "Show more")
    assert len(page.find_all(".features tbody tr")) == 306


def test_format_icc_does_not_round_across_threshold(open_report, reader_table_result):
    actual = open_report(reader_table_result).evaluate(
        "[0.89996, 0.9004, -Infinity, NaN].map(x => formatIcc(x))"
    )
    assert actual == ["0.89996", "0.900", "-∞", ""]


def test_report_shows_diagnostic_columns(open_report, reader_table_result):
    page = open_report(reader_table_result)
    page.search_features("steady")
    headings = page.read_texts(".features th")
    cells = dict(zip(headings, page.read_texts(".features td"), strict=True))
    assert (cells["Lesions"], cells["Rank ICC"]) == ("40", "1.00")
    assert not {"N", "Rule", "Site effect (%)"} & cells.keys()

    page.open_feature("steady")
    page.click("summary", "Other statistics of each source")
    row = reader_table_result.stability.set_index("feature").loc["steady"]
    assert page.read_texts("dialog details td")[2:] == [
        f"{row['f_ci_low']:.3f} to {row['f_ci_high']:.3f}",
        f"{row['ccc']:.3f}",
        f"{row['rank_icc']:.3f}",
        f"{row['repeatability_percent']:.3g}",
    ]


def test_report_shows_site_effect_in_percent(open_report, tmp_path):
    table = build_reader_table().assign(site=["north", "south"] * 40)
    # This offset makes the variance within sites negligible.
    table.loc[table["site"] == "north", "steady"] += 10_000
    page = open_report(rs.analyze(table, "patient", "reader", tmp_path, progress=ignore_progress))
    page.search_features("steady")
    headings = page.read_texts(".features th")
    assert page.read_column(headings.index("Site effect (%)") + 1) == ["100"]


def test_report_opens_format_1_result(open_report, tmp_path):
    result = rs.load_result(shutil.copytree(ROOT / "Testing/study/format_1", tmp_path / "result"))
    rewrite_report(result)
    page = open_report(result)
    page.open_feature("glcm_Contrast")
    page.click("summary", "Other statistics of each source")
    assert page.read_texts("dialog details th") == ["Source", "ICC form", "Rank ICC"]
