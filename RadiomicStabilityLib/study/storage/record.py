"""One lesion's measurements and contours, and their file format."""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, to_index_tuple
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.study.storage.mask_bits import pack_mask, unpack_mask

DAMAGED = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""The exceptions that loading a missing, truncated or corrupted record raises."""


@dataclass(kw_only=True)
class MeasurementEntry:
    """The outcome of one reading, or of one variant. The field names are stored in records."""

    reading: int
    """The index in `Lesion.readings`."""
    variant: str
    status: str = "ok"
    """It is "ok" if it was measured; otherwise the `kind` of its problem."""
    cause: str = ""
    """The error message."""
    shareable_cause: str = ""
    """The error message for reports, which quotes no text from the user's files."""
    culprit: str = ""
    """It is "image" or "mask" if that file caused the error."""
    notes: list[str] = field(default_factory=list)
    is_mask_displaced: bool = False
    """Whether one of `notes` is a `DisplacementNote`."""
    volume_mm3: float = math.nan
    modality: str = ""
    """`Volume.modality` of a reading's image."""
    intensity_unit: str = ""
    """`Volume.unit` of a reading's image."""
    gray_level_counts: list[int] = field(default_factory=list)
    """Per binning, the gray levels that a reading spans in the first image type, if known."""
    is_contour_testable: bool | None = None
    """For a baseline; see `mask_checks.is_contour_testable`. None in a record of version 0.1.0."""
    custom_values: dict[str, float] = field(default_factory=dict)
    """The output of the user's extractors."""
    extractor_errors: list[tuple[str, str]] = field(default_factory=list)
    """The message and the shareable message of each extractor that failed."""
    details: dict[str, Any] = field(default_factory=dict)
    """A variant's columns in variants.csv."""

    def set_failure(self, status: str, message: str) -> None:
        """Mark the entry as failed. `message` must not quote the user's files."""
        self.status, self.cause, self.shareable_cause = status, message, message


@dataclass(kw_only=True)
class LesionRecord:
    """The output of one lesion's task."""

    entries: list[MeasurementEntry]
    values: NDArray[np.float64]
    """[entry whose status is "ok", binning, feature]."""
    masks: list[Mask | None] = field(default_factory=list)
    """One per entry."""
    section: Volume | None = None
    """The image around the largest slice of the baseline mask."""

    @property
    def intensity_units(self) -> set[str]:
        """The `IntensityUnit` values of the entries."""
        return {entry.intensity_unit for entry in self.entries}

    def to_bytes(self) -> bytes:
        """Serialize the record as a NumPy .npz archive of arrays and JSON, without pickles."""
        arrays = [*self.masks, self.section]
        grids = list(dict.fromkeys(array.grid for array in arrays if array is not None))
        boxes: list[Any] = [
            array
            and {"grid": grids.index(array.grid), "start": array.start, "shape": array.box.shape}
            for array in arrays
        ]
        for box, mask in zip(boxes, self.masks, strict=False):
            if box and mask and len(mask.nonzero_boxes) > 1:  # Optional: it only saves a search.
                box["foci"] = [(focus.start, focus.stop) for focus in mask.nonzero_boxes]
        compressor = zlib.compressobj(1)
        packed = [compressor.compress(pack_mask(mask).data) for mask in self.masks if mask]
        stream = io.BytesIO()
        np.savez(
            stream,
            entries=_encode_json([vars(entry) for entry in self.entries]),
            values=self.values,
            geometry=_encode_json({"grids": [asdict(grid) for grid in grids], "places": boxes}),
            masks=np.frombuffer(b"".join(packed) + compressor.flush(), dtype=np.uint8),
            section=np.zeros(0) if self.section is None else self.section.voxels,
        )
        return stream.getvalue()

    @classmethod
    def load(cls, file: Path, with_contours: bool = False) -> LesionRecord:
        """Read a stored record, with `masks` and `section` only if `with_contours` is true.

        Every archive member that is read is verified against its checksum before it is parsed.
        """
        with zipfile.ZipFile(file) as archive:
            entries = [MeasurementEntry(**entry) for entry in _read_json(archive, "entries")]
            record = cls(entries=entries, values=_read_array(archive, "values"))
            if with_contours:
                record.masks, record.section = _read_contours(archive)
        return record


def _encode_json(content: Any) -> NDArray[np.uint8]:
    text = json.dumps(content, default=lambda number: number.tolist())
    return np.frombuffer(text.encode(), dtype=np.uint8)


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    # np.load stops at the length in the array's header, and can then skip the checksum.
    return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)


def _read_json(archive: zipfile.ZipFile, name: str) -> Any:
    return json.loads(_read_array(archive, name).tobytes())


def _read_contours(archive: zipfile.ZipFile) -> tuple[list[Mask | None], Volume | None]:
    geometry = _read_json(archive, "geometry")
    grids = [
        Grid(**{key: tuple(value) for key, value in grid.items()}) for grid in geometry["grids"]
    ]
    *mask_boxes, section_box = geometry["places"]
    decompressor, compressed = zlib.decompressobj(), _read_array(archive, "masks").tobytes()

    def read_mask(entry: dict[str, Any]) -> Mask:
        nonlocal compressed
        start = to_index_tuple(entry["start"])
        box = BoundingBox(start, to_index_tuple(np.add(start, entry["shape"])))
        octets = b""
        if byte_count := (math.prod(box.shape) + 7) // 8:  # To zlib, 0 is no limit.
            octets = decompressor.decompress(compressed, byte_count)
            compressed = decompressor.unconsumed_tail
        foci = [BoundingBox(*map(to_index_tuple, focus)) for focus in entry.get("foci", ())]
        return unpack_mask(octets, grids[entry["grid"]], box, foci or [box])

    section = section_box and Volume(
        _read_array(archive, "section"),
        grids[section_box["grid"]],
        to_index_tuple(section_box["start"]),
    )
    return [box and read_mask(box) for box in mask_boxes], section
