"""Clicks through This patient on real data. Expected numbers come from the library on the files."""

from itertools import combinations, count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import slicer

from RadiomicStabilityLib.imaging.read import read_grid, read_mask
from RadiomicStabilityLib.protocols.registry import PROTOCOLS
from RadiomicStabilitySlicer.scene import contours, inputs, managed_nodes, tables, volumes
from RadiomicStabilitySlicer.worker import step_runner
from Testing.extension import scenes
from Testing.helpers import requirements
from Testing.slicer_host.window import wait_until

YELLOW, BLUE = (contours.get_style(kind)[1] for kind in ("original", "contour"))


def read_displayed_masks(volume):
    return inputs.read_segment_masks(managed_nodes.get_latest_node(contours.ROLE), volume)


def click_apply(window):
    window.click("applyButton")
    window.wait()
    return window.widget.panel.patient.results.result


def get_plotted_series(host):
    chart = host.views["PlotView1"].node.GetPlotChartNode()
    series = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))
    return {
        item.GetName(): host.util.arrayFromTableColumn(item.GetTableNode(), "y") for item in series
    }


def test_four_raters_from_preview_to_plot(host, window, logic):
    volume, segmentation = scenes.load_nodule(host)
    before, red = segmentation.GetSegmentation().GetMTime(), host.views["Red"]
    window.choose("meaningBox", "Several raters")
    assert window.list_entries("segmentList") == dict.fromkeys(scenes.RATERS, True)
    window.click("namesCheck")
    window.preview()
    previewed = read_displayed_masks(volume)
    result = click_apply(window)

    image, files = scenes.get_nodule_files()
    expected = scenes.call_library(
        logic, "assess_case", image=image, mask=files, names=scenes.RATERS, masks_are="readers"
    )
    pd.testing.assert_frame_equal(result.sensitivity, expected.sensitivity, rtol=1e-9)
    measured = expected.contours("case")
    assert (
        previewed.keys()
        == read_displayed_masks(volume).keys()
        > {"original", "original r4", "contour_01"}
    )
    for drawn in (previewed, read_displayed_masks(volume)):
        assert all(mask.is_equal(measured[name]) for name, mask in drawn.items())
    assert segmentation.GetSegmentation().GetMTime() == before

    # The table starts on the real raters, whose volumes can be counted in the files.
    voxel = np.prod(sitk.ReadImage(image).GetSpacing())
    sizes = [
        voxel * np.count_nonzero(sitk.GetArrayFromImage(sitk.ReadImage(file))) for file in files
    ]
    table = window.table()
    assert len(table["Feature"]) == host.table_view.GetTableNode().GetNumberOfRows() == 107
    row = table["Feature"].index("shape_VoxelVolume")
    assert table["CV"][row] == f"{np.std(sizes, ddof=1) / np.mean(sizes):.1%}"
    assert table["Baseline"][row] == f"{sizes[0]:.4g}"

    window.click_cell("shape_VoxelVolume")
    largest_change = max(
        previewed, key=lambda name: abs(previewed[name].count - previewed["original"].count)
    )
    assert largest_change in window.text("captionLabel")
    assert get_plotted_series(host)["Raters"] == pytest.approx(sizes[1:])
    assert get_plotted_series(host)["Largest change"][0] == pytest.approx(
        voxel * previewed[largest_change].count
    )
    assert scenes.find_colored_pixels(host.views["PlotView1"].render(), contours.HIGHLIGHT).any()
    window.check("kindList", "Baseline", False)
    for kind in {"Raters", "Simulated readers"}:
        window.check("kindList", kind, (kind == "Raters") == largest_change.startswith("original"))
    pink = scenes.find_colored_pixels(picture := red.render(), contours.HIGHLIGHT)
    mask_array = scenes.find_mask_pixels(previewed[largest_change], red, picture)
    assert (pink & mask_array).sum() > 0.75 * mask_array.sum()
    assert (pink & ~mask_array).sum() < 0.02 * mask_array.sum()


