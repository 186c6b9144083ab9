"""A lesion's stored slice as it is displayed: its orientation, window and contours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.study.plan import ORIGINAL
from RadiomicStabilityLib.study.storage.record_store import StoredLesion
from RadiomicStabilityLib.study.storage.result import Result

_RIM_PIXELS = 4


class Contour(NamedTuple):
    """A mask on the baseline's image."""

    name: str
    """The variant, or the rater and session of a reading."""
    is_reading: bool
    mask: Mask


@dataclass(frozen=True)
class SliceView:
    """A lesion's stored slice in radiological orientation."""

    section: Volume

    @cached_property
    def axes(self) -> list[int]:
        normal_axis = self.section.voxels.shape.index(1)
        plane_axes = [axis for axis in range(3) if axis != normal_axis]
        return sorted(plane_axes, key=lambda axis: -self._get_axis_direction(axis)[0])

    @cached_property
    def spacing(self) -> NDArray[np.float64]:
        """Millimeters per column, then per row."""
        return np.take(self.section.grid.spacing, self.axes[::-1])

    @cached_property
    def box(self) -> BoundingBox:
        return self.section.box

    @cached_property
    def _orientation(self) -> tuple[list[int], tuple[slice | int, ...]]:
        """The order of the array axes, and the indices that then flip and select the plane."""
        steps = [-1 if self._get_axis_direction(axis)[1] < 0 else 1 for axis in self.axes]
        flips = [slice(None, None, step) for step in steps]
        return [*self.axes, self.section.voxels.shape.index(1)], (*flips, 0)

    def orient_array(self, voxels: NDArray[Any]) -> NDArray[Any]:
        """Return `voxels`, an array over the section's box, as display rows and columns."""
        axis_order, indices = self._orientation
        return voxels.transpose(axis_order)[indices]

    def orient_mask(self, mask: Mask) -> NDArray[np.bool_]:
        """Return the part of `mask` in this slice, as display rows and columns."""
        return self.orient_array(mask.get_array(self.box))

    def compute_window(self, mask: Mask) -> tuple[float, float]:
        """Return the intensities that are displayed as black and as white.

        The window is three times as wide as the range of the lesion and its rim, so that air or
        bone elsewhere in the slice does not flatten a soft-tissue lesion.
        """
        image, mask_array = self.orient_array(self.section.voxels), self.orient_mask(mask)
        is_finite = np.isfinite(image)
        if not (mask_array & is_finite).any():
            return 0, 1
        levels = np.percentile(image[mask_array & is_finite], (5, 95)).tolist()
        rim = scipy.ndimage.binary_dilation(mask_array, iterations=_RIM_PIXELS) & ~mask_array
        if (rim & is_finite).any():
            levels.append(float(np.median(image[rim & is_finite])))
        low, high = min(levels), max(levels)
        minimum, maximum = float(image[is_finite].min()), float(image[is_finite].max())
        if low < high:
            return max(minimum, 2 * low - high), min(maximum, 2 * high - low)
        return minimum, maximum if minimum < maximum else minimum + 1

    def _get_axis_direction(self, axis: int) -> tuple[int, float]:
        step = self.section.grid.steps[:, axis] * (1, 1, -1)
        nearest = int(np.abs(step).argmax())
        return nearest, step[nearest]


def iterate_visible_contours(stored: StoredLesion) -> Iterator[Contour]:
    """Yield the baseline, and then each changed variant and other reading on its image."""
    (_, baseline, original), *others = stored.iterate_contours()
    yield Contour(format_reading_name(baseline.rater, baseline.session), True, original)
    for name, reading, mask in others:
        if reading is baseline:
            if not mask.is_equal(original):
                yield Contour(name, False, mask)
        elif (reading.image, reading.frame) == (baseline.image, baseline.frame):
            yield Contour(format_reading_name(reading.rater, reading.session), True, mask)


def format_reading_name(rater: str, session: str) -> str:
    """Return the name of an unperturbed measurement."""
    return f"{rater} {session}".strip() or ORIGINAL


def load_slice(result: Result, subject: str, lesion: str) -> tuple[SliceView, list[Contour]] | None:
    """Return a lesion's slice and contours, or None if it was not read or its record is missing."""
    try:
        stored = result.records.load(subject, lesion)
    except InputError:
        return None
    if stored.record.section is None or stored.record.masks[0] is None:
        return None
    return SliceView(stored.record.section), list(iterate_visible_contours(stored))
