"""Times the actions of the tab Study, and of the tables that both tabs have."""

import shutil

import slicer

from Testing.benchmarks import slicer_inputs as inputs
from Testing.helpers import requirements
from Testing.slicer_host.window import wait_until

COMPARED_SUBJECT_COUNT = 10
"""Compare runs a study for each of its candidates."""


def time_study_tab(size, session):
    window, clock, scratch, flags = session.window, session.clock, session.scratch, session.flags
    window.open_tab("Study")
    session.enter_parameter_file()
    time_manifest_builder(size, session)
    window.enter("manifestPath", manifest := session.write_manifest(size))
    window.enter("outPath", scratch / "own")
    clock.time_once("Check", window.click, "checkButton", command=["check", manifest, *flags])
    run = ["run", manifest, *flags, "--out", scratch / "run"]
    clock.time_once("Run study", window.click, "runButton", command=run)
    clock.time_once("Run a finished study", window.click, "runButton", command=run)
    clock.time_once("Extract new cohort", window.click, "extractCohortButton")
    window.host.answers.append(str(scratch))
    clock.time_once("Export masks", window.click, "exportMasksButton")
    time_study_actions(scratch / "own", session)
    window.enter("outPath", scratch / "canceled")
    window.click("runButton")
    wait_until(lambda: any(scratch.glob("canceled/records/*")))
    clock.time_once("Cancel", window.click, "cancelButton")
    if size == "small":  # The other cohort has one rater.
        fit = ["calibrate", manifest, *flags, "--out", scratch / "fit.yaml"]
        clock.time_once("Calibrate", window.click, "calibrateButton", command=fit)
        window.enter("settingsPath", "")
    if not session.options:
        subset = inputs.write_manifest(inputs.COHORTS[size], scratch, 1, COMPARED_SUBJECT_COUNT)
        window.enter("manifestPath", subset)
        title = f"Compare, on {COMPARED_SUBJECT_COUNT} subjects"
        clock.time_once(title, window.click, "compareButton")


def time_manifest_builder(size, session):
    window, clock, scratch = session.window, session.clock, session.scratch
    files = sorted(requirements.require_data("formats/dicom_rtstruct/CT").rglob("*.dcm"))
    window.host.app.database.files_by_patient = {"patient": files}
    clock.time_once("List DICOM patients", window.click, "listPatientsButton")
    window.check("patientList", "patient")
    window.enter("newManifestPath", scratch / "patients.csv")
    clock.time_once("Scan checked patients", window.click, "scanPatientsButton")
    window.enter("newManifestPath", scratch / "directory.csv")
    window.enter("scanPath", requirements.require_data(inputs.COHORTS[size]))
    clock.time_once("Scan directory", window.click, "scanButton")


def time_large_result(make_result, session):
    directory = session.cache_directory / make_result.__name__.removeprefix("make_")
    if not (directory / "run.json").exists():
        make_result(directory)
    session.window.open_tab("Study")
    time_study_actions(directory, session)


def time_study_actions(directory, session):
    """The actions on a finished study."""
    window, clock = session.window, session.clock
    window.host.answers.append(str(directory))
    clock.time_once("Open result", window.click, "openButton")
    time_table_actions(session, "ICC")
    clock.time_once("Show the most affected", window.click, "mostMovedButton")
    subjects = [window.find("subjectBox").itemText(index) for index in range(1, 6)]
    clock.time_repeated("Show a subject", window.choose, "subjectBox", subjects)
    clock.time_once("Open report", window.click, "reportButton")
    window.enter("redoThresholdSpin", 0.75)
    redo = ["analyze", directory, "--threshold", 0.75, "--out", session.scratch / "redone"]
    clock.time_once("Redo verdicts", window.click, "redoButton", command=redo)
    time_save_and_reopen(session)
    shutil.rmtree(directory.with_name(f"{directory.name}-redo-1"))


def time_table_actions(session, heading):
    """The actions on the tables and the plot of any result. `heading` is the column to sort."""
    window, clock, host = session.window, session.clock, session.host
    box = window.find("tableBox")
    initial_title = box.currentText()
    cells = [window.get_cell(row, "Feature") for row in range(5)]
    clock.time_repeated("Click a feature", window.click_cell, cells)
    plot_view = host.app.layout_manager.plotWidget(0).plotView()
    host.views["PlotView1"].render()  # The first rendering compiles shaders.
    series = host.util.getNode("Simulated readers")
    clock.time_repeated("Click a plot point", plot_view.click_point, series, range(5))
    bar = window.find("table").verticalScrollBar()
    positions = [bar.maximum() * step // 4 for step in (1, 2, 3, 4, 0)]
    clock.time_repeated("Scroll", bar.setValue, positions)
    clock.time_repeated("Sort", window.click_heading, [heading])
    clock.time_repeated("Filter", window.choose, "classBox", ("All", "glcm"))
    texts = ("g", "gl", "glc", "gl", "")
    clock.time_repeated("Type a letter in Search", window.enter, "searchEdit", texts)
    for title in [box.itemText(index) for index in range(box.count())]:
        if title != initial_title:
            clock.time_once(f"Open the table {title}", window.choose, "tableBox", title)
    window.choose("tableBox", "Feature values")
    clock.time_repeated("Sort the feature values", window.click_heading, ["Variant"])
    texts = ("c", "co", "con", "c", "")
    clock.time_repeated("Search the feature values", window.enter, "searchEdit", texts)
    clock.time_once("Back to the first table", window.choose, "tableBox", initial_title)
    window.click_cell(window.get_cell(1, "Feature"))
    host.answers.append(str(session.scratch))
    clock.time_once("Export tables", window.click, "exportButton")


def time_save_and_reopen(session):
    scene, file = slicer.mrmlScene, str(session.scratch / "scene.mrb")
    session.clock.time_once("Save the scene", scene.WriteToMRB, file)
    session.clock.time_once("Close the scene", session.host.clear_scene)
    session.clock.time_once("Reopen the scene", scene.ReadFromMRB, file, True)
