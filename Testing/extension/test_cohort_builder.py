"""Manifests from a directory and from the DICOM database."""

import shutil

import pandas as pd

from Testing.extension import scenes
from Testing.helpers import requirements


def test_directory_scan_is_reviewed_and_checked(window, tmp_path):
    image, (mask, *_) = scenes.get_nodule_files()
    for subject in ("P1", "P2"):
        (directory := tmp_path / "export" / subject).mkdir(parents=True)
        shutil.copy(image, directory / "image.nii.gz")
        shutil.copy(mask, directory / "mask.nii.gz")
    window.open_tab("Study")
    window.enter("scanPath", tmp_path / "export")
    window.click("scanButton")
    assert "file name of the new manifest" in window.text("statusLabel")
    window.enter("newManifestPath", tmp_path / "cohort")
    window.click("scanButton")
    window.wait()
    assert window.table()["Subject"] == ["P1", "P2"]
    assert window.table()["Mask"] == ["P1/mask.nii.gz", "P2/mask.nii.gz"]
    window.click("checkButton")
    window.wait()
    assert window.text("statusLabel").startswith("0 of 2 rows would fail")
    window.click("scanButton")
    window.wait()
    assert "already exists" in window.text("statusLabel")


def test_only_checked_dicom_patients_are_scanned(host, window, tmp_path, monkeypatch):
    window.open_tab("Study")
    window.click("listPatientsButton")
    assert "has no patient" in window.text("statusLabel")
    files = sorted(requirements.require_data("formats/dicom_rtstruct/CT").rglob("*.dcm"))
    patients = {"other": [tmp_path / "missing.dcm"], "selected": files}
    monkeypatch.setattr(host.app.database, "files_by_patient", patients)
    window.click("listPatientsButton")
    window.check("patientList", "selected")
    window.enter("newManifestPath", tmp_path / "cohort.csv")
    window.click("scanPatientsButton")
    window.wait()
    manifest = pd.read_csv(tmp_path / "cohort.csv")
    assert window.table()["Segment"] == list(manifest["segment"])
    assert {(tmp_path / name).resolve() for name in manifest["mask"]} < {
        file.resolve() for file in files
    }
