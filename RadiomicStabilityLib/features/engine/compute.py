"""The compiled feature engine, which computes features for many masks and binnings of one image.

Kernels reduce each ROI to rows of statistics. Each formula then runs once, on the rows of all ROIs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, islice, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numba.core import event
from numpy.typing import NDArray

from RadiomicStabilityLib.features.catalog import DEFAULT_NAMES, FEATURES, Feature
from RadiomicStabilityLib.features.engine.kernels.aggregation import average_rows
from RadiomicStabilityLib.features.engine.kernels.convolution import TAP_GROUP_SIZE, correlate_axis
from RadiomicStabilityLib.features.engine.kernels.recursive_filter import (
    add_scaled,
    filter_recursively,
)
from RadiomicStabilityLib.features.engine.roi_statistics import (
    RoiStatistics,
    RoiStatisticsCalculator,
)
from RadiomicStabilityLib.features.families.sums import STATISTICS_TYPES, Histograms
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.step_settings import EngineOptions, Texture
from RadiomicStabilityLib.imaging.grid import Grid
from RadiomicStabilityLib.imaging.volume import Mask, Volume

Floats = NDArray[np.float64]
FilterKernel = Literal["convolution", "recursive"]

_ON_DEMAND_BASES = ("gldzm", "mvee", "peak")  # They have kernels that no default feature uses.
_loaded_kernel_groups: set[str] = set()


class _FeatureGroup(NamedTuple):
    """The features that are computed with the same options and binnings."""

    options: EngineOptions
    binning: Binning | None
    """The binning that the features define, which replaces the study's binnings."""
    features_by_basis: dict[str, list[Feature]]
    columns: NDArray[np.intp]
    """The features' column indices in the result, ordered by basis."""
    fill_values: dict[str, Floats]
    with_mcc: bool


class ImageStatistics(NamedTuple):
    """What the features of one image's masks are computed from. It refers to no voxels."""

    names: tuple[str, ...]
    options: EngineOptions
    binning_count: int
    mask_count: int
    groups: list[list[list[RoiStatistics]]]
    """By feature group, mask and part of the mask. It is empty if there is nothing to compute."""


def compute_features(
    image: Volume,
    masks: Sequence[Mask],
    binnings: Sequence[Binning],
    names: Sequence[str],
    options: EngineOptions,
    morphological_masks: Sequence[Mask] | None = None,
) -> Floats:
    """Return the features `names` as float64[mask, binning, name], NaN where undefined.

    A value does not depend, even in its last bit, on the other masks, binnings or names. Raises
    InputError if a mask is empty, covers a value that is not finite, or gets too many gray levels.
    `morphological_masks` are the masks before resegmentation, for the features that read both.
    """
    arguments = image, masks, binnings, names, options, morphological_masks
    return evaluate_features([compute_statistics(*arguments)])[0]


def compute_statistics(
    image: Volume,
    masks: Sequence[Mask],
    binnings: Sequence[Binning],
    names: Sequence[str],
    options: EngineOptions,
    morphological_masks: Sequence[Mask] | None = None,
) -> ImageStatistics:
    """Run the kernels of `compute_features`. `evaluate_features` completes it."""
    groups = []
    for group in _group_features(tuple(names), options) if masks and binnings else ():
        calculator = RoiStatisticsCalculator(
            image,
            binnings if group.binning is None else [group.binning],
            group.options,
            group.features_by_basis.keys(),
            group.with_mcc,
        )
        groups.append(
            [
                [calculator.compute_statistics(part, morphological_mask) for part in parts]
                for parts, morphological_mask in zip(
                    map(calculator.split_mask, masks), morphological_masks or masks, strict=True
                )
            ]
        )
    return ImageStatistics(tuple(names), options, len(binnings), len(masks), groups)


def evaluate_features(images: Sequence[ImageStatistics]) -> list[Floats]:
    """Return the result of `compute_features` for each of `images`.

    A formula has a fixed cost, so it runs once for consecutive images with the same features.
    """
    results = []
    for (names, options, binning_count), run in groupby(images, key=lambda image: image[:3]):
        run_images = list(run)
        stops = list(accumulate(image.mask_count for image in run_images))
        values = np.empty((stops[-1], binning_count, len(names)))
        for index, group in enumerate(_group_features(names, options) if values.size else ()):
            masks = [mask for image in run_images if image.groups for mask in image.groups[index]]
            values[:, :, group.columns] = _evaluate_group(group, masks, binning_count)
        results += [values[start:stop] for start, stop in pairwise([0, *stops])]
    return results


def compile_kernels(
    names: Sequence[str] = (),
    filters: Sequence[FilterKernel] = (),
    textures: Sequence[Texture] = (),
) -> None:
    """Compile kernels, or load them from the cache, once in a process.

    They are the default ones, and those that the features `names`, `filters` and `textures` need.
    """
    for group in _list_missing_kernel_groups(names, filters, textures):
        voxels = np.zeros((1, 1, 1))
        if group == "convolution":
            indices = np.zeros(TAP_GROUP_SIZE, np.int64)
            for values in voxels, voxels.astype(np.float32):
                weights = np.zeros(TAP_GROUP_SIZE, values.dtype)
                correlate_axis(values, indices, indices, weights, values.copy())
        elif group == "recursive":
            output = voxels.astype(np.float32)
            for values in voxels, output:
                filter_recursively(values, np.zeros((3, 4)), 0, output)
            add_scaled(output.ravel(), 1.0, output.ravel())
        else:
            _compile_features(group)
        _loaded_kernel_groups.add(group)


def _list_missing_kernel_groups(
    names: Sequence[str], filters: Sequence[FilterKernel], textures: Sequence[Texture]
) -> list[str]:
    groups = [*_list_feature_kernel_groups(tuple(names)), *filters]
    groups += ["merged"] * any(_merges_directions(vars(texture)) for texture in textures)
    return [group for group in dict.fromkeys(groups) if group not in _loaded_kernel_groups]


