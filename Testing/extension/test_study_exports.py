"""The Study tab's substudies, matrix for a new cohort, mask export and comparison of settings."""

import pandas as pd
import pytest
import SimpleITK as sitk

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.workflows.demo import write_cohort
from Testing.helpers.cohorts import read_rows, write_rows

SETTINGS = """
features: [firstorder_Mean, shape_VoxelVolume]
perturbations: {readers: 2, noise_draws: 0, rescan_draws: 0}
reader_dice: 0.95
threshold: 0.1
workers: 1
"""


def click_with_cohort(window, directory, button, settings=SETTINGS):
    (directory / "settings.yaml").write_text(settings)
    window.open_tab("Study")
    window.enter("manifestPath", write_cohort(directory, subjects=6, read_twice=0))
    window.enter("settingsPath", directory / "settings.yaml")
    window.click(button)
    window.wait()


def test_matrix_and_masks_are_exported(host, window, tmp_path):
    click_with_cohort(window, tmp_path, "runButton")
    expected = rs.load_result(tmp_path / "manifest-standard").get_matrix()
    window.click("extractCohortButton")
    window.wait()
    actual = pd.read_csv(tmp_path / "manifest-matrix-1.csv")
    assert expected.size
    assert actual[expected.columns].to_numpy() == pytest.approx(expected.to_numpy())
    host.answers.append(str(tmp_path))
    window.click("exportMasksButton")
    window.wait()
    # Each subject has its own mask, and two simulated readers at each of three Dice values.
    assert len(pd.read_csv(tmp_path / "stability-masks-1" / "manifest.csv")) == 6 * 7


def test_each_region_is_displayed_separately(window, tmp_path):
    regions = "regions: {tumor: {}, ring: {inner_mm: 0, outer_mm: 3}}"
    click_with_cohort(window, tmp_path, "runButton", SETTINGS + regions)
    features = rs.load_result(tmp_path / "manifest-standard").features
    for region in ("ring", "tumor"):
        window.choose("substudyBox", region)
        window.click_cell("firstorder_Mean")
        window.click("mostMovedButton")
        assert "pink" in window.text("captionLabel")
        window.choose("tableBox", "Feature values")
        expected = features.loc[features["region"] == region, "original_firstorder_Mean"].iloc[0]
        assert window.get_cell(0, "firstorder_Mean") == f"{expected:.4g}"


def test_each_time_point_and_their_change_are_displayed(host, window, tmp_path):
    """Subject n's second scan is its first plus n, so its mean changes by n."""
    first_rows, later_rows = read_rows(write_cohort(tmp_path, subjects=6, read_twice=0)), []
    for number, row in enumerate(first_rows, 1):
        file = str(tmp_path / f"later-{number}.nrrd")
        sitk.WriteImage(sitk.ReadImage(row["image"], sitk.sitkFloat64) + number, file)
        later_rows.append(row | {"image": file, "timepoint": "week 10"})
    rows = [row | {"timepoint": "week 2"} for row in first_rows] + later_rows
    (tmp_path / "settings.yaml").write_text(SETTINGS)
    window.open_tab("Study")
    window.enter("manifestPath", write_rows(tmp_path / "visits.csv", rows))
    window.enter("settingsPath", tmp_path / "settings.yaml")
    window.click("runButton")
    window.wait()
    for timepoint, row in (("week 10", later_rows[2]), ("week 2", first_rows[2])):
        window.choose("substudyBox", timepoint)
        window.click_cell("firstorder_Mean")
        window.choose("subjectBox", row["subject"])
        actual = host.util.arrayFromVolume(host.util.getNode(row["subject"]))
        assert (actual == sitk.GetArrayFromImage(sitk.ReadImage(row["image"]))).all()
    window.choose("substudyBox", "delta")
    window.click_cell("firstorder_Mean")
    series = host.util.getNode("Simulated readers")
    baselines = host.util.arrayFromTableColumn(series.GetTableNode(), "x")
    assert set(baselines.round(6)) == {1, 2, 3, 4, 5, 6}
    host.app.layout_manager.plotWidget(0).plotView().click_point(series, 0)
    assert window.text("captionLabel").endswith("baseline 1.")


def test_compare_lists_ranked_candidates(window, tmp_path):
    click_with_cohort(window, tmp_path, "compareButton")
    expected = pd.read_csv(tmp_path / "manifest-compare-1" / "comparison.csv")
    assert window.table()["Candidate"] == list(expected["candidate"])
