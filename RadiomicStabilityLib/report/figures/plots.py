"""Common plots. Each draws on one matplotlib Axes from a tidy table and the names of its columns.

Categories keep the order in which they first appear. Missing and infinite values are left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from RadiomicStabilityLib.report.figure_spec import MIN_FONT_SIZE
from RadiomicStabilityLib.report.palette import (
    BLUE,
    COLORS,
    GRAY,
    MISSING_COLOR,
    SEQUENTIAL_COLORMAP,
    VERDICT_COLORS,
    VERMILION,
    YELLOW,
)
from RadiomicStabilityLib.report.text.formatting import format_label, strip_original_prefix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABEL_COUNT = 70
"""The number of row labels that fit the tallest figure."""
MAX_COLUMN_LABEL_COUNT = 32
MAX_MARKER_COUNT = 20
MAX_ANNOTATED_CELLS, MAX_ANNOTATED_COLUMNS = 240, 14


def plot_heatmap(
    axes: Axes,
    data: pd.DataFrame,
    row: str,
    column: str,
    value: str,
    *,
    limits: tuple[float, float] = (0, 1),
    label: str = "ICC",
    cell_format: str = ".2f",
    steps: Sequence[float] | None = None,
) -> None:
    """Plot one cell per row of `data`, gray where missing. Small heatmaps are annotated.

    `steps` gives the boundaries of discrete colors, instead of a continuous scale over `limits`.
    """
    from matplotlib import colormaps, colors

    grid = _pivot_in_order(data, row, column, value)
    cells = grid.to_numpy(float, na_value=np.nan)
    colormap = colormaps[SEQUENTIAL_COLORMAP].with_extremes(bad=MISSING_COLOR)
    limits = (steps[0], steps[-1]) if steps else limits
    norm = colors.BoundaryNorm(steps, colormap.N) if steps else colors.Normalize(*limits)
    image = axes.imshow(cells.clip(*limits), colormap, norm, aspect="auto", interpolation="none")
    axes.figure.colorbar(
        image, ax=axes, label=label, aspect=14, fraction=0.025, pad=0.015, format="%g"
    )
    axes.spines[:].set_visible(False)
    set_category_labels(axes, "x", list(grid.columns))
    set_category_labels(axes, "y", list(grid.index))
    if cells.size <= MAX_ANNOTATED_CELLS and cells.shape[1] <= MAX_ANNOTATED_COLUMNS:
        for y, x in np.argwhere(np.isfinite(cells)):
            text_color = "black" if sum(image.to_rgba(cells[y, x])[:2]) > 0.85 else "white"
            _annotate_value(axes, x, y, format(cells[y, x], cell_format), text_color)


def plot_curves(
    axes: Axes,
    data: pd.DataFrame,
    x: str,
    y: str,
    *,
    low: str | None = None,
    high: str | None = None,
    series: str | None = None,
) -> None:
    """Plot one line per `series`, with a band from `low` to `high`. `x` may be categorical."""
    if not pd.api.types.is_numeric_dtype(data[x]):
        indices, names = pd.factorize(data[x])
        set_category_labels(axes, "x", list(names))
        data = data.assign(**{x: indices})
    lines = {}
    for (name, part, color), marker in zip(_iterate_series(data, series), cycle("os^Dv<>")):
        (lines[name],) = axes.plot(
            part[x],
            _to_float_array(part[y]),
            color=color,
            marker=marker if len(part) <= MAX_MARKER_COUNT else "",
            ms=3.5,
        )
        if low and high:
            band = _to_float_array(part[low]), _to_float_array(part[high])
            axes.fill_between(part[x], *band, color=color, alpha=0.18, linewidth=0)
    add_legend(axes, lines)


def plot_densities(
    axes: Axes,
    data: pd.DataFrame,
    value: str,
    *,
    series: str | None = None,
    limits: tuple[float, float] | None = None,
    bandwidth: float | None = None,
) -> None:
    """Plot a Gaussian kernel density per `series`.

    `bandwidth` is in the units of `value`. If None, Scott's rule gives it.
    """
    lines = {}
    for name, part, color in _iterate_series(data, series):
        values = _get_finite_values(part[value])
        if not len(values):
            continue
        width = bandwidth or values.std() * len(values) ** -0.2 or 0.01
        value_range = limits or (values.min() - 3 * width, values.max() + 3 * width)
        sample_points = np.linspace(value_range[0], value_range[1], 200)
        kernels = np.exp(-0.5 * ((sample_points[:, np.newaxis] - values) / width) ** 2)
        density = kernels.mean(axis=1) / (width * np.sqrt(2 * np.pi))
        (lines[name],) = axes.plot(sample_points, density, color=color)
        axes.fill_between(sample_points, density, color=color, alpha=0.18, linewidth=0)
    axes.set(ylabel="Density", ylim=(0, None))
    add_legend(axes, lines)


def plot_verdict_counts(
    axes: Axes, data: pd.DataFrame, category: str, count: str = "features"
) -> None:
    """Plot one stacked bar per `category`, from the table that `count_verdicts` returns."""
    grid = _pivot_in_order(data, category, "verdict", count).fillna(0)
    start, bars = np.zeros(len(grid)), {}
    for verdict, color in VERDICT_COLORS.items():
        if verdict in grid:
            widths = grid[verdict].to_numpy(float)
            bar = axes.barh(range(len(grid)), widths, left=start, color=color, height=0.75)
            bars[format_label(verdict)] = bar
            text_color = "black" if color in (YELLOW, MISSING_COLOR) else "white"
            for y in np.flatnonzero(widths > grid.sum(axis=1).max() / 30).tolist():
                _annotate_value(axes, start[y] + widths[y] / 2, y, f"{widths[y]:.0f}", text_color)
            start = start + widths
    set_category_labels(axes, "y", list(grid.index))
    axes.set(xlabel="Features", ylim=(max(len(grid), 1) - 0.5, -0.5))
    add_legend(axes, bars)


def count_verdicts(table: pd.DataFrame, category: str, verdict: str = "verdict") -> pd.DataFrame:
    """Return the number of `features` for each value of `category` and `verdict`."""
    counts = table.groupby([category, verdict], sort=False).size().reset_index(name="features")
    return counts.rename(columns={verdict: "verdict"})


def plot_grouped_bars(
    axes: Axes, data: pd.DataFrame, category: str, value: str, *, series: str | None = None
) -> None:
    """Plot vertical bars: one group per `category`, with one bar per `series`."""
    names = pd.Index(data[category].unique())
    parts, bars = list(_iterate_series(data, series)), {}
    for index, (name, part, color) in enumerate(parts):
        width = 0.8 / len(parts)
        centers = names.get_indexer(pd.Index(part[category])) - 0.4 + (index + 0.5) * width
        bars[name] = axes.bar(centers, _to_float_array(part[value]), width, color=color)
    set_category_labels(axes, "x", list(names))
    add_legend(axes, bars)


def plot_violins(axes: Axes, data: pd.DataFrame, category: str, value: str) -> None:
    """Plot the distribution of `value` in each `category`, with its quartiles and median."""
    parts = [
        (name, _get_finite_values(part[value])) for name, part, _ in _iterate_series(data, category)
    ]
    for index, (_, values) in enumerate(parts):
        if len(values) > 2 and values.std() > 1e-12:
            violin: Any = axes.violinplot(values, [index], widths=0.8, showextrema=False)
            violin["bodies"][0].set(facecolor=BLUE, alpha=0.35)
        if len(values):
            lower_quartile, median, upper_quartile = np.percentile(values, [25, 50, 75])
            axes.plot([index, index], [lower_quartile, upper_quartile], color=BLUE, linewidth=3)
            axes.plot(index, median, "o", color="white", markeredgecolor=BLUE, markersize=5)
    set_category_labels(axes, "x", [name for name, _ in parts])


def plot_bland_altman(axes: Axes, means: ArrayLike, differences: ArrayLike) -> None:
    """Plot `differences` against `means`, with the bias and 95% limits of agreement."""
    axes.plot(
        _to_float_array(means),
        _to_float_array(differences),
        "o",
        color=BLUE,
        markersize=3,
        alpha=0.7,
    )
    finite_differences = _get_finite_values(differences)
    if len(finite_differences) > 1:
        axes.axhline(finite_differences.mean(), color=VERMILION, linewidth=1)
        for sign in (-1, 1):
            add_threshold_line(
                axes, finite_differences.mean() + sign * 1.96 * finite_differences.std(ddof=1)
            )
    axes.set(xlabel="Mean", ylabel="Difference")


def plot_set_overlaps(axes: Axes, data: pd.DataFrame, member: str, group: str) -> None:
    """Plot the number of members in each exact combination of sets.

    `data` has one row per `member` and `group` that contains it.
    """
    counts = join_set_names(data, member, group).value_counts().head(MAX_LABEL_COUNT)
    axes.bar_label(axes.barh(range(len(counts)), counts, color=BLUE, height=0.75), padding=3)
    set_category_labels(axes, "y", list(counts.index))
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="In exactly these sets", ylim=(max(len(counts), 1) - 0.5, -0.5))


def join_set_names(data: pd.DataFrame, member: str, group: str) -> pd.Series:
    """Return, for each value of the column `member`, its values of `group` joined by " + "."""
    sets = data.drop_duplicates([member, group]).groupby(member, sort=False)[group]
    return sets.agg(lambda names: " + ".join(map(str, names)))


def add_polygons(axes: Axes, corners: NDArray[np.float64], color: str) -> None:
    """Fill polygons as a single path. `corners` is [polygon, corner, x and y]."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    path = Path.make_compound_path_from_polys(corners)
    axes.add_artist(PathPatch(path, facecolor=color, linewidth=0, in_layout=False))


