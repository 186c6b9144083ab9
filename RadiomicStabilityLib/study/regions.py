"""Regions that are derived from a mask: a ring, a core, or the lesion with a margin."""

from functools import partial
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from RadiomicStabilityLib.features.step_settings import FrozenModel
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.perturb.geometry import (
    DISTANCE_TOLERANCE_FACTOR,
    compute_squared_distance,
    get_padded_box,
    get_plane_axes,
)

_Offset = Annotated[float, Field(ge=-50, le=50)]


class Region(FrozenModel):
    """The voxels between two offsets of a mask's contour. The defaults give the mask itself."""

    outer_mm: _Offset = 0.0
    """The offset of the outer boundary: outward if positive, inward if negative."""
    inner_mm: _Offset | None = None
    """The offset of the inner boundary. If unset, the region has no hole."""
    in_plane: bool = False
    """Whether distances are measured within each slice, not in 3D."""
    intensity_range: tuple[float | None, float | None] | None = None
    """The lowest and highest intensity to include, in the image as it is read."""
    exclusion_segment: str | None = None
    """A segment of the mask file, such as bone or a vessel, whose voxels are removed."""

    @property
    def is_restricted(self) -> bool:
        """Whether the region depends on more than the mask."""
        return self.intensity_range is not None or self.exclusion_segment is not None

    def derive_mask(self, mask: Mask, image: Volume, excluded: Mask | None) -> Mask:
        """Return the region of `mask` within `image`, without the voxels of `excluded`."""
        if not mask.count:
            return mask
        axes = (
            get_plane_axes(mask) if self.in_plane else np.flatnonzero(np.array(mask.grid.shape) > 1)
        )
        margin = mask.grid.count_voxels_spanning(self._get_margin_mm(mask))
        return mask.map_foci(
            partial(self._derive_from_focus, image, excluded, list(axes)),
            lambda box: box.pad_by(margin),
        )

    def _get_margin_mm(self, mask: Mask) -> float:
        return max(self.outer_mm, *mask.grid.spacing)

    def _derive_from_focus(
        self, image: Volume, excluded: Mask | None, axes: list[int], mask: Mask
    ) -> Mask:
        box = get_padded_box(mask, self._get_margin_mm(mask), axes)
        region = _offset_mask(mask, box, self.outer_mm, axes)
        if self.inner_mm is not None:
            region &= ~_offset_mask(mask, box, self.inner_mm, axes)
        visible_box = box & image.box
        if not all(visible_box.shape):
            return Mask.from_array(np.zeros((1, 1, 1), bool), mask.grid)
        region = region[visible_box.get_slices(box)]
        low, high = self.intensity_range or (None, None)
        if low is not None:
            region &= image.get_array(visible_box) >= low
        if high is not None:
            region &= image.get_array(visible_box) <= high
        if excluded is not None:
            region &= ~excluded.get_array(visible_box)
        return Mask.from_array(region, mask.grid, visible_box.start, mask.notes)

    @field_validator("exclusion_segment", mode="before")
    @classmethod
    def _convert_label(cls, name: object) -> object:
        return str(name) if isinstance(name, int) else name

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.inner_mm is not None and self.inner_mm >= self.outer_mm:
            raise ValueError(
                f"inner_mm must be below outer_mm, got {self.inner_mm:g} and {self.outer_mm:g}"
            )
        low, high = self.intensity_range or (None, None)
        if low is not None and high is not None and low > high:
            raise ValueError(f"intensity_range goes from low to high, not from {low:g} to {high:g}")
        return self


def _offset_mask(mask: Mask, box: BoundingBox, mm: float, axes: list[int]) -> NDArray[np.bool_]:
    """Return `mask` over `box`, dilated by `mm`, or eroded if `mm` is negative."""
    targets = mask.get_array(box) if mm >= 0 else ~mask.get_array(box)
    distance = compute_squared_distance(targets, mask.grid.spacing, abs(mm), axes)
    is_near = distance <= (mm * DISTANCE_TOLERANCE_FACTOR) ** 2
    return is_near if mm >= 0 else ~is_near
