"""Queries on a result's tables, and the labels of their rows."""

import numpy as np
import pandas as pd

from RadiomicStabilityLib.features.names import FeatureName
from RadiomicStabilityLib.report.section import SummaryTable
from RadiomicStabilityLib.study.comparison import ALL_CONDITIONS
from RadiomicStabilityLib.study.storage.result import Result


def get_primary_table(result: Result, name: str) -> pd.DataFrame:
    """Return table `name` at the primary binning, with a `group` column."""
    return add_group_column(result, filter_primary_binning(result, result.table(name)))


def filter_primary_binning(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` at the primary binning of their substudy."""
    is_primary = np.zeros(len(table), dtype=bool)
    for view in result.substudies:
        labels = {} if view is result else view.labels
        values = labels | {"binning": view.primary_binning}
        is_primary |= np.all([table[name].isin([value]) for name, value in values.items()], axis=0)
    return table[is_primary]


def get_row_thresholds(result: Result, table: pd.DataFrame) -> pd.Series:
    """Return the ICC threshold of each row of `table`. A modality can have its own."""
    thresholds = pd.Series(result.settings["threshold"], table.index, float)
    for view in result.substudies:
        if view is not result:
            labels = pd.Series(view.labels)
            thresholds[(table[labels.index] == labels).all(axis=1)] = view.settings["threshold"]
    return thresholds


def add_group_column(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its grouping columns joined in `group`, which is empty without any."""
    group_columns = [name for name in result.metadata.by if name in table]
    if len(group_columns) < 2:
        return table.assign(group=table[group_columns[0]] if group_columns else "")
    first, *others = (f"{name}=" + table[name] for name in group_columns)
    return table.assign(group=first.str.cat(pd.concat(others, axis=1), sep=", "))


def format_comparison_names(stability: pd.DataFrame) -> pd.Series:
    """Return each row's source, followed by its condition if the source has several."""
    source, condition = stability["source"], stability["condition"]
    return source.where(condition == ALL_CONDITIONS, source + " " + condition)


def get_condition_column(result: Result) -> str | None:
    """Return the column of an imported feature table that names the source of variation, if any."""
    return result.settings.get("condition")


def select_table_columns(result: Result, table: SummaryTable) -> pd.DataFrame:
    """Return the grouping columns and those columns of `table` that `result` has."""
    return result.table(table.name).filter(
        list(dict.fromkeys([*result.metadata.by, *table.columns]))
    )


def add_prefix(prefix: pd.Series, names: pd.Series) -> pd.Series:
    """Return labels such as `tumor: noise`, omitting a part that is the same in every row."""
    if prefix.nunique() < 2:
        return names
    return prefix + ": " + names if names.nunique() > 1 else prefix


def format_lesion_names(
    table: pd.DataFrame, result: Result, separator: str = ", lesion "
) -> pd.Series:
    """Return each row's subject, followed by its lesion if any subject has several."""
    counts = result.metadata.counts
    if counts.lesions == counts.subjects or table["lesion"].nunique() == 1:
        return table["subject"]
    return table["subject"] + separator + table["lesion"]


def has_verdicts(result: Result) -> bool:
    """Return whether `result` has ICCs, which a single lesion does not."""
    return "verdicts" in result.table_names


def get_feature_classes(features: pd.Series) -> pd.Series:
    """Return the class of each feature, such as `glcm`, or "" for a name of another form."""
    return features.map({name: FeatureName.parse(name).family for name in features.unique()})