def add_threshold_line(axes: Axes, value: float, *, vertical: bool = False) -> None:
    """Draw a dashed line across `axes` at `value`."""
    (axes.axvline if vertical else axes.axhline)(value, color=GRAY, linestyle="--", linewidth=1)


def set_category_labels(axes: Axes, axis: str, names: Sequence[object]) -> None:
    """Label ticks 0, 1, ... of `axis` ("x" or "y"), skipping labels that would overlap."""
    max_count = MAX_LABEL_COUNT if axis == "y" else MAX_COLUMN_LABEL_COUNT
    step = max(1, -(-len(names) // max_count))
    _set_tick_labels(axes, axis, range(0, len(names), step), names[::step])


def add_legend(axes: Axes, artists: Mapping[str, Any]) -> None:
    """Add a legend of `artists` right of `axes`, unless all their names are empty."""
    if any(artists):
        labels = [truncate_label(name) for name in artists]
        axes.legend(artists.values(), labels, loc="upper left", bbox_to_anchor=(1, 1))


def _set_tick_labels(axes: Axes, axis: str, positions: ArrayLike, names: Sequence[object]) -> None:
    labels = [truncate_label(name) for name in names]
    is_crowded = axis == "x" and len(labels) * max(map(len, labels), default=0) > 70
    rotation_options = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    )
    getattr(axes, f"set_{axis}ticks")(positions, labels, **rotation_options)
    getattr(axes, f"{axis}axis").set_tick_params(length=0)


def _annotate_value(axes: Axes, x: float, y: float, text: str, text_color: str) -> None:
    axes.text(
        x, y, text, color=text_color, ha="center", va="center", size=MIN_FONT_SIZE, in_layout=False
    )


def _iterate_series(
    data: pd.DataFrame, column: str | None
) -> Iterator[tuple[str, pd.DataFrame, str]]:
    parts = data.groupby(column, sort=False) if column else [("", data)]
    for (name, part), color in zip(parts, cycle(COLORS)):
        yield str(name), part, color


def _pivot_in_order(data: pd.DataFrame, row: str, column: str, value: str) -> pd.DataFrame:
    grid = data.pivot(index=row, columns=column, values=value)
    return grid.reindex(index=data[row].unique(), columns=data[column].unique())


def _to_float_array(values: ArrayLike) -> NDArray[np.float64]:
    numbers = pd.Series(values).to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _get_finite_values(values: ArrayLike) -> NDArray[np.float64]:
    numbers = _to_float_array(values)
    return numbers[~np.isnan(numbers)]


def truncate_label(name: object, max_length: int = 48) -> str:
    """Return `name` as a label of at most `max_length` characters, elided in the middle."""
    text = strip_original_prefix(str(name))
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[: half - 1]}…{text[-half:]}"
