"""Evaluates the engine's formulas on the window of every ROI voxel, in threaded batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.catalog import FEATURES, Feature
from RadiomicStabilityLib.features.engine.kernels.aggregation import average_rows
from RadiomicStabilityLib.features.families.sums import STATISTICS_TYPES
from RadiomicStabilityLib.features.maps.inputs import MapInput
from RadiomicStabilityLib.features.maps.windows import Rows, WindowStatisticsCalculator
from RadiomicStabilityLib.utils.threads import map_in_threads, use_threads

Floats = NDArray[np.float64]

# pyradiomics' values for a window of one intensity or gray level, where `Feature.fill` has none.
_FLAT_WINDOW_VALUES = {"firstorder_Kurtosis": 0, "firstorder_Skewness": 0, "ngtdm_Coarseness": 1e6}


def compute_voxel_features(
    map_input: MapInput,
    names: Sequence[str],
    *,
    thread_count: int = 1,
    max_batch_size: int | None = None,
    on_batch: Callable[[int], None] = lambda voxel_count: None,
) -> Floats:
    """Return the features `names` as float64[name, ROI voxel], with the voxels in array order.

    A value is NaN only if the window has no matrix, such as the GLCM of an isolated voxel. It does
    not depend on `thread_count`. `on_batch` is called in this thread with each batch's size.
    """
    rows_by_basis: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        rows_by_basis[FEATURES[name].basis].append(row)
    calculator = WindowStatisticsCalculator(map_input, rows_by_basis, "glcm_MCC" in names)
    batch_size = min(calculator.batch_size, max_batch_size or calculator.batch_size)
    values = np.empty((len(names), len(calculator.centers)))

    def compute_batch(start: int) -> int:
        windows = slice(start, start + batch_size)
        batch = calculator.load_batch(windows)
        for basis, rows in rows_by_basis.items():
            features = [FEATURES[names[row]] for row in rows]
            if basis == "histogram":
                histograms = calculator.compute_histograms(batch)
                batch_values = np.array([feature.function(histograms) for feature in features])
            else:
                batch_values = _evaluate_formulas(features, calculator.compute_rows(basis, batch))
            values[np.ix_(rows, calculator.roi_indices[windows])] = batch_values
        return len(batch.centers)

    # The first batch compiles the kernels, which only this thread can be interrupted in.
    on_batch(compute_batch(0))
    starts = range(batch_size, values.shape[1], batch_size)
    with use_threads(thread_count), closing(map_in_threads(compute_batch, starts)) as voxel_counts:
        for voxel_count in voxel_counts:
            on_batch(voxel_count)
    return values


def _evaluate_formulas(features: list[Feature], rows: Rows) -> Floats:
    """Return [feature, window]: each formula, averaged over the window's nonempty matrices."""
    window_count, matrix_count, field_count = rows.shape
    fields = rows.reshape(-1, field_count).T.copy()
    statistics = STATISTICS_TYPES[features[0].basis](*fields)
    with np.errstate(all="ignore"):
        matrix_values = np.array([feature.function(statistics) for feature in features])
    fill_values = np.array(
        [_FLAT_WINDOW_VALUES.get(feature.name, feature.fill) for feature in features], float
    )
    table = np.empty((window_count, 1, len(features)))
    average_rows(
        matrix_values, fields[0], np.full(window_count, matrix_count), fill_values, 0, table
    )
    has_matrix = ~np.isnan(rows[:, :, 0]).all(axis=1, keepdims=True)
    return np.where(np.isnan(table[:, 0]) & has_matrix, fill_values, table[:, 0]).T
