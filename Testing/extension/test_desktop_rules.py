"""Behavior that depends on the desktop application: its startup, layouts, views and selectors."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import slicer

from RadiomicStabilitySlicer.scene import contours, managed_nodes, surface, views
from Testing.extension import scenes

LAYOUTS = slicer.vtkMRMLLayoutNode


def run_script(tmp_path, text, *arguments, **environment):
    (script := tmp_path / "script.py").write_text(text)
    command = scenes.build_headless_command(script, *arguments)
    subprocess.run(command["args"], env=command["env"] | environment, check=True)


def run_in_new_host(tmp_path, text):
    """Run `text` in a host with a window, where no module is loaded."""
    prologue = "import slicer\nfrom Testing.slicer_host.application import Host\nhost = Host()\n"
    epilogue = "\nassert not (faults := host.take_faults()), faults\n"
    environment = scenes.build_headless_command("")["env"]
    command = [scenes.PYTHON, "-P", "-c", prologue + text + epilogue]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)


def test_module_opens_before_startup_completes_and_reloads(tmp_path):
    run_in_new_host(tmp_path, LATE_MODULE)


LATE_MODULE = """
import sys
from Testing.slicer_host.window import Window

sys.executable = host.executable
module = host.load_module("RadiomicStability", emit_startup=False)
window = Window(host, module.RadiomicStabilityWidget)
assert list(host.samples) == [("Radiomic Stability", "Synthetic lesion")]
assert window.widget.logic.worker.pid
host.app.startupCompleted.emit()

panel_class = type(window.widget.panel)
window.widget.onReload()
window.close()
window = Window(host, module.RadiomicStabilityWidget)
assert type(window.widget.panel) is not panel_class
window.close()
"""


def test_saved_scene_has_views_without_the_module(host, window, logic, tmp_path):
    logic.loadSample()
    window.click("applyButton")
    window.wait()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    run_in_new_host(
        tmp_path,
        f"assert slicer.mrmlScene.ReadFromMRB({str(tmp_path / 'scene.mrb')!r}, True)\n"
        "assert 'vtkMRMLSliceNode' in host.layout.GetCurrentLayoutDescription()",
    )


def test_exit_restores_user_layout(host, window, logic):
    built_in = host.layout.GetLayoutDescription(views.LAYOUT_ID)
    host.layout.SetViewArrangement(LAYOUTS.SlicerLayoutOneUpRedSliceView)
    logic.showTable(pd.DataFrame({"value": [1.0]}))
    assert host.layout.GetCurrentLayoutDescription() == views.LAYOUT
    window.widget.exit()
    assert host.layout.GetViewArrangement() == LAYOUTS.SlicerLayoutOneUpRedSliceView
    assert host.layout.GetLayoutDescription(views.LAYOUT_ID) == built_in
    window.widget.enter()
    assert host.layout.GetCurrentLayoutDescription() == views.LAYOUT
    host.layout.SetViewArrangement(LAYOUTS.SlicerLayoutOneUp3DView)
    window.widget.exit()
    assert host.layout.GetViewArrangement() == LAYOUTS.SlicerLayoutOneUp3DView


def test_table_view_fits_columns_of_each_table(host, window, logic):
    logic.showTable(pd.DataFrame({"a": ["b"]}))
    logic.showTable(pd.DataFrame({"feature": [name := "log-sigma-2-0-mm-3D_glcm_Imc1"]}))
    view = host.table_widget.widget
    assert view.columnWidth(0) >= view.fontMetrics().horizontalAdvance(name)


def test_table_view_is_rounded_but_returned_node_is_not(host, window, logic):
    node = logic.showTable(pd.DataFrame({"cv": [0.123456789, None], "sd": [1 / 3, 2.0]}))
    view = host.table_widget.widget
    assert [view.horizontalHeaderItem(index).text() for index in (0, 1)] == ["CV", "SD"]
    cells = [[view.item(row, column).text() for column in (0, 1)] for row in (0, 1)]
    assert cells == [["12.3%", "0.3333"], ["", "2"]]
    assert host.util.arrayFromTableColumn(node, "sd")[0] == 1 / 3


def test_large_table_is_complete_but_view_gets_first_rows(host, window, logic):
    assert logic.showTable(pd.DataFrame({"value": range(8000)})).GetNumberOfRows() == 8000
    assert host.table_view.GetTableNode().GetNumberOfRows() == 500


def test_selectors_skip_outputs_after_patient_is_deleted(host, window, logic):
    nodes = logic.loadSample()
    window.preview()
    window.preview()
    for node in nodes:
        slicer.mrmlScene.RemoveNode(node)
    selectors = [window.find(name) for name in ("volumeSelector", "segmentationSelector")]
    assert [selector.currentNode() for selector in selectors] == [None, None]
    nodes = logic.loadSample()
    assert tuple(selector.currentNode() for selector in selectors) == nodes


def test_legend_title_is_wrapped_between_words():
    title = surface.wrap_legend_title("Change in gldm_LargeDependenceHighGrayLevelEmphasis\n(%)")
    assert title == "Change in gldm_\nLargeDependence\nHighGrayLevel\nEmphasis\n(%)"


def test_contours_enter_scene_complete(host, logic):
    segment_counts = []

    def record_segment_count(*_):
        if node := managed_nodes.get_latest_node(contours.ROLE):
            segment_counts.append(node.GetSegmentation().GetNumberOfSegments())

    tag = slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAddedEvent, record_segment_count)
    logic.preview(*scenes.load_nodule(host), "r1", perturbations={"readers": 5})
    slicer.mrmlScene.RemoveObserver(tag)
    assert set(segment_counts) == {6}


def test_second_wait_does_not_repeat_side_effects(logic):
    values = []
    job = logic.start("radstab", {"argv": ["--version"]}, lambda status: values.append(status) or 7)
    assert (job.wait(), job.wait(), values) == (7, 7, [0])


@pytest.mark.skipif(sys.platform != "linux", reason="the rules read /proc")
def test_study_runs_under_windows_rules(tmp_path):
    run_script(tmp_path, WINDOWS_STUDY, os.fspath(tmp_path), WINDOWS_RULES="paths,files,spawn")


WINDOWS_STUDY = """
import sys
from pathlib import Path

