"""Feature tables from other software. All values are synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.inputs import table_sources
from RadiomicStabilityLib.study.inputs.feature_table import read_feature_table
from Testing.helpers import requirements

SCORES = [0.5, 1.25, 2.5, 4.75]
BASE = pd.DataFrame({"patient": list("aabb"), "reader": list("xyxy"), "score": SCORES})


def read_table(source, subject="patient", by=(), exclude=()):
    table, notes = read_feature_table(source, subject, "reader", by, "rater", exclude)
    return table, "\n".join(note.problem for note in notes)


@pytest.fixture(params=["frame", "csv", "xlsx"])
def save(request, tmp_path):
    """Return a function that turns a DataFrame into each kind of source."""

    def save_frame(frame):
        if request.param == "frame":
            return frame
        file = tmp_path / f"table.{request.param}"
        (frame.to_csv if request.param == "csv" else frame.to_excel)(file, index=False)
        return file

    return save_frame


def test_read_parses_array_cells():
    table, notes = read_table(
        requirements.require_data("input-faults/table-column-dropped/array_cells.csv")
    )
    assert (len(table.features), notes) == (3, "")
    assert list(table.values[0, 0]) == [12735.25, -20.5361, 7.55074]


def test_read_names_cell_with_conflicting_separators():
    with pytest.raises(InputError, match=r"original_glcm_Contrast.*line 6 has '1\.120\.454\.764'"):
        read_table(requirements.require_data("input-faults/table-mixed-separators/features.csv"))


def test_read_keeps_features_whose_names_resemble_metadata(save):
    names = [
        *("ManifestationScore", "DiagnosticScore", "diagnostics_score", "GeneralInformation"),
        *("image_entropy", "info_corr1", "MeanShortestPath", "fluid", "X", "V1", "index"),
    ]
    table, notes = read_table(save(BASE.assign(**dict.fromkeys(names, SCORES))))
    assert (table.features, notes) == (("score", *names), "")


@pytest.mark.parametrize(
    "columns",
    [
        {"comment": list("wxyz"), "empty": np.nan, "flag": True, "Label": 1, "outcome": 0},
        {"variant": list("wxyz"), "session": 1, "diagnostics_Image-original_Mean": SCORES},
        {
            "INFO_ActualFrameDuration": 3.5,
            "INFO_NameOfRoi": ["1", "2", "3", "R4"],
            "PARAMS_DistanceOfNeighbours": 1,
            "PARAMS_BinSize": SCORES,
            "CHECK_Cluster(s)ToSmall": 0,
            "TimePosition": 0,
            "zLocation[onlyFor2DROI]": 12,
        },
        {
            "sample_name": [1, 1, 2, 2],
            "image_study_date": 20200131,
            "image_voxel_size_x": SCORES,
            "image_noise_iteration_id": 0,
            "image_mask_adapt_size": 0.0,
            "img_data_translate_z": 0.5,
        },
        {"X": [4, 9, 2, 7], "...1": [1, 2, 3, 4], "Unnamed: 0": 0, "index": [0, 1, 0, 1]},
        {"MRN": [70311, 70311, 70312, 70312], "PatientName": "Doe^Jo", "Birth Date": 19500101},
    ],
    ids=["other", "pyradiomics", "lifex", "mirp", "row numbers", "identity"],
)
def test_read_reports_every_omitted_column_by_name_only(save, columns):
    table, notes = read_table(save(BASE.assign(**columns)))
    assert table.features == ("score",)
    assert list(table.values.ravel()) == SCORES
    reported = [name for note in notes.splitlines() for name in note.split(": ", 1)[1].split(", ")]
    assert sorted(reported) == sorted(columns)
    assert set(table.rows) == {"subject", "lesion", "rater", "session", "variant", "volume_mm3"}


@pytest.mark.parametrize(
    ("header", "separator"), [('"",', ","), ("", ","), ("", "\t"), ("", " ")], ids=repr
)
def test_read_omits_r_row_names(tmp_path, header, separator):
    lines = [f'{header}"patient","reader","score"']
    lines += [f'"{row[0] + 1}","{row[1]}","{row[2]}",{row[3]}' for row in BASE.itertuples()]
    (tmp_path / "r.csv").write_text("\n".join(lines).replace(",", separator))
    table, notes = read_table(tmp_path / "r.csv")
    assert (list(table.rows["subject"]), list(table.values.ravel())) == (list("aabb"), SCORES)
    assert notes.endswith("no heading: Unnamed: 0")


def test_read_uses_identity_column_named_as_subject_or_group(save):
    frame = BASE.rename(columns={"patient": "PatientName"}).assign(zip="01234")
    table, notes = read_table(save(frame), subject="PatientName", by=["zip"])
    assert (list(table.rows["subject"]), table.by, notes) == (list("aabb"), ("zip",), "")
    assert set(table.rows["zip"]) == {"01234"}


def test_read_excludes_names_and_patterns(save):
    extra = {"Age": 61, "Volume[mL]": SCORES, "wavelet_a": SCORES, "wavelet_b": "5%", "site": "A"}
    exclude = ["age", "Volume[mL]", "Wavelet*", "site"]
    table, notes = read_table(save(BASE.assign(**extra)), exclude=exclude)
    assert (table.features, "site" in table.rows) == (("score",), False)
    assert notes == f"columns excluded on request: {', '.join(extra)}"


@pytest.mark.parametrize(
    ("name", "message"),
    [("scor", "did you mean `score`"), ("pat*", "is the subject"), ("score", "no column of num")],
)
def test_read_rejects_invalid_exclude(name, message):
    with pytest.raises(InputError, match=message):
        read_table(BASE, exclude=[name])


@pytest.mark.parametrize("heading", ["Modality", "image_modality"])
def test_read_groups_by_modality_and_keeps_site(save, heading):
    frame = pd.concat([BASE.assign(**{heading: modality}) for modality in ("CT", "PT")])
    table, notes = read_table(save(frame.assign(Site=[1, 1, 2, 2] * 2)))
    assert (table.by, table.features, notes) == ((heading.lower(),), ("score",), "")
    assert list(table.rows["site"]) == list("11221122")


def test_read_takes_voxel_count_from_pyradiomics_diagnostics(save):
    table, _ = read_table(save(BASE.assign(**{"diagnostics_Mask-original_VoxelNum": [5, 6, 7, 8]})))
    assert (list(table.rows["voxel_count"]), table.features) == ([5, 6, 7, 8], ("score",))


@given(
    st.lists(st.floats() | st.integers(-(10**18), 10**18), min_size=1, max_size=8),
    st.sampled_from([",.", ";,", "\t."]),
    st.sampled_from(["\n", "\r\n"]),
)
@settings(derandomize=True, deadline=None, max_examples=40)
def test_bulk_and_cell_parsers_return_exact_values(tmp_path_factory, values, marks, newline):
    values = [0.5, *values]
    separator, decimal = marks
    lines = [separator.join(["patient", "reader", "score"])]
    for index, value in enumerate(values):
        lines.append(separator.join([f"00{index}", "NA", repr(value).replace(".", decimal)]))
    expected = [float(value) if np.isfinite(float(value)) else np.nan for value in values]
    file = tmp_path_factory.getbasetemp() / "exact.csv"
    for is_bulk in (True, False):  # An empty line below the header rules out the bulk parser.
        file.write_text(newline.join([lines[0], *[""] * (not is_bulk), *lines[1:]]), newline="")
        with pytest.MonkeyPatch.context() as patch:
            if is_bulk:
                patch.delattr(table_sources, "build_table")
            table, _ = read_table(file)
        np.testing.assert_array_equal(table.values.ravel(), expected)
        assert list(table.rows.loc[0, ["subject", "rater"]]) == ["000", "NA"]


@pytest.mark.filterwarnings("error")
def test_read_checks_every_chunk_of_a_long_table(tmp_path):
    header = "patient,reader,note," + ",".join(f"f{index}" for index in range(150))
    lines = [header, *(f"{index:04},NA,,{'0.5,' * 149}{index}" for index in range(4200))]
    lines[-1] = lines[-1].replace("NA,", "NA,late text")
    (file := tmp_path / "long.csv").write_text("\n".join(lines) + "\n\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(table_sources, "build_table")
        table, _ = read_table(file)
    assert list(table.rows["subject"].astype(int)) == list(table.values[:, 0, -1]) == [*range(4200)]
    file.write_text("\n".join(lines) + "x")
    with pytest.raises(InputError, match="line 4201 has '4199x'"):
        read_table(file, exclude=["f?", "f??"])


def test_read_reports_line_of_duplicate_below_title(tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\npatient,reader,score\na,x,0.5\nb,x,1\na,x,2\n")
    with pytest.raises(InputError, match="lines 4 and 6 have the same patient and reader"):
        read_table(tmp_path / "t.csv")


def test_read_merges_unicode_forms_of_condition():
    table, _ = read_table(BASE.assign(reader=["Zoë", "Ann", "Zoe\u0308", "\uff21nn"]))
    assert table.rows["rater"].nunique() == 2


def test_read_finds_volume_in_any_letter_case():
    table, _ = read_table(BASE.rename(columns={"score": "ORIGINAL_SHAPE_VOXELVOLUME"}))
    assert list(table.rows["volume_mm3"]) == SCORES
