"""Reads a table of feature values from any software into a `FeatureTable`."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from RadiomicStabilityLib.errors import InputError, format_suggestion
from RadiomicStabilityLib.study.cohort import DEFAULT_LESION_ID
from RadiomicStabilityLib.study.feature_table import MEASUREMENT_KEY_COLUMNS, FeatureTable
from RadiomicStabilityLib.study.inputs.design_columns import (
    check_filled,
    check_subject_case,
    normalize_case,
    resolve_splits,
)
from RadiomicStabilityLib.study.inputs.identity_columns import is_identity_heading
from RadiomicStabilityLib.study.inputs.metadata_columns import (
    find_metadata_columns,
    is_row_number_column,
)
from RadiomicStabilityLib.study.inputs.omitted_columns import (
    Omission,
    build_note,
    build_omission_notes,
)
from RadiomicStabilityLib.study.inputs.survival_columns import (
    SURVIVAL_COLUMNS,
    build_survival_notes,
)
from RadiomicStabilityLib.study.inputs.table_reader import TextTable, is_unnamed, normalize_heading
from RadiomicStabilityLib.study.inputs.table_sources import ParsedTable, load_file, load_frame
from RadiomicStabilityLib.study.plan import ORIGINAL
from RadiomicStabilityLib.study.problems import Problem

_IMAGE_KIND_COLUMNS = ("modality", "image_modality", "img_data_modality", "intensity_unit")
"""Rows that differ in one of these are analyzed separately. MIRP writes the second or third."""
_DESIGN_COLUMNS = (
    *("lesion", "variant", "binning", "group", "site", "split"),
    *_IMAGE_KIND_COLUMNS,
    *SURVIVAL_COLUMNS,
)
_DESIGN_DEFAULTS = {
    "lesion": DEFAULT_LESION_ID,
    "rater": "",
    "session": "",
    "variant": ORIGINAL,
    "binning": "",
}
_VOLUME_KEYS = ("volumemm3", *(f"originalshape{kind}volume" for kind in ("voxel", "mesh", "")))
_VOXEL_COUNT_COLUMN = "diagnostics_Mask-original_VoxelNum"
_RESERVED_COLUMNS = {"subject", "variant", "volume_mm3"}


def read_feature_table(
    source: str | os.PathLike[str] | pd.DataFrame,
    subject: str,
    condition: str,
    by: Sequence[str],
    role: str,
    exclude: Sequence[str] = (),
) -> tuple[FeatureTable, tuple[Problem, ...]]:
    """Return the features of `source`, and notes that name every column that is not used.

    `subject`, `condition` and `by` name columns, and `role` says whether the conditions are
    `rater` or `session` values. `exclude` holds column names or shell-style patterns.
    """
    parsed, omissions = load_table(source, [subject, condition], by, exclude)
    table = parsed.text
    key_headings = [_get_heading(parsed, name) for name in (subject, condition, *by)]
    subject, condition, *by = key_headings
    if len(set(key_headings)) < len(key_headings):
        raise InputError("subject, condition and `by` must be different columns", table.file)
    if _is_result_table(parsed.header) and "variant" not in by and condition == "variant":
        _validate_single_source(table)
    excluded = {heading for heading in omissions if omissions[heading] is Omission.EXCLUDED}
    if conflicts := excluded.intersection(key_headings):
        raise InputError(
            f"exclude matches {min(conflicts)!r}, which is the subject, condition or a `by` column",
            table.file,
        )
    design_headings = _find_design_columns(table, excluded.union(key_headings))
    if (heading := table.find_heading("binning")) in by:  # The binning is an axis, not a group.
        design_headings["binning"] = by.pop(by.index(heading))
    design, groups = _build_design(
        table, {"subject": subject, role: condition}, design_headings, by
    )
    # The other measurement columns are constant, so sorting and comparing can skip them.
    measurement_keys = [
        name for name in MEASUREMENT_KEY_COLUMNS if name in ("subject", role, *design_headings)
    ]
    sort_keys = list(dict.fromkeys([*groups, *measurement_keys]))
    keys = _encode_sorted(design[[*sort_keys, "binning"]])
    _check_design(parsed, design, keys, {"subject": subject, role: condition})

    used_headings = {*key_headings, *design_headings.values()}
    values, omissions = _select_features(parsed, omissions, used_headings)
    notes = [*build_omission_notes(omissions), *build_survival_notes(design)]
    if values.empty:
        reasons = "".join(f"; {note.problem[:300]}" for note in notes)
        raise InputError(f"has no column of numbers to analyze{reasons}", table.file)
    if variant_count := len(table.lines) - len(design):
        notes.append(build_note(f"{variant_count} rows of perturbed variants are not analyzed"))
    features = {normalize_heading(heading): heading for heading in values.columns}
    volume = next((values[features[key]] for key in _VOLUME_KEYS if key in features), np.nan)
    design = design.assign(volume_mm3=volume)
    if _is_result_table(parsed.header):
        design = design.assign(**{name: values[name] for name in ["voxel_count"] if name in values})
        values = values.drop(columns=["volume_mm3", "voxel_count"], errors="ignore")
    elif (heading := table.find_heading(_VOXEL_COUNT_COLUMN)) and "voxel_count" not in values:
        counts = pd.to_numeric(pd.Series(table.get_column(heading)), errors="coerce")
        design = design.assign(voxel_count=counts.astype(float))
    binnings = list(design["binning"].unique())
    design = design.iloc[np.lexsort([keys[name] for name in reversed(sort_keys)])]
    return FeatureTable.from_lines(design, values, groups, binnings), tuple(notes)


def load_table(
    source: str | os.PathLike[str] | pd.DataFrame,
    required: Sequence[str],
    other_keys: Sequence[str],
    exclude: Sequence[str],
) -> tuple[ParsedTable, dict[str, Omission]]:
    """Return the parsed table, and the columns that their headings rule out as features.

    The columns `required` locate the header. They and `other_keys` are read as text.
    """
    file = None if isinstance(source, pd.DataFrame) else Path(source)
    keys = set(map(normalize_heading, (*required, *other_keys)))
    omissions: dict[str, Omission] = {}

    def select_text_columns(header: Sequence[str]) -> set[str]:
        omissions.clear()
        omissions.update(dict.fromkeys(find_metadata_columns(header), Omission.METADATA))
        omissions.update(dict.fromkeys(filter(is_identity_heading, header), Omission.IDENTITY))
        omissions.update(dict.fromkeys(filter(is_unnamed, header), Omission.UNNAMED))
        omissions.update(dict.fromkeys(_match_excluded(header, exclude, file), Omission.EXCLUDED))
        return {*omissions, *(heading for heading in header if normalize_heading(heading) in keys)}

    if isinstance(source, pd.DataFrame):
        return load_frame(source, select_text_columns), omissions
    parsed = load_file(Path(source), required, select_text_columns)
    if _is_result_table(parsed.header):
        columns = [[cell.removeprefix("'") for cell in cells] for cells in parsed.text.columns]
        parsed = replace(parsed, text=replace(parsed.text, columns=columns))
    return parsed, omissions


def _match_excluded(header: Sequence[str], exclude: Sequence[str], file: Path | None) -> set[str]:
    """Return the headings that `exclude` matches, by name or else as a pattern."""
    keys = {normalize_heading(heading): heading for heading in header} if exclude else {}
    excluded = set()
    for name in exclude:
        if normalize_heading(name) in keys:
            excluded.add(keys[normalize_heading(name)])
        elif matches := [h for h in header if fnmatchcase(h.casefold(), name.strip().casefold())]:
            excluded.update(matches)
        else:
            suggestion = format_suggestion(name, list(header))
            raise InputError(f"exclude has {name!r}, which matches no column; {suggestion}", file)
    return excluded


def _is_result_table(header: Sequence[str]) -> bool:
    """Return whether this is a features.csv: its text is escaped and `volume_mm3` is no feature."""
    return {"variant", "binning", "volume_mm3"} <= set(header)


def _validate_single_source(table: TextTable) -> None:
    """Reject a features.csv whose variants, such as `reader_01` and `noise_01`, mix sources."""
    names = {re.sub(r"_\d+$", "", name) for name in table.get_column("variant")} - {ORIGINAL}
    if len(names) > 1:
        raise InputError(
            f"its variants are of several kinds ({', '.join(sorted(names)[:4])}), which one ICC "
            "must not pool; analyze the study's result directory, which has an ICC per source",
            table.file,
        )


def _get_heading(parsed: ParsedTable, name: str) -> str:
    heading = parsed.text.find_heading(name)
    if heading is None:
        preview = ", ".join(parsed.header[:12])
        raise InputError(
            f"there is no column named {name}; the first are: {preview}", parsed.text.file
        )
    return heading


def _select_features(
    parsed: ParsedTable, heading_omissions: dict[str, Omission], used_headings: set[str]
) -> tuple[pd.DataFrame, dict[str, Omission]]:
    """Return the feature columns, and the reason for omitting each other unused column."""
    features, omissions = [], {}
    for heading in parsed.header:
        if heading in used_headings:
            continue
        if heading in heading_omissions:
            omissions[heading] = heading_omissions[heading]
        elif heading not in parsed.numbers or np.isnan(parsed.numbers[heading]).all():
            omissions[heading] = Omission.NOT_NUMERIC
        elif is_row_number_column(heading, parsed.numbers[heading]):
            omissions[heading] = Omission.ROW_NUMBERS
        else:
            features.append(heading)
    values = np.array([parsed.numbers[heading] for heading in features])
    values[np.isinf(values)] = np.nan
    return pd.DataFrame(values.T, columns=features or None, copy=False), omissions


def _find_design_columns(table: TextTable, unavailable: set[str]) -> dict[str, str]:
    """Return the heading of each optional design column that has values."""
    headings = {}
    for name in _DESIGN_COLUMNS:
        heading = table.find_heading(name)
        if heading and heading not in unavailable and any(table.get_column(heading)):
            headings[name] = heading
    # A `variant` column that never says "original" describes something else, such as a mutation.
    if "variant" in headings:
        variants = {cell.casefold() for cell in table.get_column(headings["variant"])}
        if ORIGINAL not in variants:
            del headings["variant"]
    return headings


def _build_design(
    table: TextTable, key_headings: dict[str, str], design_headings: dict[str, str], by: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the design columns of features.csv for each original row, and the group columns."""
    if conflicts := (_RESERVED_COLUMNS | key_headings.keys()).intersection(by):
        raise InputError(
            f"results have their own column {min(conflicts)!r}; rename yours", table.file
        )
    subjects = table.get_column(key_headings["subject"])
    check_subject_case(table, subjects)
    columns: dict[str, str | list[str]] = {"subject": subjects, **_DESIGN_DEFAULTS}
    for name, heading in design_headings.items():
        cells = table.get_column(heading)
        if name in ("lesion", "group"):
            check_filled(table, name, cells, subjects if name == "lesion" else ["all"] * len(cells))
        if name == "split":
            cells = resolve_splits(table, subjects, cells)
        default = "unknown" if name in _IMAGE_KIND_COLUMNS else _DESIGN_DEFAULTS.get(name, "")
        columns[name] = normalize_case([cell or default for cell in cells])
    for name, heading in (*zip(by, by, strict=True), *key_headings.items()):
        if name != "subject":
            columns[name] = normalize_case(table.get_column(heading))
    groups = list(by)
    if "group" in design_headings:
        groups.append("group")
    for name in _IMAGE_KIND_COLUMNS:
        if name in design_headings and len({*columns[name]} - {"unknown"}) > 1:
            groups.append(name)
    design = pd.DataFrame(columns)
    if "variant" in design_headings:  # A features.csv lists the perturbed variants too.
        design = design[design["variant"].str.casefold() == ORIGINAL].assign(variant=ORIGINAL)
    return design, groups