def test_sorting_searching_and_filtering(host, window):
    scenes.load_nodule(host)
    result = click_apply(window)
    window.click_heading("Baseline")
    values = [float(text) for text in window.table()["Baseline"]]
    assert values == sorted(values)
    window.click_heading("Baseline")
    assert [float(text) for text in window.table()["Baseline"]] == values[::-1]
    window.choose("classBox", "ngtdm")
    assert len(window.table()["Feature"]) == 5
    window.enter("searchEdit", "CONTRAST")
    window.choose("binningBox", "16 bins")
    window.choose("sourceBox", "Added noise")
    assert window.table()["Feature"] == ["ngtdm_Contrast"]
    expected_values = (
        "feature == 'original_ngtdm_Contrast' and binning == 'count=16' and source == 'noise'"
    )
    node = host.table_view.GetTableNode()
    (expected_sd,) = result.sensitivity.query(expected_values)["sd"]
    assert node.GetTable().GetColumnByName("sd").GetValue(0) == f"{expected_sd:.4g}"
    window.enter("searchEdit", "no such (feature")
    assert window.table()["Feature"] == []
    for title in ("Feature values", "Perturbations", "Problems and notes"):
        window.choose("tableBox", title)
        window.enter("searchEdit", "")
    assert len(managed_nodes.find_nodes(tables.ROLE)) == 1


def test_oblique_mr_under_transform_matches_library(host, window, logic):
    directory = requirements.require_data("formats/nifti_oblique")
    image, file = directory / "image.nii.gz", directory / "GTV_Mass.nii.gz"
    volume, segmentation = scenes.load_nodes(host, image, [file], ["Mass"])
    scenes.apply_transform(matrix := scenes.make_rigid_matrix(), volume, segmentation)
    for name, value in {"readersCount": 2, "noiseCount": 0, "binCountsEdit": "32"}.items():
        window.enter(name, value)
    window.preview()
    window.check("kindList", "Simulated", False)
    for view in ("Red", "Green", "Yellow"):
        scenes.assert_outlined(
            host.views[view], YELLOW, [read_mask(file, read_grid(image))], matrix
        )
    options = {"bin_counts": [32], "perturbations": {"readers": 2, "noise_draws": 0}}
    expected = scenes.call_library(logic, "assess_case", image=image, mask=file, **options)
    # NIfTI keeps its geometry in single precision.
    pd.testing.assert_frame_equal(click_apply(window).features, expected.features, rtol=1e-6)


def test_layered_segments_as_lesions_match_library(host, window, logic):
    directory = requirements.require_data("formats/slicer_seg_nrrd")
    image, file = directory / "CTChest4.nrrd", directory / "SegmentationOverlapping.seg.nrrd"
    volume = host.load_volume(image)
    names = list(inputs.get_segment_names(host.load_segmentation(file)).values())
    window.choose("meaningBox", "Separate lesions")
    for name, value in {"readersCount": 3, "noiseCount": 0, "binCountsEdit": "16; 32"}.items():
        window.enter(name, value)
    window.preview()
    previewed = read_displayed_masks(volume)
    result = click_apply(window)
    options = {"bin_counts": [16, 32], "perturbations": {"readers": 3, "noise_draws": 0}}
    expected = scenes.call_library(
        logic, "assess_case", image=image, mask=file, segment=names, masks_are="lesions", **options
    )
    pd.testing.assert_frame_equal(result.features, expected.features, rtol=1e-9)
    assert len(previewed) > len(names)
    for name, mask in previewed.items():
        lesion, variant = name.split(": ")
        assert mask.is_equal(expected.contours("case", lesion)[variant])
    window.choose("sourceBox", "Binning")
    rows = expected.stability.query("source == 'binning' and binning == 'count=16'")
    assert window.table()["ICC"] == ["" if np.isnan(icc) else f"{icc:.3f}" for icc in rows["icc"]]


