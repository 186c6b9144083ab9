"""Drops, imputes and standardizes features, with parameters fitted on training rows only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.stats.blocks import is_nonconstant

if TYPE_CHECKING:
    import pandas as pd

MAX_MISSING_FRACTION = 0.2
"""A feature that is missing in a larger fraction of the training rows is dropped."""


def get_feature_values(table: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
    """Return the columns `features` as float[row, feature], with NaN for non-finite values."""
    missing_names = [name for name in features if name not in table.columns]
    if missing_names:
        raise InputError(
            f"{len(missing_names)} of the features needed were not measured, such as "
            f"{missing_names[0]}; check their names, or extract them too"
        )
    values = table[list(features)].to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True, eq=False)
class FeaturePreprocessor:
    """The fitted preprocessing of each feature."""

    record: pd.DataFrame
    """Indexed by feature: `action`, `reason`, `missing` rows, `fill`, `mean` and `sd`.

    The action is `kept`, `filled` (with the training median) or `dropped`.
    """

    @classmethod
    def fit(cls, training: pd.DataFrame) -> FeaturePreprocessor:
        """Fit on `training`, which has a column per feature."""
        import pandas as pd

        values = pd.DataFrame(get_feature_values(training, list(training.columns)))
        missing_counts, median = values.isna().sum().to_numpy(), values.median()
        imputed = values.mask(values.isna(), pd.DataFrame(np.broadcast_to(median, values.shape)))
        drop_conditions = {
            f"missing for over {MAX_MISSING_FRACTION:.0%} of the training rows": (
                missing_counts > MAX_MISSING_FRACTION * len(values)
            ),
            "constant": ~is_nonconstant(values.to_numpy().T),
            "a copy of an earlier feature": values.T.duplicated().to_numpy(),
        }
        reason = np.select(list(drop_conditions.values()), list(drop_conditions), "")
        record = {
            "action": np.select([reason != "", missing_counts > 0], ["dropped", "filled"], "kept"),
            "reason": reason,
            "missing": missing_counts,
            "fill": median.where(reason == "").to_numpy(),
            "mean": imputed.mean().to_numpy(),
            "sd": imputed.std(ddof=0).to_numpy(),
        }
        return cls(pd.DataFrame(record, index=pd.Index(training.columns, name="feature")))

    @property
    def features(self) -> list[str]:
        """The features that are not dropped."""
        return list(self.record.index[self.record["action"] != "dropped"])

    def transform(self, table: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
        """Return `features` as float[row, feature], imputed and standardized."""
        fill, mean, sd = self.record.loc[list(features), ["fill", "mean", "sd"]].to_numpy().T
        values = get_feature_values(table, features)
        return (np.where(np.isnan(values), fill, values) - mean) / sd
