"""The diagnostic columns of verdicts.csv: volume, site, influential subjects and redundancy."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from RadiomicStabilityLib.stats.correlation import cluster_by_representative
from RadiomicStabilityLib.stats.leave_one_out import LeaveOneOutResult, run_leave_one_out
from RadiomicStabilityLib.stats.sample_size import compute_required_sample_size
from RadiomicStabilityLib.stats.sites import compute_site_effect
from RadiomicStabilityLib.stats.verdicts import (
    INDETERMINATE,
    MIN_LESIONS,
    NOT_ROBUST,
    NOT_TESTED,
    ROBUST,
    VERDICTS,
)
from RadiomicStabilityLib.stats.volume_adjustment import (
    compute_volume_adjusted_icc,
    compute_volume_correlation,
)
from RadiomicStabilityLib.study.analysis.aggregation import (
    DEPENDS_ON_READER_DICE,
    compute_effective_verdicts,
    find_limiting_rows,
)
from RadiomicStabilityLib.study.analysis.rules import INTENSITY_SCALE, Evaluation
from RadiomicStabilityLib.study.analysis.stability import (
    build_comparison_matrix,
    get_sites,
    iterate_column_blocks,
)
from RadiomicStabilityLib.study.comparison import Comparison
from RadiomicStabilityLib.study.feature_table import FeatureTable
from RadiomicStabilityLib.study.settings import Settings

MAX_CLUSTERED_FEATURES = 6000

_REPEATABILITY_COLUMNS = ["smallest_detectable_change", "repeatability_percent"]

_Evaluations = Sequence[tuple[Comparison, pd.DataFrame]]


def add_diagnostic_columns(
    verdicts: pd.DataFrame,
    table: FeatureTable,
    evaluations: Sequence[Evaluation],
    settings: Settings,
) -> pd.DataFrame:
    """Return `verdicts`, which is in the order of `table.index()`, with the diagnostic columns."""
    stability = pd.concat([rows for _, rows in evaluations], ignore_index=True)
    limiting_rows = find_limiting_rows(stability, settings.threshold)
    is_tested = verdicts["verdict"] != NOT_TESTED
    limiting_indices = np.where(is_tested, limiting_rows // len(verdicts), -1)
    adjusted_iccs = np.full(len(verdicts), np.nan)
    deciding = []
    for index, (comparison, rows) in enumerate(evaluations):
        if isinstance(comparison, Comparison) and comparison.verdict_role != "no":
            deciding.append((comparison, rows))
            if len(columns := np.flatnonzero(limiting_indices == index)):
                adjusted_iccs[columns] = _compute_adjusted_iccs(
                    table, comparison, columns, settings
                )
    limiting = stability.iloc[limiting_rows].reset_index(drop=True).where(is_tested)
    baselines, sites = table.baselines, get_sites(table.baselines)
    values = table.values[baselines.index]
    flat_values = values.reshape(len(values), -1)
    return verdicts.assign(
        volume_correlation=compute_volume_correlation(flat_values, baselines["volume_mm3"]),
        icc_without_volume=adjusted_iccs,
        site_effect=compute_site_effect(flat_values, sites) if sites else np.nan,
        **_select_repeatability(limiting, deciding),
        **_find_influential_subjects(verdicts, table, deciding, settings),
        subjects_needed=_compute_required_sample_size(verdicts, deciding, settings),
        **_cluster_features(values, verdicts, settings.max_correlation),
    )


def _select_repeatability(limiting: pd.DataFrame, deciding: _Evaluations) -> dict[str, pd.Series]:
    """Return the repeatability columns of the real rescans, or else of the `limiting` rows.

    Fewer than `FEWEST_LESIONS` rescans are used only where they show the larger error.
    """
    selected = limiting[_REPEATABILITY_COLUMNS]
    for comparison, rows in deciding:
        if comparison.reading_column == "session":
            has_error = rows["within_sd"] > 0
            is_smaller = rows["within_sd"] < limiting["within_sd"]
            use_rescans = has_error & ((rows["n"] >= MIN_LESIONS) | ~is_smaller)
            selected = selected.mask(use_rescans, rows[_REPEATABILITY_COLUMNS], axis=0)
    return {name: selected[name] for name in _REPEATABILITY_COLUMNS}


def _compute_adjusted_iccs(
    table: FeatureTable, comparison: Comparison, columns: NDArray[np.intp], settings: Settings
) -> NDArray[np.float64]:
    """Return the ICCs of `columns` with the volume and the voxel count regressed out."""
    matrix = build_comparison_matrix(table, comparison)
    volumes = matrix.arrange_values(table.rows["volume_mm3"])
    row_voxel_counts = _get_voxel_counts(table, settings)
    voxel_counts = None if row_voxel_counts is None else matrix.arrange_values(row_voxel_counts)
    return np.concatenate(
        [
            compute_volume_adjusted_icc(
                matrix.get_values(columns[block]),
                volumes,
                comparison.form,
                voxel_count=voxel_counts,
                sites=get_sites(matrix.lesions),
            )
            for block in iterate_column_blocks(matrix)
            if block.start < len(columns)
        ]
    )


def _get_voxel_counts(table: FeatureTable, settings: Settings) -> pd.Series | None:
    """Return the number of voxels from which each row's features were computed, if it is known."""
    rows = table.rows
    voxel_volumes = table.get_reading_property("voxel_volume_mm3", rows)
    if voxel_volumes is not None and not settings.extraction.resampling:
        return rows["volume_mm3"] / voxel_volumes
    # Energy is the sum of the squared intensities, and RootMeanSquared the root of their mean.
    energy = table.get_feature_values(["original_firstorder_Energy"], rows)
    root_mean_square = table.get_feature_values(["original_firstorder_RootMeanSquared"], rows)
    if energy is not None and root_mean_square is not None:
        return energy / root_mean_square**2
    if "voxel_count" in rows and table.readings is None:
        return rows["voxel_count"]
    return None