def test_preview_updates_with_sizes(host, window):
    volume, _ = scenes.load_nodule(host)
    red = host.views["Red"]
    window.enter("readersCount", 2)
    window.preview()
    nodes = slicer.mrmlScene.GetNumberOfNodes()
    window.check("kindList", "Baseline", False)
    scenes.assert_outlined(
        red, BLUE, [read_displayed_masks(volume)[f"contour_0{n}"] for n in (1, 2)]
    )
    assert not scenes.find_colored_pixels(red.render(), YELLOW).any()
    assert scenes.find_colored_pixels(host.views["1"].render(), YELLOW).sum() == 0

    window.enter("readersCount", 0)
    window.enter("erodeSpin", 1.5)
    window.wait()
    assert window.list_entries("kindList") == {"Baseline (1)": False, "Eroded masks (1)": True}
    assert (
        0
        < read_displayed_masks(volume)["erosion_1.5mm"].count
        < read_displayed_masks(volume)["original"].count
    )
    scenes.assert_outlined(
        red, contours.get_style("erosion")[1], [read_displayed_masks(volume)["erosion_1.5mm"]]
    )
    window.check("kindList", "Baseline")
    window.check("kindList", "Eroded masks", False)
    surface = host.views["1"].render().astype(int)
    assert 0.1 < (surface[..., 0] > surface[..., 2] + 30).mean() < 0.6
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes

    window.enter("erodeSpin", 25.0)
    window.wait()
    assert "1 more would be empty" in window.text("statusLabel")
    window.enter("readersCount", 1)
    window.wait()
    assert "0, or an integer of at least 2" in window.text("statusLabel")
    assert contours.get_displayed_kinds() == {}


def test_agreement_overlay_counts_contours_and_restores_foreground(host, window):
    volume, _ = scenes.load_nodule(host)
    layers = host.views["Red"].logic.GetSliceCompositeNode()
    slicer.util.setSliceViewerLayers(foreground=volume, foregroundOpacity=0.2)
    window.choose("meaningBox", "Several raters")
    window.enter("readersCount", 0)
    window.preview()
    plain = host.views["Red"].render()
    window.click("agreementCheck")
    votes = sum(
        sitk.GetArrayFromImage(sitk.ReadImage(f)) != 0 for f in scenes.get_nodule_files()[1]
    )
    fraction = host.util.arrayFromVolume(managed_nodes.get_latest_node(volumes.AGREEMENT))
    assert np.array_equal(fraction[fraction > 0], 25 * votes[votes > 0])
    assert (host.views["Red"].render() != plain).any(axis=-1).mean() > 0.1
    window.click("agreementCheck")
    assert (layers.GetForegroundVolumeID(), layers.GetForegroundOpacity()) == (volume.GetID(), 0.2)


def test_selecting_feature_restores_measured_contours(host, window):
    volume, _ = scenes.load_nodule(host)
    measured = click_apply(window).contours("case")
    window.enter("seedCount", 5)
    window.preview()
    assert not read_displayed_masks(volume)["contour_01"].is_equal(measured["contour_01"])
    window.click_cell("shape_Sphericity")
    assert read_displayed_masks(volume)["contour_01"].is_equal(measured["contour_01"])


def test_settings_file_preview_matches_measurement(host, window, tmp_path):
    volume, _ = scenes.load_nodule(host)
    (file := tmp_path / "mine.yaml").write_text(
        "seed: 9\nperturbations: {readers: 3, erode_mm: [1]}"
    )
    window.enter("settingsPath", f'"{file}"')
    assert not window.is_visible("readersCount")
    window.preview()
    previewed, measured = read_displayed_masks(volume), click_apply(window).contours("case")
    assert set(previewed) == {"original", "contour_01", "contour_02", "contour_03", "erosion_1mm"}
    assert all(mask.is_equal(measured[name]) for name, mask in previewed.items())


