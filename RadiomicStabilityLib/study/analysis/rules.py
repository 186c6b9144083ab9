"""Rules that withhold a verdict when the evidence cannot support one, in every protocol.

Each constant is a value of the `rule` column of stability.csv and verdicts.csv.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from RadiomicStabilityLib.features.names import ORIGINAL_IMAGE, FeatureName
from RadiomicStabilityLib.stats.verdicts import (
    INDETERMINATE,
    NOT_ROBUST,
    ROBUST,
    UNDEFINED,
)
from RadiomicStabilityLib.study.cohort import LESION_KEY_COLUMNS
from RadiomicStabilityLib.study.comparison import AnyComparison, Comparison
from RadiomicStabilityLib.study.feature_table import FeatureTable

MISSING_VALUES = "missing_values"
FAILED_PERTURBATIONS = "failed_perturbations"
ONE_SUBJECT = "one_subject"
SINGLE_SLICE = "single_slice"
CONTOURS_UNTESTED = "contours_untested"
INTENSITY_SCALE = "intensity_scale"

MAX_MISSING_FRACTION = 0.2
"""The largest fraction of lesions that may lack a feature, a perturbation or a third dimension."""

_THICKNESS_FEATURES = ("original_shape_Flatness", "original_shape_LeastAxisLength")
_MAX_SINGLE_SLICE_THICKNESS = 1e-6  # Zero, up to the rounding error of an eigenvalue's root.

Evaluation = tuple[AnyComparison, pd.DataFrame]
"""A comparison with its rows of stability.csv."""
_Violation = tuple[str, NDArray[np.bool_], str | NDArray[np.str_]]
"""A rule, the stability rows that violate it, and their reason."""


def apply_rules(
    stability: pd.DataFrame, table: FeatureTable, comparison: Comparison
) -> pd.DataFrame:
    """Return the `stability` rows of `comparison`, `undefined` where a rule is violated.

    The ICC and its interval are retained. The first violated rule is recorded. `not_tested` is
    overridden too, since the feature might have changed in the lesions that are missing.
    """
    for rule, is_violated, reason in _find_violations(stability, table, comparison):
        rows = (stability["rule"] == "") & is_violated
        stability = _override_verdicts(stability, rows, UNDEFINED, rule, reason)
    return stability


def require_contour_test(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Withhold all verdicts if the comparisons that should vary the contour changed no lesion.

    Otherwise those comparisons would be `not_tested`, and noise and rescans would decide.
    """
    deciding = [item for item, _ in evaluations if item.verdict_role in ("yes", "for_robust")]
    contour_tests = [
        item for item in deciding if isinstance(item, Comparison) and item.tests_contour
    ]
    has_other_test = len(contour_tests) < len(deciding)
    if not (has_other_test and all(comparison.is_no_op for comparison in contour_tests)):
        return list(evaluations)
    reason = "contours were not tested, because no perturbation changed a mask"
    override = {"verdict": UNDEFINED, "rule": CONTOURS_UNTESTED, "reason": reason}
    return [
        (comparison, rows.assign(**override) if comparison in contour_tests else rows)
        for comparison, rows in evaluations
    ]


def require_robust_with_outliers(
    verdicts: pd.DataFrame, verdicts_with_outliers: pd.DataFrame
) -> pd.DataFrame:
    """Lower each `robust` verdict that holds only because intensity outliers were excluded."""
    rows = (verdicts["verdict"] == ROBUST) & (verdicts_with_outliers["verdict"] != ROBUST)
    reason = "robust only without the lesions on another intensity scale"
    return _override_verdicts(verdicts, rows, INDETERMINATE, INTENSITY_SCALE, reason)