def _run_leave_one_out(
    table: FeatureTable, comparison: Comparison, is_needed: NDArray[np.bool_], settings: Settings
) -> LeaveOneOutResult:
    """Return the result for every column. Those where `is_needed` is false have no change."""
    matrix, columns = build_comparison_matrix(table, comparison), np.flatnonzero(is_needed)
    subjects, verdicts_without = np.full((2, len(is_needed)), "", dtype=object)
    for block in iterate_column_blocks(matrix):
        if block.start < len(columns):
            _, subjects[columns[block]], verdicts_without[columns[block]] = run_leave_one_out(
                matrix.get_values(columns[block]),
                subjects=list(matrix.lesions["subject"]),
                form=comparison.form,
                confidence=settings.confidence,
                threshold=settings.threshold,
                seed=settings.seed,
                sites=get_sites(matrix.lesions),
            )
    return LeaveOneOutResult(
        verdicts_without != "", subjects.astype(str), verdicts_without.astype(str)
    )


def _compute_influences(
    verdicts: pd.DataFrame, table: FeatureTable, deciding: _Evaluations, settings: Settings
) -> list[LeaveOneOutResult]:
    """Run the leave-one-out analysis of each comparison, for the verdicts that can still change.

    A feature that fails one comparison without any one subject fails regardless of the others.
    """
    is_needed = (verdicts["rule"] == "").to_numpy()
    is_not_robust = (verdicts["verdict"] == NOT_ROBUST).to_numpy()
    failures = [compute_effective_verdicts(rows) == NOT_ROBUST for _, rows in deciding]
    influences = {}
    for index in sorted(range(len(deciding)), key=lambda index: -failures[index].sum()):
        influences[index] = _run_leave_one_out(table, deciding[index][0], is_needed, settings)
        is_needed = is_needed & ~(is_not_robust & failures[index] & ~influences[index].flips)
    return [influences[index] for index in range(len(deciding))]


