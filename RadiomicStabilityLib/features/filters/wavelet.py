"""pyradiomics' undecimated wavelet bands, computed on a crop of the image."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pywt
from numpy.typing import NDArray

from RadiomicStabilityLib.features.image_types import Wavelet
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Volume


def get_radius(image_type: Wavelet) -> int:
    """Return the radius, in voxels, of the neighborhood that a value depends on."""
    return (image_type.start_level + image_type.level) * (
        pywt.Wavelet(image_type.wavelet).dec_len // 2
    )


def generate_bands(
    image_type: Wavelet, image: Volume, domain: BoundingBox, box: BoundingBox, axes: Sequence[int]
) -> Iterator[NDArray[Any]]:
    """Yield the values in `box` of each band of the periodic `domain`, in the order of
    their names.
    """
    lines = [
        _get_axis_indices(axis, domain, box, get_radius(image_type) if axis in axes else 0)
        for axis in range(3)
    ]
    indices = [line - corner for (line, _), corner in zip(lines, image.start, strict=True)]
    output_slices = tuple(part for _, part in lines)
    dtype = np.float32 if image.voxels.dtype in (np.float16, np.float32) else np.float64
    approximation = _take_planes(image.voxels, indices).astype(dtype, copy=False)
    for level in range(image_type.start_level + image_type.level - 1):
        subbands = _decompose(approximation, image_type.wavelet, axes, (slice(None),) * 3)
        approximation = next(subbands)
        if level >= image_type.start_level:
            yield from (band[output_slices] for band in subbands)
    subbands = _decompose(approximation, image_type.wavelet, axes, output_slices)
    approximation = next(subbands)
    yield from subbands
    yield approximation


def _take_planes(voxels: NDArray[Any], indices: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return `voxels[np.ix_(*indices)]`, several times faster."""
    voxels = voxels[tuple(slice(line.min(), line.max() + 1) for line in indices)]
    for axis, line in enumerate(indices):
        voxels = voxels.take(line - line.min(), axis)
    return voxels


def _get_axis_indices(
    axis: int, domain: BoundingBox, box: BoundingBox, margin: int
) -> tuple[NDArray[Any], slice]:
    """Return the grid indices to transform along `axis`, and the slice of them that is `box`."""
    size, length = domain.shape[axis], box.shape[axis]
    start = box.start[axis] - domain.start[axis]
    period = size + size % 2  # The transform needs an even length: the first voxel is repeated.
    if length + 2 * margin >= period:
        return domain.start[axis] + np.arange(period) % size, slice(start, start + length)
    steps = np.arange(start - margin, start + length + margin)
    steps = np.append(steps, steps[: length % 2])
    return domain.start[axis] + steps % period % size, slice(margin, margin + length)


def _decompose(
    voxels: NDArray[Any], wavelet: str, axes: Sequence[int], output_slices: tuple[slice, ...]
) -> Iterator[NDArray[Any]]:
    """Yield the `output_slices` of the bands of one level lazily, low-pass before high-pass."""
    if not axes:
        yield voxels[output_slices]
        return
    axis = axes[0]
    remaining_slices = (*output_slices[:axis], slice(None), *output_slices[axis + 1 :])
    for half in _split_axis(voxels, wavelet, axis, output_slices[axis]):
        yield from _decompose(half, wavelet, axes[1:], remaining_slices)


def _split_axis(
    voxels: NDArray[Any], wavelet: str, axis: int, output_slice: slice
) -> Iterator[NDArray[Any]]:
    """Yield the `output_slice` along `axis` of the low-pass and the high-pass of `pywt.swtn`.

    Unless the filter wraps around, `correlate_axis` has the same rounding and is 5 times as fast.
    """
    from RadiomicStabilityLib.features.engine.kernels.convolution import correlate_axis

    before, size, after = voxels.shape[:axis], voxels.shape[axis], voxels.shape[axis + 1 :]
    start, stop, _ = output_slice.indices(size)
    offsets, filters = _get_taps(wavelet, voxels.dtype)
    sources = np.arange(start, stop + offsets[0]) - offsets[0] // 2
    if sources[0] < 0 or sources[-1] >= size:
        halves = pywt.swtn(voxels, wavelet, level=1, axes=[axis])[0]
        yield from (halves.pop(half).take(range(start, stop), axis) for half in "ad")
        return
    for weights in filters:
        half = np.empty((*before, stop - start, *after), voxels.dtype)
        correlate_axis(
            voxels.reshape(math.prod(before), size, -1),
            sources,
            offsets,
            weights,
            half.reshape(math.prod(before), stop - start, -1),
        )
        yield half


@lru_cache(maxsize=16)
def _get_taps(wavelet: str, dtype: np.dtype[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return the `offsets` of `correlate_axis`, and its `weights` for low-pass and high-pass."""
    from RadiomicStabilityLib.features.engine.kernels.convolution import TAP_GROUP_SIZE

    # PyWavelets' float32 coiflets are not its float64 ones rounded, so they are measured.
    length = pywt.Wavelet(wavelet).dec_len
    impulse = (np.arange(2 * length) == length).astype(dtype)
    filters = np.array(pywt.swt(impulse, wavelet, level=1)[0])[:, length // 2 :][:, :length]
    padding = 0, -length % TAP_GROUP_SIZE
    offsets = np.arange(length, dtype=np.int64)[::-1]
    return np.pad(offsets, padding), np.pad(filters, [(0, 0), padding])
