"""A bootstrap of subjects that several analyses share, and intervals for their differences."""

from __future__ import annotations

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from RadiomicStabilityLib.stats.anova import Anova
from RadiomicStabilityLib.stats.blocks import Block, compute_by_block
from RadiomicStabilityLib.stats.forms import IccForm, compute_icc_from_mean_squares, is_two_way
from RadiomicStabilityLib.stats.groups import Labels, LesionGroups
from RadiomicStabilityLib.stats.sites import Sites
from RadiomicStabilityLib.stats.subjects import SubjectClusters


def resample_error_ratios(
    values: ArrayLike,
    form: IccForm,
    *,
    subjects: Labels,
    cohort: SubjectClusters,
    sites: Labels | None = None,
) -> np.ndarray:
    """Return float[feature, sample]: 1 - ICC in each bootstrap sample, relative to the full sample.

    `values` is float[lesion, condition, feature]. The samples are drawn from `cohort`, which must
    contain all `subjects`, so they are the same for analyses of different lesions. The ratio is 1
    where either ICC is undefined.
    """
    groups, site_groups = LesionGroups(subjects), Sites(sites, len(subjects))
    cohort_indices = np.searchsorted(cohort.names, groups.names)
    is_resampled = np.ones((1, len(cohort.names)), dtype=bool)

    def sum_by_sample(terms: np.ndarray) -> np.ndarray:
        totals = np.zeros((*terms.shape[:2], len(cohort.names)))
        totals[..., cohort_indices] = groups.sum_by_group(terms)
        return cohort.sum_by_bootstrap_sample(totals, is_resampled)

    def resample_block(block: Block) -> np.ndarray:
        anova = Anova(block, site_groups, two_way=is_two_way(form))
        errors = 1 - compute_icc_from_mean_squares(anova.compute_mean_squares(sum_by_sample), form)
        return errors / (1 - compute_icc_from_mean_squares(anova.full_sample, form))

    ratios = compute_by_block(values, resample_block)
    return np.nan_to_num(np.concatenate(ratios), nan=1.0, posinf=np.inf)


def compute_simultaneous_intervals(
    samples: np.ndarray, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds, each [i, j], of statistic i minus statistic j.

    `samples` is [statistic, bootstrap sample]. These are the narrowest percentile intervals of one
    common level that contain all pairs' differences in a fraction `confidence` of the samples
    (Besag et al. 1995), so they also hold for a pair that was chosen from the data.
    """
    differences = samples[:, None] - samples
    # Pair (j, i) supplies the upper tail of pair (i, j).
    depths = scipy.stats.rankdata(differences, "max", axis=2).min(axis=(0, 1))
    excluded_count = math.floor((1 - confidence) * len(depths))
    lower_bounds = np.sort(differences, axis=2)[..., int(np.sort(depths)[excluded_count]) - 1]
    return lower_bounds, -lower_bounds.T