@lru_cache(maxsize=32)
def _list_feature_kernel_groups(names: tuple[str, ...]) -> list[str]:
    bases = {FEATURES[name].basis for name in names}
    groups = ["default", *(basis for basis in _ON_DEMAND_BASES if basis in bases)]
    return groups + ["merged"] * any(_merges_directions(FEATURES[name].options) for name in names)


def _merges_directions(options: Mapping[str, Any]) -> bool:
    return bool(options.get("weighting")) or options.get("directions") == "merged"


def _compile_features(group: str) -> None:
    # After glibc frees a large block, it reuses smaller ones instead of mapping and zeroing new
    # pages for each ROI. That saves a fifth of the extraction time on large lesions.
    np.empty(30_000_000, np.uint8)
    grid = Grid(shape=(2, 2, 2), spacing=(1.0, 1.0, 1.0))
    image = Volume(np.arange(8.0).reshape(grid.shape), grid)
    mask = Mask.from_array(np.ones(grid.shape, bool), grid)
    binnings = [Binning(count=4), Binning(count=2), Binning(count=2, quantizer="lloyd")]
    names = [name for name, feature in FEATURES.items() if feature.basis == group]
    if group in ("default", "merged"):
        names = [*DEFAULT_NAMES, "shape2D_Perimeter"]
    options = EngineOptions(directions="merged" if group == "merged" else "averaged")
    compute_features(image, [mask], binnings, names, options)


def is_compiled(
    names: Sequence[str] = (),
    filters: Sequence[FilterKernel] = (),
    textures: Sequence[Texture] = (),
) -> bool:
    """Return whether `compile_kernels` has nothing to compile. This loads cached kernels."""
    if not _list_missing_kernel_groups(names, filters, textures):
        return True
    try:
        with event.install_listener("numba:compile", _AbortOnCompile()):
            compile_kernels(names, filters, textures)
    except _NotCachedError:
        return False
    return True


class _NotCachedError(Exception):
    pass


class _AbortOnCompile(event.Listener):
    def on_start(self, _: Any) -> None:
        raise _NotCachedError

    def on_end(self, _: Any) -> None:
        pass


@lru_cache(maxsize=32)
def _group_features(names: tuple[str, ...], options: EngineOptions) -> list[_FeatureGroup]:
    columns_by_group: dict[tuple[EngineOptions, Binning | None], dict[str, list[int]]] = (
        defaultdict(dict)
    )
    for column, name in enumerate(names):
        feature = FEATURES[name]
        feature_options = options.model_copy(update=feature.options)
        if feature.basis == "shape":
            feature_options = feature_options.model_copy(update={"space": "3d"})
        columns_by_group[feature_options, feature.binning].setdefault(feature.basis, []).append(
            column
        )
    groups = []
    for definition, columns_by_basis in columns_by_group.items():
        features_by_basis = {
            basis: [FEATURES[names[index]] for index in indices]
            for basis, indices in columns_by_basis.items()
        }
        fill_values = {
            basis: np.array([feature.fill for feature in features], float)
            for basis, features in features_by_basis.items()
        }
        with_mcc = FEATURES["glcm_MCC"] in features_by_basis.get("glcm", ())
        columns = np.concatenate(list(columns_by_basis.values()))
        groups.append(_FeatureGroup(*definition, features_by_basis, columns, fill_values, with_mcc))
    return groups


def _evaluate_group(
    group: _FeatureGroup, masks: list[list[RoiStatistics]], binning_count: int
) -> Floats:
    """Return float64[mask, binning, feature of `group`], given the statistics of each part."""
    parts, first_column = list(chain(*masks)), 0
    table = np.empty((len(parts), 1 if group.binning else binning_count, len(group.columns)))
    with np.errstate(all="ignore"):
        for basis, features in group.features_by_basis.items():
            rows = _evaluate_formulas(features, [statistics[basis] for statistics in parts])
            average_rows(*rows, group.fill_values[basis], first_column, table)
            first_column += len(features)
    return _average_parts(table, list(map(len, masks)))


def _evaluate_formulas(
    features: list[Feature], roi_statistics: list[Any]
) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Return the `values`, `validity` and `row_counts` arguments of `average_rows`."""
    if features[0].basis == "histogram":
        statistics = Histograms.from_pairs(list(chain(*roi_statistics)))
        validity, row_counts = np.zeros(len(statistics.counts)), [1] * len(roi_statistics)
    else:
        flat = [rows.reshape(-1, rows.shape[2]) for rows in roi_statistics]
        fields = (np.concatenate(flat) if len(flat) > 1 else flat[0]).T.copy()
        # NumPy ends an iteration by raising an error, which costs as much as ten rows.
        statistics = STATISTICS_TYPES[features[0].basis](*islice(fields, len(fields)))
        validity, row_counts = statistics[0], [rows.shape[1] for rows in roi_statistics]
    values = np.array([feature.function(statistics) for feature in features], np.float64)
    return values, validity, np.array(row_counts)


def _average_parts(table: Floats, part_counts: list[int]) -> Floats:
    """Average the consecutive parts of each mask along axis 0, ignoring NaN."""
    if len(part_counts) == len(table):
        return table
    part_count, binning_count, feature_count = table.shape
    means = np.empty((len(part_counts), 1, binning_count * feature_count))
    values, no_fill_values = table.reshape(part_count, -1).T.copy(), np.full(means.shape[2], np.nan)
    average_rows(values, np.zeros(part_count), np.array(part_counts), no_fill_values, 0, means)
    return means.reshape(-1, binning_count, feature_count)
