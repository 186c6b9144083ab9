"""Times the actions of the tab This patient, and the logic's calls in the Python console."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import slicer
from PySide6.QtTest import QTest

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.imaging import Mask
from Testing.benchmarks import slicer_inputs as inputs
from Testing.benchmarks.slicer_clock import REPEAT_COUNT, print_median
from Testing.benchmarks.slicer_study import time_save_and_reopen, time_table_actions
from Testing.helpers import requirements
from Testing.slicer_host.window import wait_until

FEATURES = ("glcm_Contrast", "firstorder_Mean")


def load_patient(size, host):
    """Return the image and mask files, and their nodes."""
    image, mask = map(requirements.require_data, inputs.PATIENTS[size])
    return (image, mask), (host.load_volume(image), host.load_segmentation(mask))


def time_targets(session):
    """The previews, the watch list and the largest table, on the large lesion."""
    window, clock = session.window, session.clock
    _, nodes = load_patient("large", window.host)
    session.enter_parameter_file()
    time_previews(window, clock)
    clock.time_once("Apply, the first", window.click, "applyButton")
    clock.time_once("Open the table Feature values", window.choose, "tableBox", "Feature values")
    clock.time_once("Open the table Sensitivity", window.choose, "tableBox", "Sensitivity")
    clock.time_once("Fill the table view with 500 rows", window.choose, "sourceBox", "All")
    time_watch_list(window, clock, *nodes)


def time_previews(window, clock):
    clock.time_once("Preview, the first", window.click, "previewButton")
    window.click("previewButton")
    clock.time_once("Preview", window.click, "previewButton")
    window.click("previewButton")
    reader_count = window.find("readersCount").value()
    window.enter("readersCount", 200)
    clock.time_once("Preview 200 readers", window.click, "previewButton")
    clock.time_once("Back to the default readers", window.enter, "readersCount", reader_count)


def time_watch_list(window, clock, volume, segmentation):
    from RadiomicStabilitySlicer.scene import contours
    from RadiomicStabilitySlicer.scene.inputs import LABELMAP, read_segment_masks
    from RadiomicStabilitySlicer.widgets.watch_list import SENSITIVITY_DELAY_MILLISECONDS

    clock.time_once("Watch, until the first SD", window.click, "watchButton")
    clock.time_once("Edit", window.click, "editButton")
    watch_list = window.widget.panel.patient.watch_list
    (mask,) = read_segment_masks(segmentation, volume).values()
    # Each stroke adds a plane of voxels within the lesion's bounding box.
    rows = iter(range(mask.voxels.shape[1]))

    def paint_and_wait():
        stroke = np.zeros_like(mask.voxels)
        stroke[:, next(rows)] = True
        segment = contours.create_segment(Mask(stroke, mask.grid, mask.start), "", (0, 0, 0))
        previous_values = watch_list.values
        window.host.segment_editor.paint(segment.GetRepresentation(LABELMAP))
        wait_until(lambda: watch_list.values is not previous_values)

    for title, pause in (
        ("Watch list follows an edit", window.wait),
        (
            "Watch list follows an edit during the SDs",
            partial(QTest.qWait, SENSITIVITY_DELAY_MILLISECONDS + 100),
        ),
    ):
        measurements = []
        for _ in range(REPEAT_COUNT):
            pause()
            measurements.append(clock.measure(title, paint_and_wait, waits_for_jobs=False))
        print_median(title, measurements)
    window.wait()
    clock.time_once("Watch list has the SDs after an edit", paint_and_wait)
    watch_list.hide()
    window.widget.enter()


def time_patient_tab(size, session):
    window, clock, scratch, host = session.window, session.clock, session.scratch, session.host
    files, nodes = load_patient(size, host)
    session.enter_parameter_file()
    time_previews(window, clock)
    clock.time_repeated("Change a size while previewing", window.enter, "seedCount", range(1, 9))
    clock.time_repeated("Agreement overlay", window.click, ["agreementCheck"])
    clock.time_repeated("Hide a kind", window.check, "kindList", "Simulated", (False, True))
    clock.time_once("Apply, the first", window.click, "applyButton")
    clock.time_once("Keep result", window.click, "keepButton")
    window.enter("seedCount", 0)
    extract = ["extract", *files, *session.flags]
    clock.time_once("Extract", window.click, "extractButton", command=extract)
    case = ["case", *files, *session.flags, "--out", scratch / "case"]
    clock.time_once("Apply", window.click, "applyButton", command=case)
    time_table_actions(session, "Baseline")
    clock.time_once("Influence map", window.click, "influenceCheck")
    clock.time_repeated("Another feature on the map", window.click_cell, FEATURES)
    clock.time_once("Influence map off", window.click, "influenceCheck")
    clock.time_once("Feature map", window.choose, "mapBox", "Feature map")
    clock.time_once("Map stability", window.choose, "mapBox", "Map stability")
    clock.time_once("Voxel map off", window.choose, "mapBox", "No voxel map")
    window.enter("manifestPath", scratch / "cohort.csv")
    window.enter("subjectEdit", "first")
    clock.time_once("Add to study", window.click, "addButton")
    time_selectors(window, clock)
    window.choose("segmentationSelector", nodes[1].GetName())
    window.click("applyButton")
    window.wait()
    time_watch_list(window, clock, *nodes)
    time_save_and_reopen(session)


def time_selectors(window, clock):
    clock.time_once("Automatic rater", window.click, "automaticButton")
    clock.time_repeated("Choose the segments' role", window.choose, "meaningBox", ("Sep", "Sev"))
    clock.time_repeated("Check a segment", window.check, "segmentList", "Auto", (False, True))
    nodes = window.host.util.getNodesByClass("vtkMRMLSegmentationNode")
    names = nodes[0].GetName(), nodes[-1].GetName()
    clock.time_repeated("Choose a node", window.choose, "segmentationSelector", names)
    clock.time_repeated("Choose a protocol", window.choose, "protocolBox", ("chain", "translation"))
    clock.time_once("Preview another protocol", window.click, "previewButton")
    clock.time_repeated("Switch tabs", window.open_tab, ("Study", "This patient"))
    window.open_tab("This patient")
    window.choose("protocolBox", "standard")


def time_console(size, session):
    """The logic's calls, each of which blocks until it is done."""
    clock, scratch, logic = session.clock, session.scratch, session.window.widget.logic
    files, nodes = load_patient(size, session.host)
    result = logic.assessCase(*nodes, **session.options)
    influence, feature = logic.mapInfluence(result, nodes[0]), f"original_{FEATURES[0]}"

    def time_call(call, *arguments, command=()):
        action = partial(call, **session.options)
        clock.time_once(call.__name__, action, *arguments, command=command)

    time_call(logic.extract, *nodes, command=["extract", *files, *session.flags])
    case = ["case", *files, *session.flags, "--out", scratch / "case"]
    time_call(logic.assessCase, *nodes, None, None, scratch / "own", command=case)
    time_call(logic.preview, *nodes)
    for call, *arguments in (
        (logic.mapInfluence, result, nodes[0]),
        (logic.showInfluence, influence, feature),
        (logic.showFeature, result, feature),
        (logic.showTable, result.sensitivity),
        (logic.lastResult,),
        (logic.delineate, *nodes),
        (logic.addToStudy, scratch / "cohort.csv", "first", *nodes),
        (logic.loadSample,),
        (logic.installPackages,),
    ):
        clock.time_once(call.__name__, call, *arguments)
    time_segment_statistics(clock, *nodes)
    manifest, out = session.write_manifest(size), scratch / "study"
    time_call(logic.checkStudy, manifest)
    time_call(logic.runStudy, manifest, out)
    clock.time_once("redoStudy", partial(logic.redoStudy, threshold=0.75), out, scratch / "redone")
    study = rs.load_result(out)
    clock.time_once("showSubject", logic.showSubject, study, study.metadata.lesions[0].subject)
    if size == "small":  # The other cohort has one rater.
        time_call(logic.calibrate, manifest, scratch / "fit.yaml")
    script = Path(sys.modules["RadiomicStability"].__file__).parent / "Resources" / "radstab.py"
    headless = [sys.executable, "-m", "Testing.slicer_host", script, *case[:-1], scratch / "bare"]
    run = partial(subprocess.run, check=True, capture_output=True)
    clock.time_once(
        "Headless case, with the host's start", run, headless, command=[*case, "--seed", 1]
    )


def time_segment_statistics(clock, volume, segmentation):
    from SegmentStatistics import SegmentStatisticsLogic

    (plugin,) = (plugin_class() for plugin_class in SegmentStatisticsLogic.registeredPlugins)
    node = plugin.parameterNode = slicer.vtkMRMLScriptedModuleNode()
    node.SetParameter("ScalarVolume", volume.GetID())
    node.SetParameter("Segmentation", segmentation.GetID())
    for key in plugin.keys:
        node.SetParameter(f"{type(plugin).__name__}.{key}.enabled", "True")
    segment_id = segmentation.GetSegmentation().GetNthSegmentID(0)
    clock.time_once("Segment Statistics, all keys", plugin.computeStatistics, segment_id)
