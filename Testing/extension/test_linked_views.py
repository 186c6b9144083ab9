"""The plot, the Data module, kept results, privacy, and the panel's size on a laptop."""

import slicer

from RadiomicStabilityLib.workflows.demo import write_cohort
from RadiomicStabilitySlicer.logic.measurements import get_displayed_subject
from RadiomicStabilitySlicer.scene import contours, managed_nodes, state, tables
from Testing.extension import scenes
from Testing.slicer_host.window import PANEL_SIZE


def apply_quickly(window, **entries):
    for name, value in {"readersCount": 2, "noiseCount": 0, **entries}.items():
        window.enter(name, value)
    window.click("applyButton")
    window.wait()


def test_click_on_plot_point_shows_subject_and_contour(host, window, tmp_path):
    window.open_tab("Study")
    window.enter("manifestPath", write_cohort(tmp_path, subjects=3, read_twice=0))
    window.enter("readersCount", 2)
    window.click("runButton")
    window.wait()
    assert window.is_in_view("table")
    window.click_cell("shape_VoxelVolume")
    series = host.util.getNode("Simulated readers")
    labels = series.GetTableNode().GetTable().GetColumnByName("label")
    host.app.layout_manager.plotWidget(0).plotView().click_point(series, 3)
    subject, name = labels.GetValue(3).split()
    assert (subject, name) == ("synthetic-002", "contour_02")
    assert get_displayed_subject(window.widget.panel.study.results.result) == subject
    display = managed_nodes.get_latest_node(contours.ROLE).GetDisplayNode()
    assert display.GetSegmentOpacity2DFill(name) > display.GetSegmentOpacity2DFill("contour_01")
    assert window.text("captionLabel").startswith("synthetic-002, contour_02: ")


def test_each_click_shows_its_own_point(host, window, logic):
    """VTK's chart retains the selection of every series that was clicked."""
    logic.loadSample()
    apply_quickly(window, noiseCount=2, rescanCount=0)
    view = host.app.layout_manager.plotWidget(0).plotView()
    for title, index, name in (
        ("Simulated readers", 1, "contour_02"),
        ("Added noise", 0, "noise_01"),
        ("Simulated readers", 0, "contour_01"),
    ):
        view.click_point(host.util.getNode(title), index)
        assert window.text("captionLabel").startswith(f"{name}: ")


def test_outputs_are_grouped_under_their_patient(host, window, logic):
    volume, _ = logic.loadSample()
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = tree.CreateSubjectItem(tree.GetSceneItemID(), "Patient")
    tree.CreateItem(patient, volume)
    apply_quickly(window)
    (folder,) = {
        tree.GetItemParent(tree.GetItemByDataNode(managed_nodes.get_latest_node(role)))
        for role in (contours.ROLE, state.RESULT, tables.ROLE)
    }
    assert tree.GetItemParent(folder) == patient
    assert tree.GetItemName(folder) == "Synthetic lesion stability"
    table = host.table_view.GetTableNode()
    assert table.GetTable().GetColumnByName("source").GetValue(0) == "Simulated readers"


def test_kept_result_is_compared_with_next(host, window):
    scenes.load_nodule(host)

    def get_baseline():
        window.enter("searchEdit", "VoxelVolume")
        return window.get_cell(0, "Baseline")

    apply_quickly(window)
    kept = get_baseline()
    window.click("keepButton")
    window.check("segmentList", "r2")
    apply_quickly(window)
    window.choose("tableBox", "Comparison with kept")
    assert get_baseline() != kept == window.get_cell(0, "Kept baseline")
    assert float(window.get_cell(0, "Change")) > 0


def test_segment_names_are_not_written_by_default(host, logic, tmp_path):
    volume, segmentation = logic.loadSample()
    segmentation.GetSegmentation().GetNthSegment(1).SetName("GTV Jane Doe")
    options = {"features": ["firstorder_Mean"], "perturbations": {"readers": 2}}
    logic.assessCase(volume, segmentation, None, "readers", tmp_path / "case", **options)
    logic.addToStudy(tmp_path / "cohort.csv", "P1", volume, segmentation, None, "lesions")
    assert (tmp_path / "case" / "report.html").exists()
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"Jane" in file.read_bytes()] == []


def test_panel_fits_laptop(window, logic):
    volume, _ = logic.loadSample()
    volume.SetName("A_very_long_series_description_" * 5)
    assert window.is_in_view("applyButton")
    min_width = window.frame.minimumSizeHint().width()
    window.click("extractButton")
    window.wait()
    assert window.is_in_view("table")
    table, column = window.find("table"), window.list_headings().index("Value")
    assert table.columnViewportPosition(column + 1) <= table.viewport().width()
    window.preview()
    assert window.frame.width() <= PANEL_SIZE[0]
    apply_quickly(window)
    assert window.frame.width() <= PANEL_SIZE[0]
    assert window.is_in_view("summaryLabel")
    assert window.frame.minimumSizeHint().width() == min_width
    assert window.is_in_view("table")
    window.table()
    table = window.find("table")
    assert table.columnWidth(0) >= table.fontMetrics().horizontalAdvance(
        "gldm_LargeDependenceHighGrayLevelEmphasis"
    )
    window.open_tab("Study")
    assert window.is_in_view("runButton")


def test_table_has_every_visible_cell_after_resize(window, logic):
    logic.loadSample()
    apply_quickly(window)
    window.choose("tableBox", "Feature values")
    window.scroll_area.setFixedSize(3600, 1200)
    assert window.is_in_view("table")
    table = window.find("table")
    last_column = table.columnAt(table.viewport().width() - 1)
    assert last_column > 17
    assert all(table.item(0, column) for column in range(last_column + 1))


def test_status_and_results_are_in_view(window, logic):
    logic.loadSample()
    window.preview()
    assert window.is_in_view("statusLabel")
    for name in ("classList", "paramsPath"):
        window.use(name)
    assert not window.is_in_view("applyButton")
    window.scroll_area.ensureWidgetVisible(window.find("applyButton"))
    apply_quickly(window)
    assert window.is_in_view("summaryLabel")
    assert window.is_in_view("table")
