"""The figures of the selection: its steps, and how it depends on the threshold and the readers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from RadiomicStabilityLib.report.figure_spec import (
    DOUBLE_COLUMN,
    MIN_FONT_SIZE,
    SINGLE_COLUMN,
    FigureSpec,
)
from RadiomicStabilityLib.report.figures import plots
from RadiomicStabilityLib.report.palette import BLUE, COLORS, GRAY
from RadiomicStabilityLib.report.queries import get_primary_table, get_row_thresholds
from RadiomicStabilityLib.report.text.cautions import VOLUME_CORRELATION
from RadiomicStabilityLib.stats.verdicts import NOT_TESTED, ROBUST, UNDEFINED
from RadiomicStabilityLib.study.storage.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

MAX_GROUP_COUNT = len(COLORS)
_THRESHOLDS = np.arange(50, 100) / 100


def build_figures(result: Result) -> Iterator[FigureSpec]:
    """Yield the figures at the primary binning, for the first `MAX_GROUP_COUNT` groups."""
    verdicts = get_primary_table(result, "verdicts")
    groups = verdicts["group"].unique()
    verdicts = verdicts[verdicts["group"].isin(groups[:MAX_GROUP_COUNT])]
    note = f" These are the first {MAX_GROUP_COUNT} of {len(groups)} groups." * (
        len(groups) > MAX_GROUP_COUNT
    )
    verdicts = verdicts.assign(threshold=get_row_thresholds(result, verdicts))
    yield _build_count_figure(
        "robust_by_threshold",
        "Robust features against the threshold",
        "The number of features whose intervals would pass each threshold, with this analysis's "
        f"sources and exclusions. The dashed line is the threshold that was used.{note}",
        count_robust_by_threshold(verdicts, get_primary_table(result, "stability")),
        ("threshold", "ICC threshold", verdicts["threshold"].unique()),
    )
    if "reader_dice" in result.table_names:
        counts = get_primary_table(result, "reader_dice")
        counts = counts[counts["group"].isin(verdicts["group"])]
        yield _build_count_figure(
            "robust_by_reader_dice",
            "Robust features against reader agreement",
            "The number of features that would be robust if your readers' contours overlapped "
            f"this much. The dashed line is the Dice of the main simulated readers.{note}",
            counts[["group", "reader_dice", "robust"]],
            (
                "reader_dice",
                "Dice between readers",
                counts.loc[counts["is_assumed"], "reader_dice"].unique(),
            ),
        )
    yield _build_flow_figure(count_selection_steps(verdicts), note)


def count_robust_by_threshold(verdicts: pd.DataFrame, stability: pd.DataFrame) -> pd.DataFrame:
    """Return each group's number of `robust` features at each `threshold`, from stored intervals.

    A feature that a rule withholds at its own `threshold` in `verdicts` is counted at none.
    """
    keys = ["group", "feature"]
    rows = stability[(stability["counts"] != "no") & (stability["verdict"] != NOT_TESTED)]
    needs_interval = rows["counts"] != "if_not_robust"
    bounds = rows["ci_low"].where(needs_interval, rows["icc"])
    limits = rows.assign(limit=bounds).groupby(keys, as_index=False)["limit"].min()
    features = verdicts[[*keys, "verdict", "threshold"]].merge(limits, "left", keys)
    is_withheld = (features["verdict"] != ROBUST) & (features["limit"] >= features["threshold"])
    is_withheld |= features["verdict"].isin([UNDEFINED, NOT_TESTED])
    undefined = rows.loc[needs_interval & (rows["verdict"] == UNDEFINED), keys]
    is_withheld |= pd.MultiIndex.from_frame(features[keys]).isin(
        pd.MultiIndex.from_frame(undefined)
    )
    thresholds = np.union1d(_THRESHOLDS, verdicts["threshold"])
    return pd.concat(
        pd.DataFrame(
            {
                "group": group,
                "threshold": thresholds,
                "robust": (group_limits.to_numpy()[:, None] >= thresholds).sum(axis=0),
            }
        )
        for group, group_limits in features["limit"]
        .mask(is_withheld)
        .groupby(features["group"], sort=False)
    )


def count_selection_steps(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return the number of `features` that remain after each `step`, for each group."""
    is_remaining = verdicts["verdict"] == ROBUST
    flags = {
        "Measured": pd.Series(True, verdicts.index),
        "With a verdict": ~verdicts["verdict"].isin([UNDEFINED, NOT_TESTED]),
        "Robust (selected)": is_remaining,
    }
    if verdicts["volume_correlation"].notna().any():
        is_remaining = is_remaining & ~(verdicts["volume_correlation"].abs() > VOLUME_CORRELATION)
        flags["Not explained by volume"] = is_remaining
    if "cluster" in verdicts:
        is_repeated = verdicts.loc[is_remaining, ["group", "cluster"]].duplicated()
        flags["One per cluster"] = is_remaining & ~is_repeated.reindex(
            verdicts.index, fill_value=False
        )
    counts = pd.DataFrame(flags).groupby(verdicts["group"], sort=False).sum()
    return counts.reset_index().melt("group", None, "step", "features")


