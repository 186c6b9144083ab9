"""Perturbed contours in the views: outlines on slices and surfaces in 3D, colored by kind."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from dataclasses import dataclass

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk

from RadiomicStabilityLib.imaging import Mask
from RadiomicStabilityLib.report import convert_to_rgb, get_source_color, get_source_title
from RadiomicStabilitySlicer.scene import hierarchy, managed_nodes
from RadiomicStabilitySlicer.scene.geometry import get_ijk_to_ras, make_right_handed
from RadiomicStabilitySlicer.scene.inputs import LABELMAP

Color = tuple[float, float, float]
ROLE = "contours"
SURFACE = "Closed surface"
KIND_TAG = "RadiomicStability.Kind"
SOURCE_KEY_ATTRIBUTE = "RadiomicStability.Origin"
MAX_CONTOURS = 300
"""More would stall the views. Perturbed contours are the first to be left out."""
MAX_SURFACES = 40
"""More contours are drawn only on the slices, without 3D surfaces."""
HIGHLIGHT: Color = (1.0, 0.0, 0.8)


@dataclass(frozen=True)
class Contour:
    name: str
    kind: str
    """The source of variation that it comes from, or `original`."""
    lesion: str
    mask: Mask


def get_style(kind: str) -> tuple[str, Color]:
    """Return the title and color of `kind`."""
    # The full title of this source would widen the plot's legend over the points.
    title = _("Other Dice values") if kind == "reader_agreement" else get_source_title(kind)
    return title, convert_to_rgb(get_source_color(kind))


def draw_contours(
    contours: Iterable[Contour], volume: slicer.vtkMRMLScalarVolumeNode, source_key: str = ""
) -> Generator[None, None, slicer.vtkMRMLSegmentationNode]:
    """Replace the displayed contours, in short steps, and return their node.

    `source_key` identifies their result and subject, if any.
    """
    # Later outlines cover earlier ones, and the raters' contours must stay visible.
    ordered = sorted(
        contours, key=lambda contour: (contour.kind == "original", contour.kind == "rater")
    )[-MAX_CONTOURS:]
    first_batch, *later_batches = (
        ordered[start : start + MAX_SURFACES] for start in range(0, len(ordered), MAX_SURFACES)
    )
    # Filled before it is in the scene, where the views would update after each segment.
    node = managed_nodes.create_node(ROLE, "vtkMRMLSegmentationNode", _("Stability contours"))
    for contour in first_batch:
        _add_contour(node, contour)
        if not later_batches:
            add_surfaces(node.GetSegmentation())
        yield
    managed_nodes.remove_nodes(ROLE)
    slicer.mrmlScene.AddNode(node)
    with slicer.util.NodeModify(node):
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetPreferredDisplayRepresentationName2D(LABELMAP)  # Exact voxels, not the surface.
        highlight_contour(None)
    hierarchy.group_outputs(volume, node)
    for batch in later_batches:
        yield
        with slicer.util.NodeModify(node), slicer.util.NodeModify(display):
            for contour in batch:
                _add_contour(node, contour)
            highlight_contour(None)
    node.SetAttribute(SOURCE_KEY_ATTRIBUTE, source_key)  # Only a complete set has the key.
    return node


def _add_contour(node: slicer.vtkMRMLSegmentationNode, contour: Contour) -> None:
    segment = create_segment(contour.mask, contour.name, get_style(contour.kind)[1])
    segment.SetTag(KIND_TAG, contour.kind)
    node.GetSegmentation().AddSegment(segment, contour.name)


def add_surfaces(segments: slicer.vtkSegmentation) -> None:
    # Surface nets with their own smoothing take a fraction of the default method's time.
    segments.SetConversionParameter("Conversion method", "1")
    segments.SetConversionParameter("SurfaceNets smoothing", "1")
    segments.CreateRepresentation(SURFACE)


def create_segmentation(
    name: str, volume: slicer.vtkMRMLScalarVolumeNode, segments: Iterable[tuple[str, Mask, Color]]
) -> slicer.vtkMRMLSegmentationNode:
    """Create a segmentation that the user owns, which no rerun replaces."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.CreateDefaultDisplayNodes()
    for title, mask, color in segments:
        node.GetSegmentation().AddSegment(create_segment(mask, title, color))
    return node


def get_source_key() -> str:
    node = managed_nodes.get_latest_node(ROLE)
    return (node and node.GetAttribute(SOURCE_KEY_ATTRIBUTE)) or ""


def get_displayed_kinds() -> dict[str, str]:
    """Return the kind of each displayed contour, by name."""
    node = managed_nodes.get_latest_node(ROLE)
    if node is None:
        return {}
    segments, kind = node.GetSegmentation(), vtk.reference("")
    return {
        name: str(kind)
        for name in segments.GetSegmentIDs()
        if segments.GetSegment(name).GetTag(KIND_TAG, kind)
    }


def hide_kinds(hidden: Iterable[str]) -> None:
    """Show every contour but those of these kinds."""
    if node := managed_nodes.get_latest_node(ROLE):
        display = node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            for name, kind in get_displayed_kinds().items():
                display.SetSegmentVisibility(name, kind not in hidden)


def highlight_contour(selected_name: str | None) -> None:
    """Draw the contour `selected_name` pink and filled, and fade the others."""
    node = managed_nodes.get_latest_node(ROLE)
    if node is None:
        return
    kinds, display = get_displayed_kinds(), node.GetDisplayNode()
    has_selection = selected_name in kinds
    with slicer.util.NodeModify(display):
        for name, kind in kinds.items():
            is_emphasized = name == selected_name or kind == "original"
            display.SetSegmentOverrideColor(
                name, *(HIGHLIGHT if name == selected_name else get_style(kind)[1])
            )
            display.SetSegmentOpacity2DFill(name, 0.3 if name == selected_name else 0.0)
            display.SetSegmentOpacity2DOutline(
                name, 1.0 if is_emphasized else 0.35 if has_selection else 0.8
            )
            surface = (
                0.4
                if name == selected_name
                else 0.8
                if is_emphasized
                else 0.02
                if has_selection
                else 0.06
            )
            display.SetSegmentOpacity3D(name, surface)


def create_segment(mask: Mask, name: str, color: Color) -> slicer.vtkSegment:
    """Return a segment whose label map covers only the box of `mask`."""
    mask = make_right_handed(mask)
    first, last = mask.box.start, np.subtract(mask.box.stop, 1)
    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetImageToWorldMatrix(get_ijk_to_ras(mask.grid))
    labelmap.SetExtent(np.column_stack([first, last])[::-1].ravel().tolist())
    labelmap.GetPointData().SetScalars(numpy_to_vtk(mask.voxels.view(np.uint8).ravel(), deep=True))
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(color)
    segment.AddRepresentation(LABELMAP, labelmap)
    return segment