def _encode_sorted(columns: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's index among its column's sorted values, so text is compared only once."""
    codes = {}
    for name, column in columns.items():
        indices, values = pd.factorize(np.asarray(column))
        order = sorted(range(len(values)), key=values.tolist().__getitem__)
        codes[name] = np.argsort(order)[indices]
    return pd.DataFrame(codes, columns.index)


def _check_design(
    parsed: ParsedTable, design: pd.DataFrame, keys: pd.DataFrame, key_headings: dict[str, str]
) -> None:
    """Reject a row without a subject or condition, and two rows of the same measurement."""
    table = parsed.text
    for name, heading in key_headings.items():
        if len(indices := design.index[np.asarray(design[name]) == ""]):
            raise InputError(f"line {table.lines[indices[0]]} has no {heading}", table.file)
    if (is_duplicate := keys.duplicated()).any():
        second = keys.index[is_duplicate][0]
        first = keys.index[(keys == keys.loc[second]).all(axis=1)][0]
        raise InputError(
            f"lines {table.lines[first]} and {table.lines[second]} have the same "
            f"{' and '.join(key_headings.values())}; {_suggest_grouping(parsed, first, second)}, "
            "or name their kinds of image in a `modality` column, or their lesions in a `lesion` "
            "column",
            table.file,
        )


def _suggest_grouping(parsed: ParsedTable, first: int, second: int) -> str:
    """Return advice that names columns with few values in which two rows differ."""
    max_value_count = max(2, len(parsed.text.lines) // 10)
    candidates = []
    for heading in parsed.header:
        cells = parsed.numbers.get(heading)
        codes, uniques = pd.factorize(
            np.array(parsed.text.get_column(heading)) if cells is None else cells
        )
        if codes[first] != codes[second] and len(uniques) <= max_value_count:
            candidates.append(heading)
    if not candidates:
        return "remove one"
    return f"analyze them apart with by={','.join(candidates[:3])!r}"
