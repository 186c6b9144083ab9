"""The figure of contours over their images, for a representative sample of the lesions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.report import palette
from RadiomicStabilityLib.report.figure_spec import (
    DOUBLE_COLUMN,
    MIN_FONT_SIZE,
    SINGLE_COLUMN,
    FigureSpec,
)
from RadiomicStabilityLib.report.figures import plots
from RadiomicStabilityLib.report.queries import format_lesion_names, get_primary_table, has_verdicts
from RadiomicStabilityLib.report.slice_view import Contour, SliceView, load_slice
from RadiomicStabilityLib.study.cohort import LESION_KEY_COLUMNS
from RadiomicStabilityLib.study.plan import ORIGINAL
from RadiomicStabilityLib.study.storage.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

MAX_LESIONS, MAX_CONTOURS, MAX_PANEL_COLUMNS = 8, 16, 4
TITLE_INCHES, LEGEND_INCHES = 0.36, 0.25
Panel = tuple[SliceView, tuple[float, float]]
"""A slice with its intensity window."""
_LINE_STYLES = {
    "perturbed": (palette.ORANGE, 0.4),
    "other readings": (palette.GREEN, 0.8),
    "baseline": ("#1E88FF", 1.3),  # visible on both dark and bright tissue
}


def build_contour_figures(result: Result) -> Iterator[FigureSpec]:
    """Yield the contour figure, unless `result` has no images or its records are missing."""
    if not result.metadata.lesions:
        return
    panels, outlines = {}, []
    for subject, lesion, title in _sample_lesions(result):
        if loaded := load_slice(result, subject, lesion):
            view, contours = loaded
            panels[title] = view, view.compute_window(contours[0].mask)
            outlines += [(title, *line) for line in _trace_outlines(contours, view)]
    if not outlines:
        return
    column_count = min(len(panels), MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(panels) / column_count)
    width = SINGLE_COLUMN if column_count == 1 else DOUBLE_COLUMN
    caption = "The masks that were measured, on each lesion's widest slice. The bar is 10 mm long."
    if any(kind == "perturbed" for _, _, kind, _ in outlines):
        caption += (
            f" Up to {MAX_CONTOURS} perturbed masks are drawn. The Dice is the mean overlap of all "
            "of them with the baseline."
        )
    yield FigureSpec(
        "contours",
        "Contours",
        caption,
        _build_vertex_table(outlines),
        lambda canvas, data: _plot_panels(canvas, data, panels, (row_count, column_count)),
        (width, row_count * (width / column_count + TITLE_INCHES) + LEGEND_INCHES),
    )


def _build_vertex_table(outlines: list[tuple[str, str, str, NDArray[np.float64]]]) -> pd.DataFrame:
    lines = pd.DataFrame([line[:3] for line in outlines], columns=["panel", "variant", "kind"])
    points = [line[3] for line in outlines]
    x, y = np.concatenate(points).round(2).T
    return lines.loc[lines.index.repeat([len(line) for line in points])].assign(x_mm=x, y_mm=y)


def _sample_lesions(result: Result) -> list[tuple[str, str, str]]:
    """Return the subject, the lesion and the panel title of each sampled lesion."""
    lesions = pd.DataFrame(map(vars, result.metadata.lesions))[LESION_KEY_COLUMNS]
    variants = result.variants.astype({"dice": float, "voxels": float, "volume_ratio": float})
    changed = variants[variants["dice"] < 1]
    sized_variants = changed.assign(size=changed["voxels"] / changed["volume_ratio"])
    means = sized_variants.groupby(LESION_KEY_COLUMNS)[["dice", "size"]].mean()
    lesions = lesions.join(means, on=LESION_KEY_COLUMNS)
    reasons: dict[int, str] = {}
    for index, reason in _find_notable_lesions(result, lesions) if len(lesions) > 1 else ():
        reasons.setdefault(index, reason)
    for spaced_index in np.linspace(0, len(lesions) - 1, MAX_LESIONS).round():
        reasons.setdefault(int(spaced_index), "")
    dice = ["" if np.isnan(mean) else f"Dice {mean:.2f}" for mean in lesions["dice"]]
    names = format_lesion_names(lesions, result, separator=", ")
    return [
        (
            lesions["subject"][index],
            lesions["lesion"][index],
            f"{names[index]}\n{', '.join(filter(None, [reason, dice[index]]))}",
        )
        for index, reason in list(reasons.items())[:MAX_LESIONS]
    ]


def _find_notable_lesions(result: Result, lesions: pd.DataFrame) -> Iterator[tuple[int, str]]:
    """Yield each notable lesion's index in `lesions` and the reason, in order of priority."""
    displaced = [lesion.has_displaced_mask for lesion in result.metadata.lesions]
    for index in lesions.index[displaced][: MAX_LESIONS // 2]:
        yield index, "mask grid displaced"
    by_dice, by_size = (
        lesions[name].dropna().sort_values(kind="stable").index for name in ("dice", "size")
    )
    if len(by_dice):
        yield by_dice[0], "least overlap"
        yield by_dice[len(by_dice) // 2], "median overlap"
    if len(by_size):
        yield by_size[0], "fewest voxels"
        yield by_size[-1], "most voxels"
    failed_subjects = result.variants.loc[result.variants["status"] != "ok", "subject"]
    influential_subjects = (
        get_primary_table(result, "verdicts")["flipped_by"]
        if has_verdicts(result)
        else failed_subjects[:0]
    )
    for subjects, reason in (
        (influential_subjects[influential_subjects != ""], "influential subject"),
        (failed_subjects, "failed perturbations"),
    ):
        for subject in subjects.value_counts().index[:2]:
            yield lesions.index[lesions["subject"] == subject][0], reason


def _trace_outlines(
    contours: list[Contour], view: SliceView
) -> Iterator[tuple[str, str, NDArray[np.float64]]]:
    """Yield each closed outline, in mm from the first voxel's center, followed by a row of NaN."""
    from contourpy import contour_generator

    for name, kind, mask in _select_contours(contours):
        mask_array = np.pad(view.orient_mask(mask).astype(float), 1)
        for line in contour_generator(z=mask_array).lines(0.5):
            points = (_remove_collinear_points(np.asarray(line)) - 1) * view.spacing
            yield name, kind, np.vstack([points, (np.nan, np.nan)])


def _remove_collinear_points(line: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the end points of `line` and the points at which it changes direction."""
    is_corner = np.diff(line, 2, axis=0).any(axis=1)
    return line[np.concatenate([[True], is_corner, [True]])]


def _select_contours(contours: list[Contour]) -> Iterator[tuple[str, str, Mask]]:
    """Yield the name, kind and mask of the contours to draw, in drawing order."""
    baseline, *others = contours
    perturbed = [contour for contour in others if not contour.is_reading]
    for contour in perturbed[:: max(1, math.ceil(len(perturbed) / MAX_CONTOURS))]:
        yield contour.name, "perturbed", contour.mask
    yield from ((name, "other readings", mask) for name, is_reading, mask in others if is_reading)
    yield ORIGINAL, "baseline", baseline.mask


def _plot_panels(
    canvas: Canvas, data: pd.DataFrame, panels: dict[str, Panel], shape: tuple[int, int]
) -> None:
    from matplotlib.lines import Line2D

    canvas.set_layout_engine("none")
    row_count, column_count = shape
    height = canvas.get_figheight()
    pitch = (1 - LEGEND_INCHES / height) / row_count
    for index, (title, panel) in enumerate(panels.items()):
        row, column = divmod(index, column_count)
        box = (column + 0.02) / column_count, 1 - (row + 1) * pitch, 0.96 / column_count
        axes = canvas.add_axes((*box, pitch - TITLE_INCHES / height))
        _plot_panel(axes, panel, data[data["panel"] == title])
        name, _, reason = title.rpartition("\n")
        axes.text(
            0.5,
            1.015,
            f"{plots.truncate_label(name, 28)}\n{reason}",
            transform=axes.transAxes,
            ha="center",
            va="bottom",
            size=MIN_FONT_SIZE,
        )
    kinds = [kind for kind in reversed(_LINE_STYLES) if (data["kind"] == kind).any()]
    handles = [Line2D([], [], color=_LINE_STYLES[kind][0], linewidth=2) for kind in kinds]
    canvas.legend(handles, kinds, loc="lower center", ncols=3, borderaxespad=0.1)


def _plot_panel(axes: Axes, panel: Panel, outlines: pd.DataFrame) -> None:
    view, (low, high) = panel
    image = view.orient_array(view.section.voxels).astype(float)
    (left, top), (right, bottom) = (
        -view.spacing / 2,
        view.spacing * np.subtract(image.shape[::-1], 0.5),
    )
    extent = (left, right, bottom, top)
    axes.imshow(image, "gray", vmin=low, vmax=high, extent=extent, interpolation="none")
    for kind, (color, width) in _LINE_STYLES.items():
        kind_outlines = outlines[outlines["kind"] == kind]
        axes.plot(
            kind_outlines["x_mm"].to_numpy(),
            kind_outlines["y_mm"].to_numpy(),
            color=color,
            linewidth=width,
        )
    inset = 0.04 * (right - left)
    axes.plot(
        [left + inset, left + inset + 10],
        [bottom - inset] * 2,
        color=palette.YELLOW,
        linewidth=2,
        solid_capstyle="butt",
    )
    axes.set(xlim=(left, right), ylim=(bottom, top), anchor="N")
    axes.set_axis_off()