import slicer

from RadiomicStability import RadiomicStabilityLogic

logic, directory = RadiomicStabilityLogic(), Path(sys.argv[1])
nodes = logic.loadSample()
for subject in "AB":
    logic.addToStudy(directory / "cohort.csv", subject, *nodes, segmentsAre="readers")
for threshold in (0.9, 0.8):
    options = {"workers": 2, "report": False, "threshold": threshold}
    assert logic.runStudy(directory / "cohort.csv", directory / "out", **options).failed_rows == 0
slicer.util.exit(0)
"""


def test_messages_are_translated(host, window, monkeypatch):
    monkeypatch.setitem(host.translations, "Choose a volume and a segmentation.", "Choisissez.")
    window.click("applyButton")
    assert window.text("statusLabel") == "\u26a0 Choisissez."


def test_message_literals_go_through_tr(module):
    package = Path(module.__file__).with_name("RadiomicStabilitySlicer")
    calls = [
        (ast.unparse(node.func).rpartition(".")[2], argument)
        for file in package.glob("[lsw]*/*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        for argument in node.args
    ]
    translated = [argument for name, argument in calls if name == "_"]
    assert len(translated) > 100
    assert all(isinstance(argument, ast.Constant) for argument in translated)
    untranslated = [
        ast.unparse(argument)
        for name, argument in calls
        if name in ("InputError", "WorkerError", "set_status")
        and isinstance(argument, ast.Constant | ast.JoinedStr)
        and re.search(r"[a-z] [a-z]", ast.unparse(argument))
    ]
    assert untranslated == []