def _find_influential_subjects(
    verdicts: pd.DataFrame, table: FeatureTable, deciding: _Evaluations, settings: Settings
) -> dict[str, NDArray[np.str_]]:
    """Return, per feature, a subject whose removal changes its verdict, and the new verdict.

    A verdict that a rule set does not follow from an interval, so it has no such subject.
    """
    influences = _compute_influences(verdicts, table, deciding, settings)
    verdict, has_no_rule = verdicts["verdict"].to_numpy(str), (verdicts["rule"] == "").to_numpy()
    flipped_by = verdict_without = np.full(len(verdict), "")
    for candidate in influences:
        severities = []
        for (_, rows), influence in zip(deciding, influences, strict=True):
            is_changed = influence.flips & (influence.subject == candidate.subject)
            is_changed &= (rows["rule"] == "").to_numpy()
            new_verdicts = np.where(is_changed, influence.verdict_without, rows["verdict"])
            effective = compute_effective_verdicts(
                rows[["counts", "icc"]].assign(verdict=new_verdicts), settings.threshold
            )
            severities.append(pd.Index(VERDICTS).get_indexer(pd.Index(effective)))
        worst = np.array(VERDICTS)[np.min(severities, axis=0)]
        is_flipped = candidate.flips & (worst != verdict) & (flipped_by == "") & has_no_rule
        flipped_by = np.where(is_flipped, candidate.subject, flipped_by)
        verdict_without = np.where(is_flipped, worst, verdict_without)
    return {"flipped_by": flipped_by, "verdict_without": verdict_without}


def _compute_required_sample_size(
    verdicts: pd.DataFrame, deciding: _Evaluations, settings: Settings
) -> pd.Series:
    """Return the number of subjects that would resolve each indeterminate verdict.

    A feature fails as soon as one source fails, and passes only when every source passes.
    """
    size_to_fail = size_to_pass = np.full(len(verdicts), np.nan)
    can_pass = verdicts["rule"].isin(["", DEPENDS_ON_READER_DICE]).to_numpy()
    for comparison, rows in deciding:
        if comparison.verdict_role == "for_robust":
            can_pass = can_pass & ~(rows["icc"] < settings.threshold).to_numpy()
    is_resolvable = (verdicts["verdict"] == INDETERMINATE) & (verdicts["rule"] != INTENSITY_SCALE)
    for comparison, rows in deciding:
        is_failing = (rows["icc"] < settings.threshold) & (rows["verdict"] == INDETERMINATE)
        counts_to_fail = is_failing.to_numpy() & (comparison.verdict_role != "for_robust")
        counts_to_pass = can_pass & (comparison.verdict_role != "if_not_robust")
        # The search is slow, so it is skipped where its result would not be used.
        is_needed = is_resolvable.to_numpy() & (counts_to_fail | counts_to_pass)
        needed_rows, sizes = rows[is_needed], np.full(len(rows), np.nan)
        sizes[is_needed] = compute_required_sample_size(
            *(needed_rows[name].to_numpy(float) for name in ("icc", "ci_low", "ci_high")),
            subjects=needed_rows["subjects"],
            k=needed_rows["k"],
            shift_share=needed_rows["shift_share"],
            form=comparison.form,
            confidence=settings.confidence,
            threshold=settings.threshold,
        )
        size_to_fail = np.fmin(size_to_fail, np.where(counts_to_fail, sizes, np.nan))
        size_to_pass = np.fmax(size_to_pass, np.where(counts_to_pass, sizes, np.nan))
    required = pd.Series(np.where(np.isnan(size_to_fail), size_to_pass, size_to_fail))
    return required.where(np.isfinite(required)).astype("Int64")


def _cluster_features(
    values: NDArray[np.float64], verdicts: pd.DataFrame, max_correlation: float
) -> dict[str, NDArray[np.generic]]:
    """Cluster each binning's features. Robust ones represent first, then the highest `ci_low`."""
    _, binning_count, feature_count = values.shape
    if feature_count > MAX_CLUSTERED_FEATURES:
        return {}
    # `ci_low` is at most 1, so adding 1 to a robust feature's ranks it above all others.
    scores = verdicts["ci_low"] + (verdicts["verdict"] == ROBUST)
    score_matrix = scores.to_numpy(float).reshape(binning_count, feature_count)
    clusters = [
        cluster_by_representative(
            values[:, binning], score_matrix[binning], max_correlation=max_correlation
        )
        for binning in range(binning_count)
    ]
    cluster, representative = map(np.concatenate, zip(*clusters, strict=True))
    return {"cluster": cluster, "representative": representative}
