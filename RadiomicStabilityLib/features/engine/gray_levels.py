"""An ROI's histograms and gray levels under all binnings, concatenated for the kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.engine.bin_edges import Edges
from RadiomicStabilityLib.features.engine.kernels import discretization
from RadiomicStabilityLib.features.engine.layout import RoiLayout

Integers = NDArray[np.int64]

_MAX_LEVEL_ARRAY_SIZE = 40_000_000  # Each binning stores a level per voxel of the box.


class RoiHistograms:
    """The histograms of an ROI, with the finest binning first so that coarser ones can reuse it."""

    def __init__(
        self, sorted_values: NDArray[np.float64], edges_by_binning: Sequence[Edges]
    ) -> None:
        finest_first = sorted(range(len(edges_by_binning)), key=lambda k: -len(edges_by_binning[k]))
        parts = [edges_by_binning[k] for k in finest_first]
        starts = [0, *accumulate(map(len, parts))]
        self.indices = list(map(finest_first.index, range(len(parts))))
        """The index in `starts` of each element of `edges_by_binning`."""
        self.edges = np.concatenate(parts) if len(parts) > 1 else parts[0]
        self.starts = np.array(starts, np.int64)
        """Binning k has the elements of `edges` and `counts` from starts[k] to starts[k + 1]."""
        self.counts = np.empty(starts[-1], np.int64)
        """The voxel count of the bin above each edge; undefined for a binning's last edge."""
        discretization.count_bins(sorted_values, self.edges, self.starts, self.counts)
        self.pairs = [(self.counts[starts[k] : starts[k + 1] - 1], parts[k]) for k in self.indices]
        """The counts and edges of each element of `edges_by_binning`."""


@dataclass(slots=True)
class DiscretizedRoi:
    """An ROI's gray levels under consecutive binnings of its `RoiHistograms`."""

    layout: RoiLayout
    counts: Integers
    starts: Integers
    levels: NDArray[np.uint16]
    """Per binning, levels from 1 over the flat array of `layout`; 0 outside the ROI."""
    level_maps: Integers
    """From starts[k]: 1 if binning k + 1 only merges bins of binning k, then their new levels."""
    refinement: tuple[NDArray[np.uint16], Integers]
    """The levels under the union of all edges, and per binning the map from those to its levels.

    Both are empty unless the ROI is large and several binnings are not nested.
    """
    edge_distances: NDArray[np.int32] | None
    """Each voxel's distance to the edge of the morphological mask, if the GLDZM needs it."""
    zone_rows: NDArray[np.float64] | None = None
    """The result of `compute_zone_rows`, which the GLSZM and GLDZM share."""


def discretize_roi(
    layout: RoiLayout,
    values: NDArray[Any],
    histograms: RoiHistograms,
    edge_distances: NDArray[np.int32] | None = None,
) -> Iterator[DiscretizedRoi]:
    """Yield the levels of `values` under all binnings, in chunks of bounded memory."""
    values = values.astype(np.float64, copy=False)
    chunk_size = max(1, _MAX_LEVEL_ARRAY_SIZE // layout.size)
    for first in range(0, len(histograms.indices), chunk_size):
        starts = histograms.starts[first : first + chunk_size + 1]
        levels = np.zeros((len(starts) - 1, layout.size), np.uint16)
        level_maps = np.empty(len(histograms.edges), np.int64)
        refinement = discretization.assign_levels(
            values, histograms.edges, starts, layout.positions, levels, level_maps
        )
        yield DiscretizedRoi(
            layout, histograms.counts, starts, levels, level_maps, refinement, edge_distances
        )
