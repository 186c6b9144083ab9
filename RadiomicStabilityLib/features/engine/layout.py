"""The flat, padded memory layout of an ROI that the texture kernels read."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.engine.kernels.glrlm import find_collinear_directions
from RadiomicStabilityLib.features.engine.neighborhood import Neighborhood, Steps, Weights
from RadiomicStabilityLib.imaging.compaction import select_planes
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.utils.simd import LANES

_MAX_EXTENT = 2**16 - 1  # run lengths have 16 bits
_MAX_SIZE = 2**31 - 1  # positions and counts have 32
_MAX_CACHED_VOXEL_COUNT = 500_000  # A layout takes 4 bytes per voxel for as long as its mask lives.


class RoiLayout:
    """A box flattened with enough padding that any step to a neighbor is a fixed offset.

    The flat array is also cut into blocks of LANES voxels, with a bit per ROI voxel. A layout
    depends on no image and is never modified, so images and threads can share it.
    """

    def __init__(
        self,
        mask_array: NDArray[np.bool_],
        neighborhood: Neighborhood,
        occupancies: Sequence[NDArray[np.bool_]] | None = None,
    ) -> None:
        self.mask_array, self.neighborhood, radius = mask_array, neighborhood, neighborhood.radius
        self._planes = select_planes(mask_array, radius, occupancies)
        self._compact_mask = self._planes.apply(mask_array)
        depth, height, width = self._compact_mask.shape
        self.extent = max(depth, height, width)
        """An upper bound of the run lengths."""
        row_stride, plane_stride = width + radius, (height + radius) * (width + radius)
        margin = _round_up_to_blocks(radius * (plane_stride + row_stride + 1) + LANES)
        self.size = _round_up_to_blocks(depth * plane_stride) + 2 * margin
        if self.size > _MAX_SIZE or self.extent > _MAX_EXTENT:
            span = " x ".join(map(str, mask_array.shape[::-1]))
            raise InputError(
                f"The mask spans {span} voxels, too many to measure. "
                "Resample the image to larger voxels."
            )
        flat = np.zeros(self.size, bool)
        flat[margin : margin + depth * plane_stride].reshape(depth, -1, row_stride)[
            :, :height, :width
        ] = self._compact_mask
        words = np.packbits(flat, bitorder="little").view(np.int64)
        nonempty_blocks = words.nonzero()[0]
        strides = np.array([plane_stride, row_stride, 1])
        self.steps = neighborhood.steps.dot(strides)
        self.adjacent = neighborhood.adjacent.dot(strides)
        self.zone_offsets = np.array([*self.adjacent.tolist(), 0])
        """The `offsets` argument of `count_zones`."""
        self.positions = flat.nonzero()[0].astype(np.uint32)
        self.blocks = nonempty_blocks * LANES
        self.bits = words[nonempty_blocks]

    def get_values(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return the ROI's elements of `array`, which covers the box, ordered as `positions`."""
        return self._planes.apply(array)[self._compact_mask]

    @cached_property
    def collinear_directions(self) -> tuple[Steps, Weights | None]:
        """The `adjacent` offsets along which some line has two ROI voxels, and their weights."""
        is_collinear, weights = np.empty(len(self.adjacent), bool), self.neighborhood.glrlm_weights
        # Any other memory layout would be compiled anew.
        mask_array = np.require(self.mask_array, bool, ["C", "W"])
        find_collinear_directions(mask_array, self.neighborhood.adjacent, is_collinear)
        return self.adjacent[is_collinear], None if weights is None else weights[is_collinear]


_layouts_by_mask: WeakKeyDictionary[Mask, dict[tuple[tuple[int, ...], Neighborhood], RoiLayout]] = (
    WeakKeyDictionary()
)


def get_layout(mask: Mask, axes: tuple[int, ...], neighborhood: Neighborhood) -> RoiLayout:
    """Return the layout of `mask` transposed to `axes`, which is built once for all image types."""
    layouts = _layouts_by_mask.setdefault(mask, {}) if mask.count <= _MAX_CACHED_VOXEL_COUNT else {}
    if (key := (axes, neighborhood)) not in layouts:
        occupancies = mask.occupied_planes and [mask.occupied_planes[axis] for axis in axes]
        layouts[key] = RoiLayout(mask.voxels.transpose(axes), neighborhood, occupancies)
    return layouts[key]


def _round_up_to_blocks(voxel_count: int) -> int:
    return -(-voxel_count // LANES) * LANES