def _build_count_figure(
    name: str,
    title: str,
    caption: str,
    counts: pd.DataFrame,
    x_axis: tuple[str, str, Iterable[float]],
) -> FigureSpec:
    """Return a curve per group. `x_axis` has the column, its label and the values to mark."""
    column, label, marked_values = x_axis

    def draw(canvas: Canvas, data: pd.DataFrame) -> None:
        axes = canvas.subplots()
        plots.plot_curves(axes, data, column, "robust", series="group")
        for value in marked_values:
            plots.add_threshold_line(axes, value, vertical=True)
        axes.locator_params(axis="x", nbins=6)
        axes.locator_params(axis="y", integer=True)
        top = max(1, data["robust"].max())
        axes.set(xlabel=label, ylabel="Robust features", ylim=(-0.02 * top, 1.05 * top))

    width = SINGLE_COLUMN if counts["group"].nunique() == 1 else DOUBLE_COLUMN
    return FigureSpec(name, title, caption, counts, draw, (width, 2.4))


def _build_flow_figure(counts: pd.DataFrame, note: str) -> FigureSpec:
    steps, groups = list(counts["step"].unique()), list(counts["group"].unique())

    def draw(canvas: Canvas, data: pd.DataFrame) -> None:
        axes = canvas.subplots()
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": BLUE}
        for x, (_, rows) in enumerate(data.groupby("group", sort=False)):
            remaining = rows["features"].to_numpy()
            axes.plot([x, x], [0, len(remaining) - 1], color=GRAY, linewidth=0.8)
            axes.plot(
                [x] * (len(remaining) - 1),
                np.arange(1, len(remaining)) - 0.38,
                "v",
                color=GRAY,
                ms=4,
            )
            for y, count in enumerate(remaining):
                axes.text(x, y, f"{count:,}", ha="center", va="center", bbox=box, in_layout=False)
            for y, excluded in enumerate(-np.diff(remaining)):
                text = f"\u2212{excluded:,}" if excluded else ""
                axes.text(
                    x + 0.02 * (len(groups) + 2),
                    y + 0.5,
                    text,
                    va="center",
                    size=MIN_FONT_SIZE,
                    in_layout=False,
                )
        plots.set_category_labels(axes, "x", groups)
        plots.set_category_labels(axes, "y", steps)
        axes.spines[:].set_visible(False)
        axes.set(xlim=(-0.5, len(groups) - 0.4), ylim=(len(steps) - 0.6, -0.4))

    return FigureSpec(
        "selection_flow",
        "Feature selection",
        "The number of features after each step. The steps after the selection are optional, and "
        "match the feature table's filters; a feature is explained by volume if |r| > "
        f"{VOLUME_CORRELATION:g}.{note}",
        counts,
        draw,
        (SINGLE_COLUMN, 2.4) if len(groups) == 1 else (DOUBLE_COLUMN, 3.2),
    )
