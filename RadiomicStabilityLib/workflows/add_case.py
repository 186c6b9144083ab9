"""Writes one subject's image and masks next to a manifest, and appends their rows to it."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import SimpleITK as sitk

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.read import read_image, read_mask
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.imaging.write import write_volume
from RadiomicStabilityLib.study.inputs.manifest import OPTIONAL_COLUMNS, REQUIRED_COLUMNS
from RadiomicStabilityLib.study.inputs.table_reader import TextTable, read_text_table
from RadiomicStabilityLib.study.storage.csv_tables import escape_formula
from RadiomicStabilityLib.utils.paths import find_unused_path

_COLUMN_BY_ROLE = {"readers": "rater", "lesions": "lesion"}


def add_case(
    manifest: str,
    subject: str,
    image: sitk.Image,
    mask: Sequence[sitk.Image],
    names: Sequence[str],
    masks_are: str | None,
) -> int:
    """Add `subject` to `manifest`, and return its subject count. No existing data is lost."""
    file = Path(manifest)
    if file.suffix.lower() != ".csv":
        raise InputError("the manifest must be a .csv file to append rows; save it as CSV", file)
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", subject):
        raise InputError(
            "subject must be 1 to 64 letters, digits, spaces, dots or hyphens, and start and end "
            f"with a letter or digit, got {subject!r}"
        )
    table = TextTable(file, ["subject", "image", "mask"], [[], [], []], [])
    if file.exists():
        table = read_text_table(file, REQUIRED_COLUMNS)
    column_names = {
        aliases[0]: table.find_heading(*aliases) or aliases[0]
        for aliases in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS)
    }
    subjects = {name.casefold() for name in table.get_column(column_names["subject"])}
    directory = file.parent / subject
    if subject.casefold() in subjects or directory.exists():
        raise InputError(
            f"the study already has a subject or directory {subject!r}; use another subject name"
        )
    rows = []
    for mask_number, name in enumerate(names, start=1):
        row = {"subject": subject, "image": f"{subject}/image.nrrd"}
        row["mask"] = f"{subject}/mask_{mask_number}.nrrd"
        row |= {_COLUMN_BY_ROLE[masks_are]: escape_formula(name)} if masks_are else {}
        rows.append({column_names[column]: cell for column, cell in row.items()})
    try:
        _write_images(directory, image, mask)
        _append_rows(file, table, rows)
    except BaseException as error:
        shutil.rmtree(directory, ignore_errors=True)
        if isinstance(error, OSError):
            message = f"cannot be written ({error.strerror}); close it in other programs"
            raise InputError(message, file) from error
        raise
    return len(subjects - {""}) + 1


def _write_images(directory: Path, source: sitk.Image, masks: Sequence[sitk.Image]) -> None:
    image = read_image(source)
    write_volume(image, directory / "image.nrrd")
    for mask_number, mask in enumerate(masks, start=1):
        # On the image's full grid, as pyradiomics expects.
        full_array = read_mask(mask, image.grid).get_array(image.grid.box)
        write_volume(Mask(full_array, image.grid), directory / f"mask_{mask_number}.nrrd")


def _append_rows(file: Path, table: TextTable, new_rows: list[dict[str, str]]) -> None:
    existing_rows = pd.DataFrame(dict(zip(table.header, table.columns, strict=True)), dtype=str)
    if file.exists() and file.read_bytes() != _format_csv(existing_rows):
        # Rewriting changes the separator or encoding, or drops title rows, so a backup is made.
        shutil.copy2(file, find_unused_path(file.parent, f"{file.stem}.before-", ".csv"))
    temporary_file = file.with_suffix(".partial")
    temporary_file.write_bytes(_format_csv(pd.concat([existing_rows, pd.DataFrame(new_rows)])))
    temporary_file.replace(file)


def _format_csv(rows: pd.DataFrame) -> bytes:
    return rows.to_csv(index=False, lineterminator="\n").encode("utf-8-sig")
