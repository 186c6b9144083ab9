import pytest
import SimpleITK as sitk

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.read import read_image, read_mask
from RadiomicStabilityLib.study.inputs.manifest import read_manifest
from Testing.extension import scenes


def test_add_case_saves_raters_and_appends_rows(host, window, tmp_path):
    volume, segmentation = scenes.load_nodule(host)
    scenes.apply_transform(scenes.make_rigid_matrix(), volume, segmentation)
    window.enter("manifestPath", tmp_path / "cohort")
    window.enter("subjectEdit", "007")
    window.click("addButton")
    window.wait()
    window.choose("meaningBox", "Several raters")
    window.click("namesCheck")
    window.enter("subjectEdit", "Zo\u00eb")
    window.click("addButton")
    window.wait()
    assert window.text("statusLabel") == "Added Zo\u00eb as subject 2 of cohort.csv."
    first, second = read_manifest(tmp_path / "cohort.csv").lesions
    assert (first.subject, [entry.rater for entry in second.readings]) == ("007", scenes.RATERS)
    source, files = scenes.get_nodule_files()
    image = read_image(source)
    for reading, file in zip(second.readings, files, strict=True):
        assert (read_image(reading.image).voxels == image.voxels).all()
        assert read_mask(reading.mask, image.grid).is_equal(read_mask(file, image.grid))
        assert sitk.ReadImage(reading.mask).GetSize() == image.grid.shape[::-1]
    assert not list(tmp_path.glob("*.before-*"))


def test_add_case_preserves_rows_and_backs_up_manifest(host, logic, tmp_path):
    manifest = "My study\n\nID;Image;Mask;Dose\nM\u00fcller;a.nrrd;b.nrrd;1,5\n".encode("cp1252")
    (file := tmp_path / "cohort.csv").write_bytes(manifest)
    assert logic.addToStudy(file, "new", *scenes.load_nodule(host), ["r1", "r2"], "lesions") == 2
    existing, *appended = read_manifest(file).lesions
    assert (existing.subject, existing.readings[0].columns) == ("M\u00fcller", {"Dose": "1,5"})
    assert [(entry.subject, entry.name) for entry in appended] == [("new", "1"), ("new", "2")]
    assert (tmp_path / "cohort.before-1.csv").read_bytes() == manifest


@pytest.mark.parametrize(
    ("name", "subject", "message"),
    [
        ("cohort.csv", "p1", "already has a subject"),
        ("cohort.csv", "scans", "already has a subject or directory"),
        ("cohort.csv", "left/right", "subject must be 1 to 64 letters"),
        ("cohort.xlsx", "P2", "save it as CSV"),
    ],
)
def test_add_case_overwrites_no_file(host, logic, tmp_path, name, subject, message):
    (tmp_path / name).write_text(text := "subject,image,mask\nP1,scans/a.nrrd,scans/b.nrrd\n")
    (tmp_path / "scans").mkdir()
    with pytest.raises(InputError, match=message):
        logic.addToStudy(tmp_path / name, subject, *scenes.load_nodule(host), "r1")
    assert (tmp_path / name).read_text() == text
    assert {path.name for path in tmp_path.rglob("*")} == {name, "scans"}
