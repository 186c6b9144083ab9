"""Statistics of an ROI's texture matrices, as [binning, matrix, field]; NaN for an empty matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.discretization import MAX_LEVELS
from RadiomicStabilityLib.features.engine.gray_levels import DiscretizedRoi
from RadiomicStabilityLib.features.engine.kernels import gldzm, texture
from RadiomicStabilityLib.features.engine.neighborhood import Neighborhood
from RadiomicStabilityLib.features.step_settings import EngineOptions

Rows = NDArray[np.float64]


@dataclass
class TextureContext:
    """The options that all ROIs of one engine call share."""

    options: EngineOptions
    neighborhood: Neighborhood
    with_mcc: bool


def compute_glcm_statistics(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    """Return the GLCM statistics."""
    return texture.compute_glcm_rows(
        roi.levels,
        roi.starts,
        roi.level_maps,
        *roi.refinement,
        roi.layout.positions,
        roi.layout.blocks,
        roi.layout.bits,
        roi.layout.steps,
        context.neighborhood.glcm_weights,
        context.options.symmetrical_glcm,
        context.with_mcc,
    )


def compute_glrlm_statistics(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    """Return the GLRLM statistics. pyradiomics omits directions with no collinear voxels."""
    layout = roi.layout
    offsets, weights = layout.adjacent, context.neighborhood.glrlm_weights
    if context.options.convention == "pyradiomics":
        offsets, weights = layout.collinear_directions
    return texture.compute_glrlm_rows(
        roi.levels,
        roi.counts,
        roi.starts,
        layout.blocks,
        layout.bits,
        offsets,
        weights,
        layout.extent,
    )


def compute_glszm_statistics(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    """Return the GLSZM statistics."""
    return _get_zone_rows(context, roi)[:, :1]


def compute_gldzm_statistics(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    """Return the GLDZM statistics. A zone's distance is the least of its voxels' distances."""
    return _get_zone_rows(context, roi)[:, 1:]


def _get_zone_rows(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    if roi.zone_rows is None:
        layout = roi.layout
        roi.zone_rows = texture.compute_zone_rows(
            roi.levels,
            roi.starts,
            layout.positions,
            layout.blocks,
            layout.bits,
            layout.zone_offsets,
            context.neighborhood.zone_links,
            roi.edge_distances,
        )
    return roi.zone_rows


def compute_gldm_statistics(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    """Return the GLDM statistics."""
    layout, alpha = roi.layout, min(int(context.options.gldm_alpha), MAX_LEVELS)
    return texture.compute_gldm_rows(
        roi.levels, roi.starts, layout.blocks, layout.bits, layout.steps, alpha
    )


def compute_ngtdm_statistics(context: TextureContext, roi: DiscretizedRoi) -> Rows:
    """Return the NGTDM statistics. pyradiomics includes isolated voxels, with a difference of 0."""
    options, layout = context.options, roi.layout
    keep_isolated = options.convention == "pyradiomics" and not options.weighted_ngtdm
    return texture.compute_ngtdm_rows(
        roi.levels,
        roi.counts,
        roi.starts,
        layout.blocks,
        layout.bits,
        layout.steps,
        context.neighborhood.ngtdm_weights,
        keep_isolated,
    )


MATRICES: dict[str, Callable[[TextureContext, DiscretizedRoi], Rows]] = {
    "glcm": compute_glcm_statistics,
    "gldm": compute_gldm_statistics,
    "gldzm": compute_gldzm_statistics,
    "glrlm": compute_glrlm_statistics,
    "glszm": compute_glszm_statistics,
    "ngtdm": compute_ngtdm_statistics,
}


def compute_edge_distances(mask_array: NDArray[np.bool_], in_plane: bool) -> NDArray[np.int32]:
    """Return each voxel's number of steps along the axes to the background; 1 on the edge."""
    padded = np.zeros([size + 2 for size in mask_array.shape], bool)
    padded[1:-1, 1:-1, 1:-1] = mask_array
    distances = np.zeros(padded.shape, np.int32)
    height, width = padded.shape[1:]
    gldzm.fill_distances(
        distances.ravel(), np.flatnonzero(padded), width if in_plane else height * width, width
    )
    return distances[1:-1, 1:-1, 1:-1]