def _find_violations(
    stability: pd.DataFrame, table: FeatureTable, comparison: Comparison
) -> Iterator[_Violation]:
    lesion_count = len(table.baselines)
    is_one_subject = (stability["subjects"] == 1) & (stability["n"] > 1) & (not table.is_case)
    yield ONE_SUBJECT, is_one_subject.to_numpy(), "all compared lesions belong to one subject"

    slice_count = _count_single_slice_lesions(table)
    is_shape = np.array([_is_3d_shape(name) for name in stability["feature"].tolist()], dtype=bool)
    reason = f"3D shape, but {slice_count} of {lesion_count} lesions are a single slice"
    yield SINGLE_SLICE, is_shape & _exceeds_limit(slice_count, lesion_count), reason

    for rows, min_value_count in (
        (table.originals.index, 1),
        (comparison.condition_labels.index, 2),
    ):
        missing_counts, total = _count_missing(table, rows, min_value_count)
        counts, indices = np.unique(missing_counts, return_inverse=True)
        reasons = np.array([f"missing for {count} of {total} lesions" for count in counts])[indices]
        yield MISSING_VALUES, _exceeds_limit(missing_counts, total), reasons

    row_counts = (
        table.rows.loc[comparison.condition_labels.index].groupby(LESION_KEY_COLUMNS).size()
    )
    lesions = table.baselines[LESION_KEY_COLUMNS].itertuples(index=False, name=None)
    failed_count = len(
        comparison.failed_lesions.intersection(lesions).difference(row_counts.index[row_counts > 1])
    )
    # The lesions that fail are the small, unstable ones, so `not_robust` holds without them.
    can_be_inflated = (stability["verdict"] != NOT_ROBUST).to_numpy()
    reason = f"the perturbation failed for {failed_count} of {lesion_count} lesions"
    yield FAILED_PERTURBATIONS, can_be_inflated & _exceeds_limit(failed_count, lesion_count), reason


@cache
def _is_3d_shape(feature: str) -> bool:
    name = FeatureName.parse(feature)
    return (name.image_type, name.family) == (ORIGINAL_IMAGE, "shape")


def _exceeds_limit(count: int | NDArray[np.intp], total: int) -> NDArray[np.bool_]:
    return np.asarray(count) / max(total, 1) > MAX_MISSING_FRACTION


def _count_missing(
    table: FeatureTable, rows: pd.Index, min_value_count: int
) -> tuple[NDArray[np.intp], int]:
    """Count, per column, the lesions with fewer than `min_value_count` finite values in `rows`.

    Also return the number of lesions that were considered. For a repeated measurement, a row with
    no finite value is a reading that was not made, so its lesion is not considered.
    """
    missing_counts = np.zeros(len(table.binnings) * len(table.features), dtype=np.intp)
    total, row_indices, values = 0, rows.to_numpy(), np.asarray(table.values)
    for indices in (
        table.rows.loc[rows, LESION_KEY_COLUMNS].groupby(LESION_KEY_COLUMNS).indices.values()
    ):
        is_finite = np.isfinite(values[row_indices[indices]]).reshape(len(indices), -1)
        if min_value_count == 1 or is_finite.any(axis=1).sum() >= min_value_count:
            missing_counts += is_finite.sum(axis=0) < min_value_count
            total += 1
    return missing_counts, total


def _count_single_slice_lesions(table: FeatureTable) -> int:
    is_single_slice = table.get_reading_property("single_slice", table.baselines)
    if is_single_slice is not None:
        return int(is_single_slice.sum())
    thickness = table.get_feature_values(_THICKNESS_FEATURES, table.baselines)
    return 0 if thickness is None else int((np.abs(thickness) < _MAX_SINGLE_SLICE_THICKNESS).sum())


def _override_verdicts(
    table: pd.DataFrame, rows: pd.Series, verdict: str, rule: str, reason: str | NDArray[np.str_]
) -> pd.DataFrame:
    if not rows.any():
        return table
    return table.assign(
        verdict=table["verdict"].mask(rows, verdict),
        rule=table["rule"].mask(rows, rule),
        reason=table["reason"].mask(rows, pd.Series(reason, index=table.index)),
    )
