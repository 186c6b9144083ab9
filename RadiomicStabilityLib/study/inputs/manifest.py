"""Reads a manifest: the table that lists a cohort's images and masks."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.cohort import DEFAULT_LESION_ID, Cohort, Lesion, Reading
from RadiomicStabilityLib.study.inputs.design_columns import (
    check_filled,
    check_subject_case,
    normalize_case,
    resolve_splits,
)
from RadiomicStabilityLib.study.inputs.identity_columns import is_identity_column
from RadiomicStabilityLib.study.inputs.number_parser import MISSING_VALUES
from RadiomicStabilityLib.study.inputs.omitted_columns import (
    Omission,
    build_note,
    build_omission_notes,
)
from RadiomicStabilityLib.study.inputs.survival_columns import (
    SURVIVAL_COLUMNS,
    build_survival_notes,
)
from RadiomicStabilityLib.study.inputs.table_reader import (
    TextTable,
    convert_data_frame,
    is_unnamed,
    normalize_heading,
    read_text_table,
)
from RadiomicStabilityLib.study.inputs.timepoints import has_repeated_readings, sort_timepoints
from RadiomicStabilityLib.study.problems import Problem

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100_000

# Each column with its alternative names, which include those of pyradiomics' batch files.
_SUBJECT_NAMES = ("subject", "subject id", "patient", "patient id", "id", "case", "case id")
_FILE_COLUMNS = (("image",), ("mask",))
REQUIRED_COLUMNS = (_SUBJECT_NAMES, *_FILE_COLUMNS)
OPTIONAL_COLUMNS = (
    ("lesion",),
    ("segment", "label"),
    ("label_channel",),
    ("frame",),
    ("rater", "reader"),
    ("session",),
)
_DESIGN_COLUMNS = ("outcome", "split", "site", "group", "modality", *SURVIVAL_COLUMNS)
_GROUP_COLUMNS = ("group", "modality")
"""Rows that differ in these columns are never readings of the same lesion."""
_LESION_COLUMNS = ("subject", "lesion", "modality", "timepoint")
_RESERVED_KEYS = frozenset(map(normalize_heading, ("variant", "binning", "volume_mm3")))
_INDEX = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")


@dataclass
class _Row:
    line: int
    cells: dict[str, str]
    """The `REQUIRED` and `OPTIONAL` columns."""
    extra_cells: dict[str, str]
    """The columns that are copied into the results."""

    def get_key(self, *columns: str) -> tuple[str, ...]:
        return tuple(self.cells[column] for column in columns)


def read_manifest(manifest: str | os.PathLike[str] | pd.DataFrame) -> Cohort:
    """Return the cohort that `manifest` lists, without opening its image files.

    Paths are relative to the file or, in a DataFrame, to the working directory.
    """
    if isinstance(manifest, str | os.PathLike):
        table = read_text_table(Path(manifest), _FILE_COLUMNS)
    else:
        table = convert_data_frame(manifest, _FILE_COLUMNS)
    file = table.file
    if len(table.lines) > MAX_ROWS:
        raise InputError(f"has more than {MAX_ROWS:,} rows; split the study", file)
    problems: list[Problem] = []
    rows = _drop_incomplete_rows(_parse_rows(table, problems), problems)
    if not rows:
        raise InputError("no row names a subject, an image and a mask", file)
    _assign_lesion_names(rows)
    timepoints = _assign_timepoints(table, rows, problems)
    lesion_rows = defaultdict(list)
    for row in _drop_duplicate_rows(table, rows, problems):
        lesion_rows[row.get_key(*_LESION_COLUMNS)].append(row)
    directory = file.absolute().parent if file else Path.cwd()
    lesions = tuple(
        Lesion(
            subject=subject,
            name=name,
            readings=_build_readings(directory, lesion_rows[subject, name, modality, timepoint]),
            modality=modality,
            timepoint=timepoint,
        )
        for subject, name, modality, timepoint in sorted(lesion_rows)
    )
    problems.extend(_find_unmatched_raters(lesions))
    return Cohort(
        lesions=lesions, directory=directory, problems=tuple(problems), timepoints=timepoints
    )


def _parse_rows(table: TextTable, problems: list[Problem]) -> list[_Row]:
    headings = {
        names[0]: table.find_heading(*names) for names in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS)
    }
    columns = {
        name: table.get_column(heading) if heading else [""] * len(table.lines)
        for name, heading in headings.items()
    }
    extra_columns = _select_extra_columns(table, set(headings.values()), problems)
    for name in ("image", "mask"):
        columns[name] = [path.strip('"').replace("\\", "/") for path in columns[name]]
    for name in ("frame", "label_channel"):
        columns[name] = _parse_indices(table, name, columns[name])
    if headings["segment"] == table.find_heading(
        "label"
    ):  # pandas writes integers with gaps as 1.0
        columns["segment"] = [re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in columns["segment"]]
    columns["segment"] = [
        f"{segment}@{channel}" if channel else segment
        for segment, channel in zip(columns["segment"], columns["label_channel"], strict=True)
    ]
    columns["segment name"] = normalize_case(columns["segment"])
    if not headings["subject"]:
        _assign_subject_ids(table, columns, problems)
    check_subject_case(table, columns["subject"])
    for name in ("lesion", "rater", "session"):
        columns[name] = normalize_case(columns[name])
    check_filled(table, "lesion", columns["lesion"], columns["subject"])
    for name in _GROUP_COLUMNS:
        if name in extra_columns:
            scopes = [image and "all" for image in columns["image"]]
            check_filled(table, name, extra_columns[name], scopes)
    columns["modality"] = extra_columns.get("modality", [""] * len(table.lines))
    columns["timepoint"] = [""] * len(table.lines)
    problems.extend(build_survival_notes(columns | extra_columns))
    if "split" in extra_columns:
        extra_columns["split"] = resolve_splits(table, columns["subject"], extra_columns["split"])
    return [
        _Row(
            line,
            {name: cells[index] for name, cells in columns.items()},
            {name: cells[index] for name, cells in extra_columns.items()},
        )
        for index, line in enumerate(table.lines)
    ]


def _select_extra_columns(
    table: TextTable, used_headings: set[str | None], problems: list[Problem]
) -> dict[str, list[str]]:
    """Return the columns to copy into the results, design columns first; report the others."""
    columns, omissions = {}, {}
    for heading in table.header:
        if heading in used_headings:
            continue
        key, cells = normalize_heading(heading), table.get_column(heading)
        if key in _DESIGN_COLUMNS:
            columns[key] = cells if key == "split" else normalize_case(cells)
        elif is_unnamed(heading):
            omissions[heading] = Omission.UNNAMED
        elif is_identity_column(heading, cells):
            omissions[heading] = Omission.IDENTITY
        else:
            columns[f"manifest_{heading}" if key in _RESERVED_KEYS else heading] = cells
    problems.extend(build_omission_notes(omissions))
    order = sorted(columns, key=lambda name: (name not in _DESIGN_COLUMNS, name))
    return {name: columns[name] for name in order}


def _parse_indices(table: TextTable, name: str, cells: list[str]) -> list[str]:
    """Return the cells of the column `name` as plain non-negative integers, or empty."""
    indices = []
    for line, cell in zip(table.lines, cells, strict=True):
        match = _INDEX.fullmatch(cell)
        if not match and cell.casefold() not in MISSING_VALUES:
            raise InputError(f"line {line} has {name} {cell!r}; use 0, 1, 2, ...", table.file)
        indices.append(str(int(match[1])) if match else "")
    return indices


def _assign_subject_ids(
    table: TextTable, columns: dict[str, list[str]], problems: list[Problem]
) -> None:
    """Fill in subjects and lesions for a manifest with no subject column, as pyradiomics allows.

    Each image is a subject, named after its first data row, since a path can identify a patient.
    """
    if any(columns["session"]):
        raise InputError("there is no column named subject, which sessions require", table.file)
    subjects: dict[str, str] = {}
    regions: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    rows = list(zip(columns["image"], columns["mask"], columns["segment name"], strict=True))
    for number, (image, mask, segment) in enumerate(rows, start=1):
        subjects.setdefault(image, f"case-{number}")
        regions[image].setdefault((mask, segment), len(regions[image]) + 1)
    columns["subject"] = [subjects[image] for image in columns["image"]]
    if not any(columns["lesion"]) and not any(columns["rater"]):
        columns["lesion"] = [str(regions[image][mask, segment]) for image, mask, segment in rows]
    problems.append(
        build_note(
            "the manifest has no subject column, so each image counts as a different subject, "
            "named case-N after its first data row; add one if a patient has several images"
        )
    )


def _drop_incomplete_rows(rows: list[_Row], problems: list[Problem]) -> list[_Row]:
    complete_rows = []
    for row in rows:
        if empty_columns := [name for name in ("subject", "image", "mask") if not row.cells[name]]:
            message = f"line {row.line} of the manifest has no {' and no '.join(empty_columns)}"
            problems.append(_build_row_problem(row, message, is_failure=True))
        else:
            complete_rows.append(row)
    return complete_rows


def _assign_lesion_names(rows: list[_Row]) -> None:
    """Add the group or the segment to a lesion's name where its rows differ in them."""
    segments, group_values = defaultdict(set), defaultdict(set)
    row_groups = [tuple(row.extra_cells.get(name, "") for name in _GROUP_COLUMNS) for row in rows]
    for row, groups in zip(rows, row_groups, strict=True):
        if not row.cells["lesion"]:
            key = (groups, *row.get_key("subject", "rater", "session"))
            segments[key].add(row.cells["segment name"])
        group_values[row.get_key("subject", "lesion")].add(row.extra_cells.get("group", ""))
    multi_segment_keys = {key[:2] for key, names in segments.items() if len(names) > 1}
    for row, groups in zip(rows, row_groups, strict=True):
        parts = [row.cells["lesion"]]
        if len(group_values[row.get_key("subject", "lesion")]) > 1:
            parts.append(row.extra_cells["group"])
        if (groups, row.cells["subject"]) in multi_segment_keys:
            parts.append(row.cells["segment name"])
        row.cells["lesion"] = " ".join(filter(None, parts)) or DEFAULT_LESION_ID


