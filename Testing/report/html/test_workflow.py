"""What a researcher does in the report: filter, export, follow a feature to a patient,
and print.
"""

import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import RadiomicStabilityLib as rs
from Testing.helpers.cohorts import ignore_progress, read_rows, run_test_study
from Testing.helpers.requirements import require_module
from Testing.report.factories import MARKUP_FEATURE_NAME, build_reader_table

FEATURES = ["firstorder_Mean", "glcm_Contrast"]


@pytest.fixture(scope="module")
def site_result(tmp_path_factory):
    """Return an analysis in which each filter removes a known feature."""
    table = build_reader_table()
    rng = np.random.default_rng(1)
    is_north = np.resize([True, False], len(table))
    local_values = np.tile(rng.permutation(40), 2) + rng.normal(0, np.where(is_north, 0.1, 30))
    columns = {
        "site": np.where(is_north, "north", "south"),
        "volume_mm3": table["twin"],
        "original_shape_VoxelVolume": table["steady"],
        "original_glcm_Id": table[MARKUP_FEATURE_NAME],
        "wavelet-LLL_glcm_Id": 2 * table[MARKUP_FEATURE_NAME] + rng.normal(0, 1, len(table)),
        "original_glcm_Idm": local_values,
    }
    table = table[["patient", "reader"]].assign(**columns)
    out = tmp_path_factory.mktemp("sites")
    return rs.analyze(table, "patient", "reader", out, progress=ignore_progress)


@pytest.fixture(scope="module")
def translation_result(small_cohort, tmp_path_factory):
    options = {"protocol": "translation", "shift_percent": [10, 100], "bin_counts": [16]}
    out = tmp_path_factory.mktemp("translation")
    return rs.run_study(
        small_cohort,
        out,
        features=FEATURES,
        max_lost=0,
        workers=1,
        progress=ignore_progress,
        **options,
    )


@pytest.fixture(scope="module")
def modality_result(small_cohort, tmp_path_factory):
    rows = [row | {"modality": name} for name in ("CT", "PET") for row in read_rows(small_cohort)]
    options = {
        "modalities": {"CT": {}, "PET": {"bin_counts": [8]}},
        "features": FEATURES,
        "workers": 1,
    }
    return run_test_study(
        pd.DataFrame(rows), tmp_path_factory.mktemp("modalities"), report=True, **options
    )


@pytest.fixture
def keys():
    return require_module("selenium.webdriver").Keys


def download_names(page):
    return page.download_file("button", "Download names")[1].decode().splitlines()


def test_filters_combine(open_report, site_result):
    page = open_report(site_result)
    page.select_option("Site", "robust at site north")
    assert "glcm_Idm" in page.read_column()
    page.select_option("Site", "robust at every site")
    assert set(page.read_column()) == {
        "volume_mm3",
        "shape_VoxelVolume",
        "glcm_Id",
        "wavelet-LLL_glcm_Id",
    }
    page.click("label", "Not explained by volume")
    page.click("label", "One per cluster")
    assert page.read_column() == ["glcm_Id"]
    page.select_option("Image type", "wavelet-LLL")
    assert page.read_column() == ["wavelet-LLL_glcm_Id"]
    page.select_option("Class", "shape")
    assert page.read_column() == []


def test_export_has_filtered_rows_and_no_formula(open_report, tmp_path):
    table = build_reader_table().rename(columns={"steady": "=1+1"})
    result = rs.analyze(table, "patient", "reader", tmp_path / "out", progress=ignore_progress)
    page = open_report(result)
    page.select_option("Verdict", "robust")
    assert set(download_names(page)) == set(result.selected["feature"])
    _, content = page.download_file("button", "Download table")
    actual = pd.read_csv(io.BytesIO(content)).set_index("matrix_column")["icc"]
    assert actual["'=1+1"] == pytest.approx(result.selected.set_index("feature")["icc"]["=1+1"])


