"""Masks stored as voxel values: label maps, probability maps and Slicer's layered .seg.nrrd."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.align import validate_slices_present
from RadiomicStabilityLib.imaging.dicom_source import validate_references
from RadiomicStabilityLib.imaging.formats.image_file import ImageFile
from RadiomicStabilityLib.imaging.formats.segmentation import Segment, Segmentation, select_segments
from RadiomicStabilityLib.imaging.grid import Grid
from RadiomicStabilityLib.imaging.volume import CroppedArray, Mask, compute_union, crop_to_nonzero

_MAX_UNCHECKED_LABELS = 16
"""A map with more values than this is tested for being an intensity image."""
_MAX_LABELS = 4096
_BLOCK_VOXEL_COUNT = 2**20
_SEGMENT_KEY = re.compile(r"Segment(\d{1,6})_(?:ID|Name|LabelValue)")
_CHANNEL_SELECTOR = re.compile(r"\s*([^@+]*?)\s*@\s*([0-9]{1,9})\s*")
_INVALID_HEADER_MESSAGE = (
    "A segment in the header has an invalid LabelValue or Layer. "
    "Save the segmentation again from 3D Slicer."
)


def open_label_map(stack: ImageFile) -> Segmentation:
    """Return the segments that a Slicer header declares or, without one, the voxel values."""
    segments = _parse_segments(stack.fields, stack.frame_count)
    return SlicerSegmentation(stack, segments) if segments else LabelMap(stack)


def format_threshold_note(threshold: float) -> str:
    """Return the note that records how a probability map was binarized."""
    return f"The mask is the voxels at or above {threshold:g}."


class SlicerSegmentation:
    """Segments that each have a layer and a label in it. Layers overlap, and reuse labels."""

    def __init__(self, stack: ImageFile, segments: list[Segment]) -> None:
        self._stack = stack
        self._segments = segments

    def list_segments(self) -> list[Segment]:
        return self._segments

    def read_region(self, segment: str | int | None, threshold: float | None, grid: Grid) -> Mask:
        selected = select_segments(self._segments, segment)
        layers = self._stack.load()
        regions = [
            _select_labels(_crop_to_nonzero(layers[item.layer], self._stack.grid), [item.label])
            for item in selected
        ]
        return compute_union(regions)


class LabelMap:
    """A mask without names: each nonzero value of each channel is a segment."""

    def __init__(self, stack: ImageFile) -> None:
        self._stack = stack

    def list_segments(self) -> list[Segment]:
        if self._are_channels_equal:
            return self._channels[0].list_segments()
        return [
            Segment(f"{item.label}@{index}", item.label, index)
            for index, channel in enumerate(self._channels)
            for item in channel.list_segments()
        ]

    def read_region(self, segment: str | int | None, threshold: float | None, grid: Grid) -> Mask:
        if (series := self._stack.dicom_source) is not None:
            validate_references(grid.dicom_source, series.patient_id, series.frame_of_reference_uid)
        mask = self._select_region(segment, threshold)
        validate_slices_present(mask, self._stack.grid, "mask")
        if self._stack.has_geometry:
            return mask
        if mask.grid.shape != grid.shape:
            raise InputError(
                "The mask's file format stores no position, and its size differs from the "
                "image's. Save it at the image's size, or as NRRD or NIfTI."
            )
        return replace(mask, grid=grid)

    def _select_region(self, segment: str | int | None, threshold: float | None) -> Mask:
        channels = self._channels
        if match := _CHANNEL_SELECTOR.fullmatch(str(segment)):
            if (index := int(match[2])) >= len(channels):
                raise InputError(
                    f"The mask has no channel {index}: the last one is {len(channels) - 1}."
                )
            return channels[index].select_region(match[1] or None, threshold)
        if self._are_channels_equal:
            return channels[0].select_region(segment, threshold)
        if any(channel.is_probability_map for channel in channels):
            raise InputError(
                f"The mask has {len(channels)} channels of probabilities. Set mask_threshold, and "
                f"set segment to a channel from '@0' to '@{len(channels) - 1}'."
            )
        selected = select_segments(self.list_segments(), segment)
        return compute_union(
            [channels[item.layer].select_region(item.label, None) for item in selected]
        )

    @cached_property
    def _frames(self) -> NDArray[Any]:
        frames = self._stack.load()
        # A gray PNG or TIFF is often saved as RGB, and its alpha channel is not a mask.
        return frames if self._stack.has_geometry else frames[: 1 if len(frames) == 2 else 3]

    @cached_property
    def _channels(self) -> list[_Channel]:
        return [_Channel(voxels, self._stack.grid) for voxels in self._frames]

    @cached_property
    def _are_channels_equal(self) -> bool:
        return all(np.array_equal(self._frames[0], voxels) for voxels in self._frames[1:])


class _Channel:
    """One 3D array of labels or probabilities."""

    def __init__(self, voxels: NDArray[Any], grid: Grid) -> None:
        self._voxels = voxels
        self._grid = grid

    def list_segments(self) -> list[Segment]:
        if len(self._values) > 1:
            self._validate_labels()
        return [Segment(str(label), label) for label in map(_to_label, self._values.tolist())]

    def select_region(self, segment: str | float | None, threshold: float | None) -> Mask:
        cropped = self._cropped
        # A threshold meant for probabilities would silently merge labels, or accept an image.
        if threshold is not None and segment is None and (threshold >= 1 or self._is_in_unit_range):
            notes = (format_threshold_note(threshold),)
            return Mask.from_array(cropped.voxels >= threshold, cropped.grid, cropped.start, notes)
        segments = self.list_segments()
        selected = select_segments(segments, segment)
        if segment is None and selected[0].label < 0:
            raise InputError(
                f"The mask's only values are 0 and {selected[0].label}, so either could be the "
                "background. Save the region as 1 and the rest as 0."
            )
        if len(self._values) == 1 and cropped.voxels.dtype.kind != "f":
            return Mask.from_array(cropped.voxels, cropped.grid, cropped.start)
        return _select_labels(cropped, [self._values[segments.index(item)] for item in selected])

    @property
    def is_probability_map(self) -> bool:
        return len(self._values) > 1 and self._is_in_unit_range

    @cached_property
    def _cropped(self) -> CroppedArray:
        cropped = _crop_to_nonzero(self._voxels, self._grid)
        if cropped.voxels.dtype.kind == "f":
            return replace(cropped, voxels=_remove_rounding_error(cropped.voxels))
        return cropped

    @cached_property
    def _values(self) -> NDArray[Any]:
        """The distinct nonzero values. The search stops once there are over `_MAX_LABELS`."""
        voxels = self._cropped.voxels
        if voxels.dtype.kind == "u" and voxels.size and voxels.max() == 1:  # The common case.
            return np.ones(1, voxels.dtype)
        values = np.zeros(0, voxels.dtype)
        step = 1 + _BLOCK_VOXEL_COUNT // max(1, voxels[:1].size)
        for start in range(0, len(voxels), step):
            # Taking only the voxels where a row's value changes leaves far fewer to sort.
            block = voxels[start : start + step]
            changes = block[..., 1:][block[..., 1:] != block[..., :-1]]
            values = np.unique(np.concatenate([values, block[..., 0].ravel(), changes]))
            if len(values) > _MAX_LABELS + 1:
                break
        return values[values != 0]

    @property
    def _is_in_unit_range(self) -> bool:
        voxels = self._cropped.voxels
        return bool(voxels.size and voxels.min() > -0.01 and voxels.max() < 1.01)

    def _validate_labels(self) -> None:
        values = self._values
        if self._is_in_unit_range:
            raise InputError(
                "The mask is a probability map, with values between 0 and 1. Set mask_threshold, "
                "for example to 0.5, and no segment, or save it as a label map."
            )
        if (
            len(values) > _MAX_LABELS
            or np.any(values != np.round(values))
            or (len(values) > _MAX_UNCHECKED_LABELS and _is_intensity_image(self._cropped.voxels))
        ):
            count = f"over {_MAX_LABELS}" if len(values) > _MAX_LABELS else len(values)
            raise InputError(
                f"The mask has {count} different values and looks like an intensity image, not a "
                "label map. Check that image and mask are not swapped. For a mask that was "
                "interpolated, set mask_threshold on the scale of its values."
            )


def _crop_to_nonzero(voxels: NDArray[Any], grid: Grid) -> CroppedArray:
    """Return a view of the bounding box of the nonzero `voxels`."""
    cropped, start = crop_to_nonzero(voxels)
    return CroppedArray(cropped, grid, start)


def _select_labels(label_map: CroppedArray, labels: Sequence[float]) -> Mask:
    mask_array = label_map.voxels == labels[0]
    for label in labels[1:]:
        mask_array |= label_map.voxels == label
    return Mask.from_array(mask_array, label_map.grid, label_map.start)


def _remove_rounding_error(voxels: NDArray[Any]) -> NDArray[Any]:
    """Replace NaN by 0, and round if every value is within 0.002 of a nonzero integer, or is 0."""
    voxels = np.nan_to_num(voxels)
    for plane in voxels:
        rounded = np.round(plane)
        if np.any(np.abs(plane - rounded) > np.where(rounded == 0, 0, 0.002)):
            return voxels
    return np.round(voxels, out=voxels)


def _is_intensity_image(voxels: NDArray[Any]) -> bool:
    """Return whether most foreground voxels of the middle slice differ from their neighbor."""
    plane = voxels[len(voxels) // 2]
    foreground = (plane[:, 1:] != 0) & (plane[:, 1:] != plane.min())
    changes = foreground & (plane[:, 1:] != plane[:, :-1])
    return bool(np.count_nonzero(changes) > np.count_nonzero(foreground) / 2)


def _to_label(value: Any) -> int | float:
    return int(value) if float(value).is_integer() else float(f"{value:.6g}")


def _parse_segments(fields: Mapping[str, str], layer_count: int) -> list[Segment]:
    numbers = sorted({int(match[1]) for key in fields if (match := _SEGMENT_KEY.fullmatch(key))})
    segments = [_parse_segment(fields, number, layer_count) for number in numbers]
    if len({(item.layer, item.label) for item in segments}) < len(segments):
        raise InputError(_INVALID_HEADER_MESSAGE)
    return segments


def _parse_segment(fields: Mapping[str, str], number: int, layer_count: int) -> Segment:
    # Before Slicer 4.11, each segment had its own layer, and the header gave no label.
    label = fields.get(f"Segment{number}_LabelValue", "1").strip()
    layer = fields.get(f"Segment{number}_Layer", str(number if layer_count > 1 else 0)).strip()
    is_numeric = all(re.fullmatch(r"[0-9]{1,9}", text) for text in (label, layer))
    if not is_numeric or int(label) == 0 or int(layer) >= layer_count:
        raise InputError(_INVALID_HEADER_MESSAGE)
    # SimpleITK returns bytes that are not UTF-8 as surrogates, which cannot be printed.
    name = fields.get(f"Segment{number}_Name", "").encode(errors="replace").decode()
    return Segment(name or label, int(label), int(layer))