def _assign_timepoints(
    table: TextTable, rows: list[_Row], problems: list[Problem]
) -> tuple[str, ...]:
    """Make `timepoint` a key of `rows` if it alone tells some of them apart; return its values."""
    headings = (name for name in rows[0].extra_cells if normalize_heading(name) == "timepoint")
    if (heading := next(headings, None)) is None:
        return ()
    cells = normalize_case([row.extra_cells[heading] for row in rows])
    keys = [row.get_key("subject", "lesion", "modality", "rater", "session") for row in rows]
    if not has_repeated_readings(keys, cells):
        if has_repeated_readings([row.cells["subject"] for row in rows], cells):
            message = (
                "no change between time points is analyzed, because no two rows differ only in "
                "their timepoint; give a lesion's scans the same lesion, rater and session"
            )
            problems.append(build_note(message))
        return ()
    for row, cell in zip(rows, cells, strict=True):
        if not cell:
            raise InputError(
                f"line {row.line} has no timepoint, while others do; fill it in", table.file
            )
        row.cells["timepoint"] = cell
        del row.extra_cells[heading]
    return sort_timepoints(table, cells)


def _drop_duplicate_rows(table: TextTable, rows: list[_Row], problems: list[Problem]) -> list[_Row]:
    first_rows: dict[tuple[str, ...], _Row] = {}
    for row in rows:
        first = first_rows.setdefault(row.get_key(*_LESION_COLUMNS, "rater", "session"), row)
        if first is row:
            continue
        if (first.cells, first.extra_cells) != (row.cells, row.extra_cells):
            raise InputError(
                f"lines {first.line} and {row.line} are both subject {row.cells['subject']!r} and "
                "nothing tells them apart; if they are different kinds of image (CT and PET, T1 "
                "and T2), name each in a `modality` column; otherwise give them a different "
                "lesion, rater, session or timepoint",
                table.file,
            )
        message = "the manifest lists this row twice; it is used once"
        problems.append(_build_row_problem(row, message))
    return list(first_rows.values())