def test_copy_puts_names_on_clipboard(open_report, site_result, keys):
    page = open_report(site_result)
    page.select_option("Class", "shape")
    page.click("button", "Copy names")
    page.find(".export-status", "Copied 1 of the names.")
    page.search_features((keys.COMMAND if sys.platform == "darwin" else keys.CONTROL) + "v")
    assert page.find("[type=search]").get_property("value").strip() == "original_shape_VoxelVolume"


def test_modality_filter_exports_matrix_names(open_report, modality_result):
    page = open_report(modality_result)
    matrix_names = set(modality_result.get_matrix(selected_only=False))
    assert set(download_names(page)) == matrix_names
    page.select_option("Modality", "PET")
    assert set(download_names(page)) == {name for name in matrix_names if name.startswith("PET_")}
    page.open_feature("PET_glcm_Contrast")
    page.find("dialog .slice")
    assert "count=8" in page.read_text("dialog")


def test_feature_opens_most_affected_patient(open_report, study_with_bad_rows):
    result, feature = study_with_bad_rows, "original_glcm_Contrast"
    page = open_report(result)
    page.open_feature("glcm_Contrast")
    text = page.read_text("dialog .most-affected")
    source = result.verdicts.query("feature == @feature")["limiting_source"].iloc[0]
    assert text.startswith(f"Most affected by {source}")
    measurements = result.get_measurements()
    is_compared = measurements["source"].isin(["original", source])
    values = result.features.loc[measurements.index[is_compared]].groupby("subject")[feature]
    expected = list((values.max() - values.min()).nlargest(3).index)
    assert page.read_texts("dialog .most-affected button") == expected
    page.click(".most-affected button", expected[1])
    page.find(f"[role=img][aria-label='Contours of {expected[1]}']")


def test_point_opens_contours_of_each_rater(open_report, study_with_bad_rows):
    result = study_with_bad_rows
    page = open_report(result)
    page.open_feature("glcm_Contrast")
    page.select_option("Values under", "rater")
    point = page.find("dialog .plot circle.other")
    subject = point.get_property("textContent").split(":")[0]
    require_module("selenium.webdriver").ActionChains(page.driver).click(point).perform()
    page.wait_until(lambda: page.read_text(".contour-viewer h3").startswith(f"{subject}: "))
    outlines = page.find_all("dialog .outline:not([hidden])")
    assert len({outline.get_dom_attribute("stroke") for outline in outlines}) == len(outlines) == 2
    box = result.section(subject).box
    baseline = np.pad(result.contours(subject)["original"].get_array(box).squeeze(), 1)
    edge_count = sum(np.diff(baseline, axis=axis).sum() for axis in (0, 1))
    assert outlines[0].get_dom_attribute("d").count("M") == edge_count
    page.click(
        ".legend label", next(x for x in page.read_texts(".legend label") if "baseline" in x)
    )
    assert len(page.find_all("dialog .outline:not([hidden])")) == 1


def test_paper_protocol_opens_with_its_answer(open_report, translation_result):
    page = open_report(translation_result)
    assert "stable under small shifts" in page.read_text("h1")
    assert "Bologna et al. 2018" in page.read_text("#summary")
    assert "Discriminative" in page.read_texts("#protocol dt")
    assert page.find("figure").get_dom_attribute("data-name").startswith("translation_")
    assert "Thresholds of the paper's rule" in page.read_text("#protocol caption")
    page.open_feature("glcm_Contrast")
    page.select_option("Values under", "translation 10%")
    titles = page.read_property("dialog circle.other title", "textContent")
    assert {re.search(r"(\d+)%", title)[1] for title in titles} == {"10"}
    assert page.find(".legend label", "translation 10%").is_displayed()
    # A shift preserves the outline's length, and there are 4 directions.
    shifted, baseline, *_ = (
        outline.get_dom_attribute("d").count("M") for outline in page.find_all(".outline")
    )
    assert baseline < shifted <= 4 * baseline


