"""Packs the box of a mask into bits, in C order, without a pass over the space between foci."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid
from RadiomicStabilityLib.imaging.volume import Mask


def pack_mask(mask: Mask) -> NDArray[np.uint8]:
    """Return `np.packbits(mask.voxels)`."""
    if len(mask.nonzero_boxes) == 1:
        return np.packbits(mask.voxels)
    bits, octets = mask.voxels.reshape(-1), np.zeros((mask.voxels.size + 7) // 8, np.uint8)
    for focus in mask.nonzero_boxes:
        start, stop = _get_slab_range(focus, mask.box)
        first, end = start // 8, (stop + 7) // 8
        octets[first:end] = np.packbits(bits[8 * first : 8 * end])
    return octets


def unpack_mask(octets: bytes, grid: Grid, box: BoundingBox, foci: Sequence[BoundingBox]) -> Mask:
    """Return the mask over `box` that `pack_mask` packed. All its voxels are within `foci`."""

    def unpack_focus(focus: BoundingBox) -> NDArray[np.bool_]:
        start, stop = _get_slab_range(focus, box)
        bits = np.unpackbits(np.frombuffer(octets[start // 8 : (stop + 7) // 8], np.uint8))
        slab = bits[start % 8 :][: stop - start].reshape(focus.shape[0], *box.shape[1:])
        return slab.view(bool)[:, *focus.get_slices(box)[1:]]

    return Mask.from_parts(((focus, unpack_focus(focus)) for focus in foci), grid, box)


def _get_slab_range(focus: BoundingBox, box: BoundingBox) -> tuple[int, int]:
    """Return the start and stop, as flat indices of `box`, of the slices that `focus` is in."""
    slices, slice_size = focus.get_slices(box)[0], box.shape[1] * box.shape[2]
    return slices.start * slice_size, slices.stop * slice_size