def test_several_segments_as_one_lesion_are_merged(host, window):
    volume, _ = scenes.load_nodule(host)
    window.check("segmentList", "r3")
    window.preview()
    first, _, third, _ = (
        sitk.GetArrayFromImage(sitk.ReadImage(f)) for f in scenes.get_nodule_files()[1]
    )
    assert read_displayed_masks(volume)["original"].count == np.count_nonzero(first | third)
    assert "r1 + r3" in window.text("statusLabel")


def test_segment_list_tracks_segmentation(host, window):
    segments = scenes.load_nodule(host)[1].GetSegmentation()
    window.check("segmentList", "r2")
    segments.GetSegment("id_r2").SetName("second")
    segments.RemoveSegment("id_r1")
    segments.AddEmptySegment("new", "fifth")
    assert window.list_entries("segmentList") == {
        "second": True,
        "r3": False,
        "r4": False,
        "fifth": False,
    }


@pytest.mark.parametrize(
    ("control", "value", "message"),
    [
        ("binCountsEdit", "many", "Bin counts must be"),
        ("binCountsEdit", "1", "a bin count is from 2"),
        ("binWidthsEdit", "0,5", "can be read in two ways"),
        ("referencePath", "nowhere", "holds no finished result"),
    ],
)
def test_invalid_input_is_shown_in_status(host, window, control, value, message):
    window.click("applyButton")
    assert "Choose a volume and a segmentation" in window.text("statusLabel")
    scenes.load_nodule(host)
    window.enter(control, value)
    assert click_apply(window) is None
    assert message in window.text("statusLabel")
    assert host.dialogs == []


def test_settings_and_results_survive_a_saved_scene(host, window, logic, tmp_path):
    scenes.load_nodes(host, scenes.get_nodule_files("LIDC-IDRI-0014")[0], [], [])
    volume, segmentation = scenes.load_nodule(host)
    volume.SetName("selected")
    window.use("volumeSelector").setCurrentNode(volume)
    window.use("segmentationSelector").setCurrentNode(segmentation)
    window.choose("meaningBox", "Several raters")
    window.check("segmentList", "r2", False)
    window.enter("dilateSpin", 0.7)
    window.enter("subjectEdit", odd := "Zo\u00eb \"<&>' 100%20\\n")
    result = click_apply(window)
    table, drawn = window.table(), read_displayed_masks(volume)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))

    host.clear_scene()
    assert (window.find("dilateSpin").value(), window.list_entries("segmentList")) == (0, {})
    assert not window.is_visible("table")
    assert logic.lastResult() is None

    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert (window.find("dilateSpin").value(), window.text("subjectEdit")) == (0.7, odd)
    assert window.find("volumeSelector").currentNode().GetName() == "selected"
    assert window.list_entries("segmentList") == {"r1": True, "r2": False, "r3": True, "r4": True}
    assert window.table() == table
    pd.testing.assert_frame_equal(logic.lastResult().features, result.features, check_exact=True)
    reopened = read_displayed_masks(host.util.getNode("selected"))
    assert all(mask.is_equal(reopened[name]) for name, mask in drawn.items())
    window.click_cell("shape_VoxelVolume")
    assert "pink" in window.text("captionLabel")


def test_every_control_has_a_tooltip(window):
    from PySide6 import QtWidgets

    ends = ("Button", "Box", "Spin", "Count", "Edit", "Path", "Check", "Selector", "List")
    controls = [
        item
        for item in window.frame.findChildren(QtWidgets.QWidget)
        if item.objectName().endswith(ends) and item.objectName()[0].islower()
    ]
    assert len(controls) > 50
    assert [item.objectName() for item in controls if not item.toolTip()] == []


@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name != "standard"])
def test_other_protocols_are_previewed_and_measured(host, window, protocol):
    volume, _ = scenes.load_nodule(host)
    window.choose("meaningBox", "Several raters")
    window.choose("protocolBox", protocol)
    window.preview()
    previewed = read_displayed_masks(volume)
    result = click_apply(window)
    assert result.run["protocol"] == protocol
    assert window.table()["Feature"]
    assert previewed.keys() == read_displayed_masks(volume).keys()
    assert all(mask.is_equal(result.contours("case")[name]) for name, mask in previewed.items())