def test_warnings_precede_findings_and_name_inputs(open_report, study_with_bad_rows):
    page = open_report(study_with_bad_rows)
    assert page.read_text("#summary :is(h3, li)") == "Read this first"
    assert "left out: <i>lost</i>" in page.read_text("aside")
    assert re.search(r"mask: .*does not exist", page.read_text("#problems table"))


def test_case_opens_sorted_by_largest_cv(open_report, case_result):
    rows = case_result.sensitivity.query(
        "binning == @case_result.primary_binning and source != 'binning'"
    )
    expected = rows.loc[rows["cv"].idxmax(), "feature"].removeprefix("original_")
    page = open_report(case_result)
    percents = [float(text) for text in page.read_column(2) if text]
    assert "largest coefficient of variation" in page.read_text(".columns > div li")
    assert (page.read_column()[0], percents) == (expected, sorted(percents, reverse=True))


def test_copied_page_has_no_dead_link(open_report, study_with_bad_rows):
    page = open_report(study_with_bad_rows)
    for link in page.find_all("a"):
        assert len(page.find_all(f"main {link.get_dom_attribute('href')}")) == 1
    buttons = "figure[data-name=selection_flow] button"
    for extension in ("SVG", "CSV"):
        name, content = page.download_file(buttons, extension)
        assert content == (study_with_bad_rows.folder / "figures" / name).read_bytes()
    _, content = page.download_file(buttons, "PNG")
    assert Image.open(io.BytesIO(content)).width == pytest.approx(85 / 25.4 * 600, abs=6)


@pytest.mark.parametrize("action", ["reload", "back"])
def test_controls_match_table_after_navigation(
    open_report, study_with_bad_rows, reader_table_result, action
):
    page = open_report(study_with_bad_rows)
    binning = study_with_bad_rows.metadata.binnings[1]
    page.select_option("Binning", binning)
    page.select_option("Class", "glcm")
    expected = page.read_column(4)
    page.click("a", "Methods")
    if action == "reload":
        page.driver.refresh()
    else:
        open_report(reader_table_result).driver.back()
    assert page.find_menu("Binning").first_selected_option.text == binning
    assert page.find_menu("Class").first_selected_option.text == "glcm"
    assert page.read_column(4) == expected


def test_keyboard_reaches_patient(open_report, study_with_bad_rows, keys):
    page = open_report(study_with_bad_rows)
    page.evaluate("arguments[0].focus()", page.find_all(".features th button")[-1])
    page.press_keys(keys.TAB, keys.ARROW_DOWN, keys.ENTER)
    assert page.read_text("dialog h2") == f"original_{page.read_column()[1]}"
    for _ in range(10):
        if not page.find_all(".plot:focus"):
            page.press_keys(keys.TAB)
    page.press_keys(keys.ARROW_RIGHT)
    page.wait_until(lambda: ": " in page.read_text(".contour-viewer h3"))
    page.press_keys(keys.ESCAPE)
    assert page.read_text(":focus") == page.read_column()[1]


def read_printed_text(pdf):
    """Return each run of text in `pdf` with its font size in points."""
    runs = []

    def record_run(text, page_matrix, text_matrix, font, size):
        matrix = np.reshape(text_matrix[:4], (2, 2)) @ np.reshape(page_matrix[:4], (2, 2))
        if text.strip():
            runs.append((text, size * np.hypot(*matrix[1])))

    for pdf_page in require_module("pypdf").PdfReader(io.BytesIO(pdf)).pages:
        pdf_page.extract_text(visitor_text=record_run)
    return runs


@pytest.mark.parametrize("name", ["translation_result", "case_result", "modality_result"])
def test_printed_text_has_at_least_7_points(open_report, request, name):
    page = open_report(request.getfixturevalue(name))
    runs = read_printed_text(page.print_pdf())
    assert [(text, size) for text, size in runs if round(size, 1) < 7] == []
    printed_text = "".join("".join(text.split()) for text, _ in runs)
    # The table scrolls on screen, but prints whole. "baseline" ends the contour figure.
    for expected in (*page.read_column(), "baseline", "Settings"):
        assert expected in printed_text
    assert "Copynames" not in printed_text
