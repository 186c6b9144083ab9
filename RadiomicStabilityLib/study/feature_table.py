"""The feature values and their row labels: the only input of the statistics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from RadiomicStabilityLib.study.cohort import LESION_KEY_COLUMNS
from RadiomicStabilityLib.study.plan import ORIGINAL

READING_KEY_COLUMNS = [*LESION_KEY_COLUMNS, "rater", "session"]
MEASUREMENT_KEY_COLUMNS = [*READING_KEY_COLUMNS, "variant"]


def select_training_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` that are not marked `test` in the optional column `split`."""
    return rows[rows["split"] != "test"] if "split" in rows else rows


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureTable:
    """Measurements sorted by subject and lesion, with each lesion's baseline first."""

    rows: pd.DataFrame
    """The key columns, the manifest's other columns and `volume_mm3`. It indexes `values`."""
    binnings: tuple[str, ...]
    features: tuple[str, ...]
    values: NDArray[np.float64]
    """[measurement, binning, feature]; NaN where undefined. It may be memory-mapped."""
    by: tuple[str, ...] = ()
    """The columns of `rows` whose groups are analyzed separately."""
    readings: pd.DataFrame | None = None
    """The content of readings.csv; None if the images are not known."""
    is_case: bool = False
    """Whether the lesions are one patient's own, and verdicts describe only that patient."""
    is_delta: bool = False
    """Whether the values are changes between two time points."""

    @classmethod
    def from_lines(
        cls, lines: pd.DataFrame, numbers: pd.DataFrame, by: Sequence[str], binnings: Sequence[str]
    ) -> FeatureTable:
        """Build a table from `lines`, one per measurement and binning, and their `numbers`."""
        keys = [*dict.fromkeys([*by, *MEASUREMENT_KEY_COLUMNS])]
        row_indices = np.arange(len(lines))
        if len(binnings) > 1:
            row_indices[:] = lines.groupby(keys, sort=False).ngroup()
        binning_indices = pd.Index(binnings).get_indexer(pd.Index(lines["binning"]))
        values = np.full((row_indices.max() + 1, len(binnings), numbers.shape[1]), np.nan)
        values[row_indices, binning_indices] = numbers.loc[lines.index].to_numpy(float)
        first_lines = np.unique(row_indices, return_index=True)[1]
        return cls(
            rows=lines.drop(columns="binning").iloc[first_lines].reset_index(drop=True),
            binnings=tuple(binnings),
            features=tuple(numbers.columns),
            values=values,
            by=tuple(by),
        )

    def select_rows(self, row_mask: Any) -> FeatureTable:
        """Return a table of the rows where `row_mask` is true. `values` is shared, not copied."""
        return replace(self, rows=self.rows[row_mask])

    def match_lesions(self, lesions: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row belongs to one of the lesions listed in `lesions`."""
        keys = pd.MultiIndex.from_frame(self.rows[LESION_KEY_COLUMNS])
        return keys.isin(pd.MultiIndex.from_frame(lesions[LESION_KEY_COLUMNS]))

    @property
    def training(self) -> FeatureTable:
        """The table without the rows marked `test`, which never influence a verdict."""
        return replace(self, rows=select_training_rows(self.rows)) if "split" in self.rows else self

    @cached_property
    def originals(self) -> pd.DataFrame:
        """The rows of the unperturbed readings."""
        return self.rows[self.rows["variant"] == ORIGINAL]

    @cached_property
    def baselines(self) -> pd.DataFrame:
        """One row per lesion: the reading that was perturbed."""
        return self.originals.drop_duplicates([*self.by, *LESION_KEY_COLUMNS])

    def get_reading_property(self, column: str, rows: pd.DataFrame) -> pd.Series | None:
        """Return `column` of `readings` for each of `rows`, or None if there is no `readings`."""
        if self.readings is None:
            return None
        properties = self.readings.set_index(READING_KEY_COLUMNS)[column]
        return rows[READING_KEY_COLUMNS].join(properties, on=READING_KEY_COLUMNS)[column]

    def get_feature_values(self, names: Sequence[str], rows: pd.DataFrame) -> pd.Series | None:
        """Return the first feature of `names` that the table has, at the primary binning."""
        for name in names:
            if name in self.features:
                values = self.values[rows.index, 0, self.features.index(name)]
                return pd.Series(values, index=rows.index)
        return None

    def select_primary_binning(self) -> FeatureTable:
        """Return a table of the first binning's values."""
        return replace(self, binnings=self.binnings[:1], values=self.values[:, :1])

    def iterate_groups(self) -> Iterator[tuple[dict[str, str], FeatureTable]]:
        """Yield the labels and the table of each group, or this table if `by` is empty."""
        if not self.by:
            yield {}, self
            return
        for labels, rows in self.rows.groupby(list(self.by), sort=True):
            yield dict(zip(self.by, map(str, labels), strict=True)), replace(self, rows=rows)

    def build_column_index(self) -> pd.DataFrame:
        """Return the `feature` and `binning` of each column of a rating matrix's values."""
        return pd.DataFrame(
            {
                "feature": np.tile(np.array(self.features, dtype=object), len(self.binnings)),
                "binning": np.repeat(np.array(self.binnings, dtype=object), len(self.features)),
            }
        )

    def build_rating_matrix(self, condition_labels: pd.Series) -> RatingMatrix:
        """Arrange the rows in the index of `condition_labels` by lesion and condition."""
        lesions = self.baselines
        lesion_indices = pd.MultiIndex.from_frame(lesions[LESION_KEY_COLUMNS]).get_indexer(
            pd.MultiIndex.from_frame(self.rows.loc[condition_labels.index, LESION_KEY_COLUMNS])
        )
        condition_indices, conditions = pd.factorize(condition_labels, sort=True)
        row_indices = np.full((len(lesions), len(conditions)), -1)
        row_indices[lesion_indices, condition_indices] = condition_labels.index
        return RatingMatrix(self, lesions, list(conditions), row_indices)


@dataclass(frozen=True, eq=False)
class RatingMatrix:
    """Rows of a `FeatureTable` arranged by lesion and condition."""

    table: FeatureTable
    lesions: pd.DataFrame
    conditions: list[Any]
    row_indices: NDArray[np.intp]
    """[lesion, condition]: the row index in `table.values`, or -1 if there is no measurement."""

    def get_values(self, columns: slice | NDArray[np.intp] = slice(None)) -> NDArray[np.float64]:
        """Return the values as [lesion, condition, column]. Columns are binnings by features."""
        flat_values = self.table.values.reshape(len(self.table.values), -1)
        if isinstance(columns, slice):
            values = flat_values[:, columns][self.row_indices]
        else:
            values = flat_values[self.row_indices[..., np.newaxis], columns]
        values[self.row_indices < 0] = np.nan
        return np.asarray(values)

    def arrange_values(self, row_values: pd.Series) -> NDArray[np.float64]:
        """Return `row_values`, which is indexed like `table.rows`, as [lesion, condition]."""
        values = row_values.reindex(self.row_indices.ravel())
        return values.to_numpy(float).reshape(self.row_indices.shape)