def _find_unmatched_raters(lesions: Sequence[Lesion]) -> Iterator[Problem]:
    """Yield a note for each subject whose raters have no lesion in common.

    This happens when each rater uses different segment names.
    """
    for subject, subject_lesions in groupby(lesions, lambda lesion: lesion.subject):
        raters_by_name: dict[str, set[str]] = defaultdict(set)
        for lesion in subject_lesions:
            raters_by_name[lesion.name].update(reading.rater for reading in lesion.readings)
        raters = raters_by_name.values()
        if len(set().union(*raters)) > 1 and max(map(len, raters)) == 1:
            text = "its raters share no lesion, so they are not compared; check the lesion column"
            yield Problem(subject=subject, kind="note", problem=text, shareable_problem=text)


def _build_readings(directory: Path, rows: list[_Row]) -> tuple[Reading, ...]:
    baseline, *others = rows
    return tuple(
        Reading(
            image=directory / row.cells["image"],
            mask=directory / row.cells["mask"],
            segment=row.cells["segment"] or None,
            frame=int(row.cells["frame"]) if row.cells["frame"] else None,
            rater=row.cells["rater"],
            session=row.cells["session"],
            columns=row.extra_cells,
        )
        for row in (baseline, *sorted(others, key=lambda row: row.get_key("session", "rater")))
    )


def _build_row_problem(row: _Row, message: str, is_failure: bool = False) -> Problem:
    subject, lesion, rater, session = row.get_key("subject", "lesion", "rater", "session")
    return Problem(
        subject=subject,
        lesion=lesion,
        rater=rater,
        session=session,
        kind="row_failed" if is_failure else "note",
        problem=message,
        shareable_problem=message,
    )