def test_too_many_contours_are_not_previewed(host, window):
    scenes.load_nodule(host)
    window.choose("meaningBox", "Separate lesions")
    window.enter("readersCount", 100)
    window.preview()
    assert "up to 300 contours" in window.text("statusLabel")
    assert contours.get_displayed_kinds() == {}


def test_undefined_feature_and_deleted_volume_are_handled(host, window):
    volume, _ = scenes.load_nodule(host)
    host.util.arrayFromVolume(volume)[:] = 7
    window.enter("noiseCount", 0)
    window.enter("rescanCount", 0)
    click_apply(window)
    slicer.mrmlScene.RemoveNode(volume)
    for feature, caption in {
        "firstorder_Skewness": "undefined",
        "firstorder_Mean": "No perturbation changes",
    }.items():
        window.click_cell(feature)
        assert caption in window.text("captionLabel")
        host.views["PlotView1"].render()


def test_reader_dice_and_rescans_are_previewed_and_measured(host, window):
    volume, _ = scenes.load_nodule(host)
    for name, value in {"readerDiceSpin": 0.7, "rescanCount": 2, "noiseCount": 0}.items():
        window.enter(name, value)
    window.preview()
    previewed = read_displayed_masks(volume)
    box = previewed["original"].grid.box
    arrays = [mask.get_array(box) for name, mask in previewed.items() if name != "original"]
    dices = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in combinations(arrays, 2)]
    assert np.mean(dices) == pytest.approx(0.7, abs=0.06)
    result = click_apply(window)
    assert previewed.keys() == read_displayed_masks(volume).keys()
    assert all(mask.is_equal(result.contours("case")[name]) for name, mask in previewed.items())
    assert (result.variants["source"] == "rescan").sum() == 2


def test_preview_with_parameter_file_needs_no_worker(host, window, logic, tmp_path, monkeypatch):
    volume, _ = scenes.load_nodule(host)
    (tmp_path / "params.yaml").write_text(
        "featureClass: {firstorder: [Mean]}\n"
        "setting: {resampledPixelSpacing: [1, 1, 1], normalize: true, force2D: true}"
    )
    sizes = {"dilateSpin": 2, "smoothSpin": 1, "rotateSpin": 20, "translateSpin": 1}
    for name, value in {"paramsPath": tmp_path / "params.yaml", "readersCount": 3, **sizes}.items():
        window.enter(name, value)
    with monkeypatch.context() as patch:
        patch.setattr(logic.worker, "submit", None)
        window.preview()
    previewed = read_displayed_masks(volume)
    measured = click_apply(window).contours("case")
    assert previewed.keys() == read_displayed_masks(volume).keys() > {"rotation_+20deg"}
    assert all(mask.is_equal(measured[name]) for name, mask in previewed.items())


def test_many_contours_are_drawn_between_events(host, window, monkeypatch):
    volume, _ = scenes.load_nodule(host)
    monkeypatch.setattr(contours, "MAX_SURFACES", 5)
    # Each reading of this clock advances it, so that a time slice has one step.
    clock = SimpleNamespace(perf_counter=count(step=0.6 * step_runner.TIME_SLICE_SECONDS).__next__)
    monkeypatch.setattr(step_runner, "time", clock)
    window.click("previewButton")
    wait_until(contours.get_displayed_kinds)
    assert len(contours.get_displayed_kinds()) < 13
    window.wait()
    assert len(read_displayed_masks(volume)) == 13
    display = managed_nodes.get_latest_node(contours.ROLE).GetDisplayNode()
    assert display.GetSegmentOpacity2DFill("original") == 0

    window.click("applyButton")
    wait_until(lambda: window.text("statusLabel") == "Drawing the contours")
    window.click("cancelButton")
    assert contours.get_displayed_kinds() == {}
    assert window.find("applyButton").isEnabled()
