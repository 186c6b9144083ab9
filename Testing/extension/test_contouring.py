"""Editing, the watch list, plain extraction, label maps and the Segment Statistics plug-in."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import slicer
from SegmentStatistics import SegmentStatisticsLogic

from RadiomicStabilityLib.imaging import Mask
from RadiomicStabilitySlicer.logic.jobs import get_sensitivity_worker
from RadiomicStabilitySlicer.scene import contours, inputs
from Testing.extension import scenes
from Testing.slicer_host.window import CASE_SENSITIVE, wait_until


def read_nodule_arrays():
    """Return the image, the raters' masks and the voxel volume, read with SimpleITK."""
    image, files = scenes.get_nodule_files()
    voxels, *masks = (sitk.GetArrayFromImage(sitk.ReadImage(file)) for file in (image, *files))
    return voxels, [mask != 0 for mask in masks], np.prod(sitk.ReadImage(image).GetSpacing())


def read_watch_list(window):
    window.wait()
    table = window.find("watchTable")
    return {
        table.item(row, 0).text(): [table.item(row, column).text() for column in (1, 2, 3)]
        for row in range(table.rowCount())
    }


def test_watch_list_follows_edit_in_segment_editor(host, window, logic):
    volume, segmentation = scenes.load_nodule(host)
    voxels, (first, second, *_), _ = read_nodule_arrays()
    window.enter("readersCount", 3)
    window.click("watchButton")
    assert read_watch_list(window)["firstorder_Mean"][0] == f"{voxels[first].mean():.4g}"

    window.click("editButton")
    editor = host.segment_editor
    assert host.opened == ["SegmentEditor"]
    assert (editor.segmentation, editor.volume, editor.segment_id) == (
        segmentation,
        volume,
        "id_r1",
    )
    stroke = Mask.from_array(second, inputs.read_volume_node(volume).grid)
    editor.paint(contours.create_segment(stroke, "", (0, 0, 0)).GetRepresentation(inputs.LABELMAP))
    rows = read_watch_list(window)
    assert (second & ~first).any()
    assert rows["firstorder_Mean"][0] == f"{voxels[first | second].mean():.4g}"
    result = logic.assessCase(volume, segmentation, "r1", perturbations={"readers": 3})
    expected = result.sensitivity.query("feature == 'original_shape_VoxelVolume'")["cv"].max()
    assert rows["shape_VoxelVolume"][2] == f"{expected:.1%}"

    window.enter("watchSearchEdit", "SPHERIC")
    window.check("watchList", "shape_Sphericity")
    assert "shape_Sphericity" in read_watch_list(window)
    segmentation.GetSegmentation().RemoveAllSegments()
    assert read_watch_list(window) == {}
    assert "Choose at least one segment" in window.text("watchLabel")


def test_watch_list_does_not_wait_for_sensitivity(host, window):
    volume, _ = scenes.load_nodule(host)
    voxels, (first, second, *_), _ = read_nodule_arrays()
    window.click("watchButton")
    window.click("editButton")
    worker = get_sensitivity_worker()
    wait_until(lambda: worker.pid)
    os.killpg(worker.pid, signal.SIGSTOP)  # As a long job would, it delays the sensitivity.
    stroke = Mask.from_array(second, inputs.read_volume_node(volume).grid)
    segment = contours.create_segment(stroke, "", (0, 0, 0))
    host.segment_editor.paint(segment.GetRepresentation(inputs.LABELMAP))
    table, expected = window.find("watchTable"), f"{voxels[first | second].mean():.4g}"
    wait_until(lambda: table.findItems(expected, CASE_SENSITIVE), seconds=60)
    table.parentWidget().parentWidget().close()
    assert worker.pid is None


def test_extract_uses_classes_filters_and_resampling(host, window, tmp_path):
    scenes.load_nodule(host)
    voxels, masks, _ = read_nodule_arrays()
    window.choose("meaningBox", "Several raters")
    for name in ("shape", "glcm", "gldm", "glrlm", "glszm", "ngtdm"):
        window.check("classList", name, False)
    window.check("filterList", "LoG")
    window.click("extractButton")
    assert "needs LoG sigmas" in window.text("statusLabel")
    window.enter("sigmasEdit", "2")
    window.click("extractButton")
    window.wait()
    assert window.text("statusLabel").startswith("1 = r1, 2 = r2")
    assert "log-sigma-2-0-mm-3D_firstorder_Mean" in window.table()["Feature"]
    host.answers.append(str(tmp_path))
    window.click("exportButton")
    exported = pd.read_csv(tmp_path / "stability-tables-1" / "features.csv")
    assert exported.shape == (4, 2 + 2 * 18)
    assert list(exported["mask"]) == [1, 2, 3, 4]
    assert list(exported["original_firstorder_Mean"]) == pytest.approx(
        [voxels[mask].mean() for mask in masks]
    )

    window.check("classList", "shape")
    window.enter("spacingEdit", "3")
    window.click("extractButton")
    window.wait()
    window.enter("searchEdit", "VoxelVolume")
    assert {float(text) % 27 for text in window.table()["Value"]} == {0}


def test_label_map_volume_is_accepted(host, window):
    image, _ = scenes.get_nodule_files()
    volume = host.load_volume(image)
    _, (mask, *_), voxel_volume = read_nodule_arrays()
    labels = np.where(mask, 7, 0).astype(np.int16)
    labels[:2, :3, :4] = 2
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    node.CopyOrientation(volume)
    slicer.util.updateVolumeFromArray(node, labels)
    assert window.list_entries("segmentList") == {"Label 2": True, "Label 7": False}
    assert not window.find("editButton").isEnabled()
    window.choose("meaningBox", "Separate lesions")
    window.click("extractButton")
    window.wait()
    window.enter("searchEdit", "VoxelVolume")
    actual = list(map(float, window.table()["Value"]))
    assert actual == pytest.approx([24 * voxel_volume, mask.sum() * voxel_volume], rel=1e-3)


def test_segment_statistics_plugin_adds_requested_keys(host, logic):
    volume, segmentation = scenes.load_nodule(host)
    (plugin,) = (plugin_class() for plugin_class in SegmentStatisticsLogic.registeredPlugins)
    node = plugin.parameterNode = slicer.vtkMRMLScriptedModuleNode()
    node.SetParameter("ScalarVolume", volume.GetID())
    node.SetParameter("Segmentation", segmentation.GetID())
    assert plugin.computeStatistics("id_r2") == {}
    for key in ("firstorder_Mean", "shape_VoxelVolume_cv"):
        node.SetParameter(f"{type(plugin).__name__}.{key}.enabled", "True")
    voxels, masks, _ = read_nodule_arrays()
    rows = logic.assessCase(volume, segmentation, "r2").sensitivity
    assert plugin.computeStatistics("id_r2") == pytest.approx(
        {
            "firstorder_Mean": voxels[masks[1]].mean(),
            "shape_VoxelVolume_cv": 100
            * rows.query("feature == 'original_shape_VoxelVolume'")["cv"].max(),
        }
    )
    assert plugin.getMeasurementInfo("shape_VoxelVolume_cv")["units"] == "%"
    segmentation.GetSegmentation().AddEmptySegment("empty")
    assert plugin.computeStatistics("empty") == {}
