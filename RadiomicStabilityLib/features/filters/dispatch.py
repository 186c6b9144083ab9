"""Dispatches each image type to its filter, and determines which voxels the filter reads."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.filters import intensity, laplacian, lbp
from RadiomicStabilityLib.features.filters.padding import get_source_box
from RadiomicStabilityLib.features.image_types import (
    LBP2D,
    LBP3D,
    ConvolutionalFilter,
    Gradient,
    ImageType,
    LoG,
    Pointwise,
    Simoncelli,
    Wavelet,
)
from RadiomicStabilityLib.features.options import get_peak_radius
from RadiomicStabilityLib.features.preprocessed_volume import PreprocessedVolume
from RadiomicStabilityLib.features.settings import ExtractionSettings
from RadiomicStabilityLib.features.step_settings import EngineOptions
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid, Index, to_index_tuple
from RadiomicStabilityLib.imaging.sparse import merge_boxes
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.utils.threads import map_in_threads

_GlobalFilter = Pointwise | LBP2D | LBP3D
"""The filters that are not computed per focus, since they may depend on their whole domain."""

_Output = NDArray[Any] | str


def get_filter_radius(image_type: ImageType, grid: Grid) -> Index:
    """Return the radius, in voxels per axis, of the neighborhood that a filtered value
    depends on.
    """
    match image_type:
        case Wavelet():
            from RadiomicStabilityLib.features.filters import wavelet

            return to_index_tuple([wavelet.get_radius(image_type)] * 3)
        case LoG():
            return laplacian.get_log_radius(grid, max(image_type.sigma))
        case Gradient():
            return 1, 1, 1
        case LBP2D() | LBP3D():
            return lbp.get_radius(image_type)
        case Simoncelli():
            return grid.shape
        case ConvolutionalFilter():
            return to_index_tuple(
                max(image_type.get_radius(parameter, step) for parameter in image_type.parameters)
                for step in grid.spacing
            )
    return 0, 0, 0


def get_input_box(image_type: ImageType, grid: Grid, box: BoundingBox) -> BoundingBox:
    """Return the box of an uncropped image that the filter reads to compute the values in `box`."""
    is_periodic = isinstance(image_type, Wavelet) or (
        isinstance(image_type, ConvolutionalFilter) and image_type.padding == "periodic"
    )
    radius = get_filter_radius(image_type, grid)
    return get_source_box(box, radius, grid, "periodic" if is_periodic else "nearest")


def get_feature_box(settings: ExtractionSettings, grid: Grid, box: BoundingBox) -> BoundingBox:
    """Return the box of each image type that the features of a mask in `box` read."""
    if not settings.has_peak_features:
        return box
    return box.pad_by(get_peak_radius(grid.spacing)) & grid.box


def get_context_box(settings: ExtractionSettings, grid: Grid, box: BoundingBox) -> BoundingBox:
    """Return the box that the peaks and the IBSI's filters read, whatever `pad_distance` is."""
    context_box = feature_box = get_feature_box(settings, grid, box)
    for image_type in settings.convolutional_filters:
        context_box |= get_input_box(image_type, grid, feature_box)
    return context_box


def get_read_box(
    settings: ExtractionSettings, grid: Grid, box: BoundingBox, padding: Index
) -> BoundingBox:
    """Return the box that the features of one focus in `box` depend on.

    The filters' domain is known to extend by `padding` beyond `box`, unless the grid ends first.
    """
    read_box = feature_box = get_feature_box(settings, grid, box)
    for image_type in settings.image_types:
        if isinstance(image_type, _GlobalFilter):
            return grid.box
        read_box |= get_input_box(image_type, grid, feature_box)
        if isinstance(image_type, Wavelet):  # It wraps around to the far end of its domain.
            radius = np.add(get_filter_radius(image_type, grid), feature_box.shape) - box.shape
            read_box |= box.pad_by(to_index_tuple((radius > padding) * grid.shape)) & grid.box
    return read_box


