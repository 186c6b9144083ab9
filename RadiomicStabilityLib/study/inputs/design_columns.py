"""Validates the columns that describe a study's design, in manifests and in feature tables."""

import unicodedata
from collections.abc import Sequence
from functools import partial

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.inputs.number_parser import MISSING_VALUES
from RadiomicStabilityLib.study.inputs.table_reader import TextTable

_SPLIT_NAMES = MISSING_VALUES | {"train", "training", "test", "testing"}
_normalize_unicode = partial(unicodedata.normalize, "NFKC")


def normalize_case(cells: Sequence[str]) -> list[str]:
    """Return `cells` with one spelling for values that differ only in case or Unicode form.

    The choice of spelling does not depend on the order of `cells`.
    """
    distinct_cells = list(dict.fromkeys(cells))
    folded_cells = list(map(str.casefold, map(_normalize_unicode, distinct_cells)))
    if len(set(folded_cells)) == len(distinct_cells):
        return list(cells)
    keys = dict(zip(distinct_cells, folded_cells, strict=True))
    spellings = {keys[cell]: cell for cell in sorted(keys)}
    return [spellings[keys[cell]] for cell in cells]


def check_subject_case(table: TextTable, subjects: list[str]) -> None:
    """Reject subjects that differ only in letter case, which may be one person or two."""
    normalized = normalize_case(subjects)
    if normalized == subjects:
        return
    for line, subject, other in zip(table.lines, subjects, normalized, strict=True):
        if subject != other:
            raise InputError(
                f"subject {subject!r} on line {line} differs from {other!r} only in letter case "
                "or Unicode form; spell them alike, or give them clearly different names",
                table.file,
            )


def check_filled(table: TextTable, name: str, cells: Sequence[str], scopes: Sequence[str]) -> None:
    """Reject an empty cell if another row of its scope is filled. An empty scope is not checked.

    Merged spreadsheet cells leave such gaps, which would split a lesion or a group.
    """
    filled_scopes = {scope for scope, cell in zip(scopes, cells, strict=True) if cell}
    for line, scope, cell in zip(table.lines, scopes, cells, strict=True):
        if scope and scope in filled_scopes and not cell:
            raise InputError(f"line {line} has no {name}, while others do; fill it in", table.file)


def resolve_splits(table: TextTable, subjects: Sequence[str], cells: Sequence[str]) -> list[str]:
    """Return `train` or `test` for each row. A subject with any test row is `test` throughout."""
    for line, cell in zip(table.lines, cells, strict=True):
        if cell.casefold() not in _SPLIT_NAMES:
            raise InputError(f"line {line} has split {cell!r}; use train or test", table.file)
    if not any(cells):
        return list(cells)
    test_subjects = {
        subject
        for subject, cell in zip(subjects, cells, strict=True)
        if cell.casefold() in ("test", "testing")
    }
    return ["test" if subject in test_subjects else "train" for subject in subjects]
