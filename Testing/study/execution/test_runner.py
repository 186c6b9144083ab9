"""The runner resumes interrupted studies, and never reuses a stale record."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.study.execution import runner
from RadiomicStabilityLib.study.storage.result_directory import lock_result_directory
from Testing.helpers.cohorts import read_rows, read_table_bytes, run_test_study, write_rows
from Testing.imaging import factories

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def manifest(small_cohort, tmp_path):
    shutil.copytree(small_cohort.parent, tmp_path / "cohort")
    return tmp_path / "cohort" / "manifest.csv"


@pytest.fixture
def measured_subjects(monkeypatch):
    """The numbers of the subjects measured so far."""
    numbers, measure = [], runner.measure_lesion

    def record_subject(lesion, *arguments):
        numbers.append(int(lesion.subject[-3:]))
        return measure(lesion, *arguments)

    monkeypatch.setattr(runner, "measure_lesion", record_subject)
    return numbers


def read_files(directory):
    return {
        file: file.read_bytes()
        for file in directory.rglob("*")
        if file.is_file() and file.name != "lock"
    }


def test_study_continues_after_failed_rows(manifest):
    rows = read_rows(manifest)
    Path(rows[-1]["image"]).unlink()
    sitk.WriteImage(sitk.ReadImage(rows[-2]["mask"]) * 0, rows[-2]["mask"])
    displaced = sitk.ReadImage(rows[-3]["mask"])
    displaced.SetOrigin((500, 0, 0))
    sitk.WriteImage(displaced, rows[-3]["mask"])
    Path(rows[0]["mask"]).write_bytes(b"not an image")
    result = run_test_study(manifest)
    failed = result.problems.query("kind == 'row_failed'").set_index("subject")["problem"]
    assert result.failed_rows == len(failed) == 4
    assert "synthetic-008/scan1.nrrd: The file does not exist" in failed["synthetic-008"]
    assert "empty" in failed["synthetic-007"]
    assert "image" in failed["synthetic-006"]
    assert result.features["subject"].nunique() == 5
    assert set(result.features.query("subject == 'synthetic-001'")["rater"]) == {"B"}
    assert result.problems["problem"].str.contains("in place of the lesion's first row").sum() == 1


def test_study_without_usable_rows_raises(tmp_path):
    manifest = write_rows(tmp_path / "m.csv", [{"subject": "p", "image": "i.nii", "mask": "m.nii"}])
    with pytest.raises(rs.InputError, match=r"i\.nii: The file does not exist"):
        run_test_study(manifest)


def test_identical_masks_and_files_are_noted(manifest):
    rows = read_rows(manifest)
    rows[1]["mask"] = rows[0]["mask"]
    notes = run_test_study(write_rows(manifest, [*rows, rows[-1] | {"subject": "twin"}])).problems
    assert list(notes["subject"]) == ["synthetic-001", "twin"]
    assert notes["problem"].str.contains("identical").all()


def test_rerun_measures_only_changed_lesions(manifest, tmp_path, measured_subjects):
    rows, out = read_rows(manifest), tmp_path / "out"
    run_test_study(write_rows(manifest, rows[:-1]), out)
    measured_subjects.clear()
    run_test_study(write_rows(manifest, rows), out)
    run_test_study(manifest, out)
    run_test_study(manifest, out, threshold=0.8)
    assert measured_subjects == [8]
    sitk.WriteImage(sitk.BinaryDilate(sitk.ReadImage(rows[1]["mask"]), (1, 1, 0)), rows[1]["mask"])
    sitk.WriteImage(sitk.ReadImage(rows[-2]["image"]) + 1, rows[-2]["image"])
    run_test_study(manifest, out)
    assert sorted(measured_subjects) == [1, 7, 8]
    assert read_table_bytes(out) == read_table_bytes(
        run_test_study(manifest, tmp_path / "fresh").folder
    )


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"bin_counts": [16]},
        {"bin_range": (0, 99)},
        {"features": ["glcm"]},
        {"perturbations": {"readers": 2}},
    ],
)
def test_changed_setting_invalidates_records(manifest, tmp_path, measured_subjects, change):
    write_rows(manifest, read_rows(manifest)[-2:])
    run_test_study(manifest, tmp_path / "out")
    run_test_study(manifest, tmp_path / "out", **change)
    assert sorted(measured_subjects) == [7, 7, 8, 8]


@pytest.mark.parametrize("damage", ["truncated", "values", "masks", "section"])
def test_rerun_recomputes_damaged_record(manifest, tmp_path, measured_subjects, damage):
    out = run_test_study(write_rows(manifest, read_rows(manifest)[-2:]), tmp_path / "out").folder
    record = next((out / "records").iterdir())
    expected = read_table_bytes(out), read_record_arrays(record)
    content = bytearray(record.read_bytes())
    if damage == "truncated":
        del content[-100:]
    else:
        content[content.index(f"{damage}.npy".encode()) + 200] ^= 1
    record.write_bytes(content)
    run_test_study(manifest, out)
    assert (read_table_bytes(out), read_record_arrays(record)) == expected
    assert len(measured_subjects) == 3


def read_record_arrays(file):
    with np.load(file) as archive:
        return {name: archive[name].tobytes() for name in archive}


@pytest.mark.parametrize("target", ["loading.read_image", "lesion_task.make_variants"])
def test_unexpected_error_is_logged_with_traceback(manifest, monkeypatch, caplog, target):
    monkeypatch.setattr(f"{runner.__package__}.{target}", lambda *args, **kwargs: 1 / 0)
    with pytest.raises(rs.InputError, match="unexpected ZeroDivisionError"):
        run_test_study(write_rows(manifest, read_rows(manifest)[-1:]))
    assert "Traceback" in caplog.text
    assert "1 / 0" in caplog.text


def test_input_modified_during_run_fails_its_row(manifest, tmp_path):
    image = read_rows(manifest)[-1]["image"]

    def modify_input(stage, done, total):
        if (stage, done) == ("Measuring lesions", 0):
            sitk.WriteImage(sitk.ReadImage(image) + 1, image)

    assert (
        "changed while"
        in run_test_study(manifest, tmp_path / "out", progress=modify_input)
        .problems["problem"]
        .item()
    )
    assert run_test_study(manifest, tmp_path / "out").problems.empty


@pytest.mark.parametrize("writes", [4, 10, 11])
def test_run_resumes_after_full_disk(manifest, tmp_path, monkeypatch, measured_subjects, writes):
    expected = read_table_bytes(run_test_study(manifest, tmp_path / "whole").folder)
    remaining_writes, write = iter(range(writes)), Path.write_bytes

    def write_until_full(path, content):
        if next(remaining_writes, None) is None:
            write(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write(path, content)

    measured_subjects.clear()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(rs.InputError, match=r"No space left.*same command again"):
            run_test_study(manifest, tmp_path / "out")
    with pytest.raises(rs.InputError, match="no finished result"):
        rs.load_result(tmp_path / "out")
    assert read_table_bytes(run_test_study(manifest, tmp_path / "out").folder) == expected
    assert len(measured_subjects) <= 9


def test_study_rejects_directory_with_other_files(manifest):
    before = read_files(manifest.parent)
    with pytest.raises(rs.InputError, match="holds other files"):
        run_test_study(manifest, manifest.parent)
    with pytest.raises(rs.InputError, match="is a file"):
        run_test_study(manifest, manifest)
    assert read_files(manifest.parent) == before


def test_study_rejects_directory_of_other_result(manifest, tmp_path):
    rows, out = read_rows(manifest), tmp_path / "out"
    run_test_study(write_rows(manifest, rows[:4]), out)
    before = read_files(out)
    with pytest.raises(rs.InputError, match="of other data"):
        run_test_study(write_rows(manifest, [rows[-1] | {"subject": rows[0]["subject"]}]), out)
    with pytest.raises(rs.InputError, match="holds a standard study, not a standard case"):
        rs.assess_case(rows[0]["image"], rows[0]["mask"], out)
    assert read_files(out) == before


def test_study_rejects_locked_directory(manifest, tmp_path):
    with (
        lock_result_directory(tmp_path / "out", "standard study", []),
        pytest.raises(rs.InputError, match="another run"),
    ):
        run_test_study(manifest, tmp_path / "out")


def test_rerun_removes_only_outdated_outputs(manifest, tmp_path):
    out = run_test_study(manifest, tmp_path / "out", threshold=0.5).folder
    (out / "notes.txt").write_text("mine")
    assert (out / "selected.yaml").exists()
    run_test_study(manifest, out, threshold=0.9999999)
    assert not (out / "selected.yaml").exists()
    assert (out / "notes.txt").read_text() == "mine"
    (out / "selected.yaml").write_text("mine")
    with pytest.raises(rs.InputError, match="in the way"):
        run_test_study(manifest, out, threshold=0.5)
    assert (out / "selected.yaml").read_text() == "mine"


def test_subject_names_are_escaped_and_never_paths(manifest, tmp_path):
    names = ["=1+1", "../../escape", "007", "NA", "'quoted", "-x", 'a,"b"', "<b>x</b>"]
    rows = [row for row in read_rows(manifest) if row["rater"] == "A"]
    write_rows(
        manifest,
        [row | {"subject": name, "lesion": name} for row, name in zip(rows, names, strict=True)],
    )
    before = read_files(tmp_path)
    out = run_test_study(manifest, tmp_path / "deep" / "out").folder
    assert all(file.is_relative_to(out) for file in read_files(tmp_path).keys() - before.keys())
    result = rs.load_result(out)
    assert list(result.features["subject"].unique()) == sorted(names)
    assert "\n'=1+1,'=1+1," in (out / "features.csv").read_text()
    assert result.contours("../../escape", "../../escape")["original"].count > 0


def test_stored_contours_reproduce_features(manifest, tmp_path):
    result = run_test_study(manifest, tmp_path / "out")
    contours = result.contours("synthetic-001")
    assert {"original", "original B scan1", "contour_01", "noise_01"} <= contours.keys()
    row = result.features.query("subject == 'synthetic-001' and variant == 'contour_02'").iloc[0]
    image = result.image_path("synthetic-001")
    again = rs.extract(image, to_itk(contours["contour_02"]), [16]).iloc[0]
    assert list(again[result.run["features"]]) == list(row[result.run["features"]])


def test_oversized_study_raises_before_measuring(manifest, monkeypatch, measured_subjects):
    monkeypatch.setattr(runner, "MAX_VALUES", 1000)
    with pytest.raises(rs.InputError, match="the limit is 1,000"):
        run_test_study(manifest)
    assert not measured_subjects


def test_unconverted_pet_is_excluded_from_suv_cohort(tmp_path):
    factories.save_itk_image(
        factories.build_itk_image(factories.build_block_mask()), tmp_path / "mask.nrrd"
    )
    units = {"a": "GML", "b": "GML", "c": "BQML"}
    for name, unit in units.items():
        slope = 1000 if unit == "BQML" else 1
        factories.save_series(
            tmp_path / name,
            factories.build_random_voxels(),
            Modality="PT",
            Units=unit,
            RescaleSlope=slope,
            RescaleIntercept=0,
        )
    rows = [{"subject": name, "image": name, "mask": "mask.nrrd"} for name in units]
    result = run_test_study(write_rows(tmp_path / "m.csv", rows), bin_range="cohort")
    failed = result.problems.query("kind == 'row_failed'")
    assert list(failed["subject"]) == ["c"]
    assert "not converted to SUV" in failed["problem"].item()
    assert (
        result.run["cohort"]["intensity_range"][1]
        == factories.build_random_voxels()[factories.build_block_mask() > 0].max()
    )


def test_tables_survive_report_failure(manifest, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("RadiomicStabilityLib.report.render.write_report", lambda *_: 1 / 0)
        with pytest.raises(rs.InputError, match="tables are written, but the report failed"):
            run_test_study(manifest, tmp_path / "out", report=True)
    assert len(rs.load_result(tmp_path / "out").verdicts) == 2 * 107
    assert (run_test_study(manifest, tmp_path / "out", report=True).folder / "report.html").exists()


def test_study_normalizes_by_reference_segment(manifest, tmp_path):
    row = read_rows(manifest)[-1]
    voxels, labels = (sitk.GetArrayFromImage(sitk.ReadImage(row[key])) for key in ("image", "mask"))
    labels[:3, :10, :10] = 2
    both = sitk.GetImageFromArray(labels)
    both.CopyInformation(sitk.ReadImage(row["mask"]))
    sitk.WriteImage(both, row["mask"])
    options = {
        "segment": 1,
        "reference_segment": 2,
        "extraction": {"normalization": {"region": "reference"}},
    }
    actual = (
        run_test_study(write_rows(manifest, [row]), **options)
        .features["original_firstorder_Mean"]
        .iloc[0]
    )
    reference = voxels[labels == 2]
    assert actual == pytest.approx(
        (voxels[labels == 1].mean() - reference.mean()) / reference.std(ddof=1)
    )