def is_crop_independent(
    image_type: ImageType, grid: Grid, domain: BoundingBox, box: BoundingBox
) -> bool:
    """Return whether the filtered values in `box` would be the same with a larger `domain`."""
    if isinstance(image_type, ConvolutionalFilter):
        return True
    if isinstance(image_type, Pointwise | LBP2D):
        return False
    return domain.contains(box.pad_by(get_filter_radius(image_type, grid)))


def generate_filtered_images(
    image_type: ImageType, image: Volume, domain: BoundingBox, mask: Mask, options: EngineOptions
) -> Iterator[Volume | str]:
    """Yield each image of a type over the box of `mask`, or a message on why it is undefined.

    The voxels between distant foci are 0.
    """
    if isinstance(image_type, LoG):
        yield from map_in_threads(partial(_apply_log, image, domain, mask), image_type.sigma)
        return
    boxes = [mask.box]
    if not isinstance(image_type, _GlobalFilter):
        boxes = merge_boxes(mask.nonzero_boxes, partial(get_input_box, image_type, image.grid))
    generators = [_filter_box(image_type, image, domain, box, mask, options) for box in boxes]
    for outputs in zip(*generators, strict=True):
        yield _assemble_image(mask, boxes, outputs)


def _assemble_image(
    mask: Mask, boxes: Sequence[BoundingBox], outputs: Sequence[_Output]
) -> Volume | str:
    parts = {}
    for box, output in zip(boxes, outputs, strict=True):
        if isinstance(output, str):
            return output
        parts[box] = output
    return Volume.from_parts(parts.items(), mask.grid, mask.box)


def _filter_box(
    image_type: ImageType,
    image: Volume,
    domain: BoundingBox,
    box: BoundingBox,
    mask: Mask,
    options: EngineOptions,
) -> Iterator[_Output]:
    match image_type:
        case ConvolutionalFilter():
            from RadiomicStabilityLib.features.filters import convolutional

            yield from convolutional.generate_response_maps(
                image_type, image, box, options.slice_axis
            )
        case Wavelet():
            from RadiomicStabilityLib.features.filters import wavelet

            axes = [
                axis for axis in (2, 1, 0) if options.space == "3d" or axis != options.slice_axis
            ]
            yield from wavelet.generate_bands(image_type, image, domain, box, axes)
        case Gradient():
            yield intensity.compute_gradient_magnitude(
                image, domain, box, use_spacing=image_type.use_spacing
            )
        case Pointwise():
            yield _apply_pointwise_filter(image_type, image, domain, box)
        case LBP2D():
            yield lbp.compute_lbp_2d(image_type, image, domain, box, options.slice_axis)
        case LBP3D() if 1 in image.grid.shape:
            yield from ["it needs a 3D image"] * (image_type.levels + 1)
        case LBP3D():
            yield from lbp.compute_lbp_3d(image_type, image, domain, mask)


def _apply_log(image: Volume, domain: BoundingBox, mask: Mask, sigma: float) -> Volume | str:
    if not laplacian.can_apply_log(image.grid, domain, sigma):
        return "the image, after any cropping, is too thin for this sigma"
    radius = laplacian.get_log_radius(image.grid, sigma)
    boxes = merge_boxes(mask.nonzero_boxes, lambda box: box.pad_by(radius))
    outputs = [laplacian.compute_laplacian_of_gaussian(image, domain, box, sigma) for box in boxes]
    return _assemble_image(mask, boxes, outputs)


def _apply_pointwise_filter(
    image_type: Pointwise, image: Volume, domain: BoundingBox, box: BoundingBox
) -> NDArray[Any]:
    loaded_voxels = image.get_array(domain & image.box)
    peak = max(float(loaded_voxels.max()), -float(loaded_voxels.min()))
    if isinstance(image, PreprocessedVolume) and not image.box.contains(domain):
        peak = max(peak, image.peak_outside)
    with np.errstate(all="ignore"):  # An image of zeros gives NaN, which is reported.
        return intensity.POINTWISE_FILTERS[image_type.type](
            image.get_array(box).astype(np.float64), np.float64(peak)
        )
