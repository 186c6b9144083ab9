"""Displays contours, a study's subject or a feature in the scene."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import slicer
from slicer.i18n import tr as _

from RadiomicStabilityLib import DEFAULT_SUBJECT_ID, InputError
from RadiomicStabilityLib.imaging import read_image
from RadiomicStabilityLib.report import format_binning_title, strip_original_prefix
from RadiomicStabilitySlicer.logic import measurements
from RadiomicStabilitySlicer.scene import (
    contours,
    geometry,
    inputs,
    managed_nodes,
    plots,
    surface,
    tables,
    views,
    volumes,
)
from RadiomicStabilitySlicer.scene.contours import Contour
from RadiomicStabilitySlicer.worker.step_runner import Steps

if TYPE_CHECKING:
    import pandas as pd

    from RadiomicStabilityLib import Result

SUBJECT = "subject"


def show_contours(
    contour_list: Sequence[Contour],
    volume: slicer.vtkMRMLScalarVolumeNode,
    source_key: str = "",
    recenter: bool = True,
) -> Steps[slicer.vtkMRMLSegmentationNode]:
    """Replace the displayed contours and their agreement overlay."""
    surface.clear_surfaces()
    volumes.clear_feature_map()
    by_lesion = defaultdict(list)
    for contour in contour_list:
        by_lesion[contour.lesion].append(contour.mask)
    volumes.set_agreement(volumes.compute_agreement(list(by_lesion.values())), volume)
    yield
    node = yield from contours.draw_contours(contour_list, volume, source_key)
    if recenter:
        views.center_views(
            next(contour.mask for contour in contour_list if contour.kind == "original"), volume
        )
    return node


def clear_contours() -> None:
    surface.clear_surfaces()
    volumes.clear_feature_map()
    volumes.show_agreement(False)
    managed_nodes.remove_nodes(contours.ROLE, volumes.AGREEMENT)


def show_subject(
    result: Result,
    subject: str,
    volume: slicer.vtkMRMLScalarVolumeNode | None = None,
    recenter: bool = True,
) -> Steps[slicer.vtkMRMLSegmentationNode]:
    """Draw the measured contours of `subject`. If `volume` is None, load the study's image."""
    contour_list = measurements.get_measured_contours(result, subject)
    if not contour_list:
        raise InputError(
            _("The result has no contours of the subject '{subject}'.").format(subject=subject)
        )
    volume = volume or _load_image(result, subject, contour_list[0])
    source_key = measurements.get_source_key(result, subject)
    yield
    return (yield from show_contours(contour_list, volume, source_key, recenter))


def show_case(result: Result, volume: slicer.vtkMRMLScalarVolumeNode) -> Steps[None]:
    """Replace the plot, table and contours of the previous case with those of `result`."""
    plots.clear_plot()
    managed_nodes.remove_nodes(tables.ROLE)
    if volume.GetScene():  # The user may have deleted it while the worker ran.
        recenter = not views.is_displayed(volume)
        yield from show_subject(result, DEFAULT_SUBJECT_ID, volume, recenter)


def show_feature(result: Result, selection: measurements.FeatureSelection) -> str:
    """Plot a feature, highlight the displayed contour that changes it most, and return
    a caption.
    """
    rows = measurements.get_feature_values(result, selection)
    name, largest_change = (
        strip_original_prefix(selection.feature),
        measurements.find_largest_change(rows),
    )
    title = f"{name} ({format_binning_title(selection.binning)})" if selection.binning else name
    plots.show_feature(rows, title, largest_change)
    displayed_rows = rows[rows["subject"] == measurements.get_displayed_subject(result)]
    highlighted = measurements.find_largest_change(
        displayed_rows[displayed_rows["name"].isin(list(contours.get_displayed_kinds()))]
    )
    contours.highlight_contour(None if highlighted is None else highlighted["name"])
    if largest_change is None:
        return (
            _("{name} is undefined.").format(name=name)
            if rows["baseline"].isna().all()
            else _("No perturbation changes {name}.").format(name=name)
        )
    subject_suffix = (
        _(" of {subject}").format(subject=largest_change["subject"])
        if rows["subject"].nunique() > 1
        else ""
    )
    caption = _(
        "{name} changes most under {largest_change_name}{subject_suffix}: from "
        "{baseline:.4g} to {value:.4g}."
    ).format(
        name=name,
        largest_change_name=largest_change["name"],
        subject_suffix=subject_suffix,
        baseline=largest_change["baseline"],
        value=largest_change["value"],
    )
    if highlighted is None:
        return caption
    if highlighted.name == largest_change.name:
        return _("{caption} That contour is pink.").format(caption=caption)
    return _("{caption} Of the contours displayed, {name} (pink) changes it most.").format(
        caption=caption, name=highlighted["name"]
    )


def show_measurement(measurement: pd.Series) -> str:
    """Highlight the contour of a row of `get_feature_values`, and return a caption."""
    name, subject = measurement["name"], measurement["subject"]
    contours.highlight_contour(name)
    label = name if subject == DEFAULT_SUBJECT_ID else f"{subject}, {name}"
    caption = _("{label}: {value:.4g}, baseline {baseline:.4g}.").format(
        label=label, value=measurement["value"], baseline=measurement["baseline"]
    )
    return (
        _("{caption} That contour is pink.").format(caption=caption)
        if name in contours.get_displayed_kinds()
        else caption
    )


def _load_image(result: Result, subject: str, contour: Contour) -> slicer.vtkMRMLScalarVolumeNode:
    """Load the image with the library's reader, so that the voxels equal those measured."""
    path = result.image_path(subject, contour.lesion)
    if path is None:
        raise InputError(_("This result does not say where its image is."))
    baseline = result.records.load(subject, contour.lesion, with_contours=False).baseline
    image = read_image(path, frame=baseline.frame)
    measured_grid = contour.mask.grid
    if image.grid.shape != measured_grid.shape or not np.allclose(
        image.grid.origin, measured_grid.origin
    ):
        raise InputError(
            _("This is no longer the image that was measured. Run the study again."), path
        )
    managed_nodes.remove_nodes(SUBJECT)
    node = volumes.fill_volume(
        managed_nodes.add_node(SUBJECT, "vtkMRMLScalarVolumeNode", subject), image
    )
    if geometry.is_left_handed(image.grid):
        node.SetAttribute(inputs.REVERSED_ATTRIBUTE, "yes")
    views.fit_window(node, image, contour.mask)
    return node
