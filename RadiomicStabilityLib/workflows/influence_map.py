"""The sensitivity of each feature to the contour at each patch of one lesion's surface."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.features.extraction import compile_engine
from RadiomicStabilityLib.imaging.read import ImageSource
from RadiomicStabilityLib.keywords import (
    CaseOptions,
    StrPath,
)
from RadiomicStabilityLib.perturb.recipe import VariantPlan
from RadiomicStabilityLib.perturb.surface_patch import (
    PatchDisplacement,
    compute_patch_centers,
    find_nearest_centers,
)
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.protocols.base import CohortStatistics, StudyProtocol
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.cohort import Cohort
from RadiomicStabilityLib.study.execution.cohort_statistics import (
    compute_cohort_statistics,
    make_partials_function,
)
from RadiomicStabilityLib.study.execution.executors import SerialExecutor
from RadiomicStabilityLib.study.execution.lesion_task import LesionRun
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    merge_settings_sources,
)
from RadiomicStabilityLib.study.inputs.single_case import (
    build_single_case_cohort,
    pair_masks_with_segments,
)
from RadiomicStabilityLib.study.plan import ExtractionPlan
from RadiomicStabilityLib.study.storage.record import LesionRecord
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.workflows.arguments import (
    open_result,
    validate_argument_types,
)

POSITION_COLUMNS = ["l", "p", "s"]
_PROGRESS_STAGE = "Displacing surface patches"


@dataclass(frozen=True)
class InfluenceMap:
    """The change of each feature when one surface patch moves outward (bump) or inward (dent).

    Attributes
    ----------
    patches : pandas.DataFrame
        One row per patch: its center `l`, `p`, `s` in mm, and its `added_mm3` and `removed_mm3`.
    baseline : pandas.DataFrame
        One row per `binning`, with the features of the original contour.
    changes : pandas.DataFrame
        One row per `patch`, `change` and `binning`, with each feature minus its baseline.
    depth_mm : float
        The distance by which each patch was moved.
    """

    patches: pd.DataFrame
    baseline: pd.DataFrame
    changes: pd.DataFrame
    depth_mm: float

    def influence(self, feature: str, binning: str | None = None) -> NDArray[np.float64]:
        """Return the larger absolute change of a feature, from bump or dent, at each patch.

        Parameters
        ----------
        feature : str
            The feature's name.
        binning : str, optional
            The binning's label. By default, the primary binning.

        Returns
        -------
        numpy.ndarray
            One value per patch, in the feature's units.

        Raises
        ------
        InputError
            If the map has no such feature or binning.
        """
        binning = binning or self.baseline["binning"].iloc[0]
        rows = self.changes[self.changes["binning"] == binning]
        if rows.empty or feature not in self.baseline.columns[1:]:
            raise InputError(f"the influence map has no feature {feature!r} at {binning!r}")
        return rows[feature].abs().groupby(rows["patch"]).max().to_numpy(float)

    def patch_at(self, points: ArrayLike) -> NDArray[np.intp]:
        """Return the patch to which each point belongs.

        Parameters
        ----------
        points : array-like of shape (n, 3)
            LPS coordinates in mm, such as the vertices of the surface.

        Returns
        -------
        numpy.ndarray
            The index of the nearest patch, for each point.
        """
        return find_nearest_centers(self.patches[POSITION_COLUMNS], points)


@validate_argument_types
def influence_map(
    image: ImageSource,
    mask: ImageSource,
    *,
    segment: str | int | None = None,
    frame: int | None = None,
    patches: int = 48,
    depth_mm: float = 2.0,
    like: StrPath | Result | None = None,
    settings: FileOrMapping | None = None,
    progress: Progress | None = None,
    **options: Unpack[CaseOptions],
) -> InfluenceMap:
    """Measure how much each feature changes when one patch of the contour is displaced.

    Parameters
    ----------
    image, mask, segment, frame
        As for `assess_case`, with a single mask.
    patches : int, default 48
        The number of patches into which the lesion's surface is divided.
    depth_mm : float, default 2.0
        The distance by which each patch is moved outward (a bump) and inward (a dent).
    like : str, path-like or Result, optional
        A finished case or study that supplies the settings that are not given.
    settings, progress, **options
        As for `run_study`.

    Returns
    -------
    InfluenceMap
        The patches, and the change of each feature at each patch.

    Raises
    ------
    InputError
        If an argument is invalid or the mask cannot be measured.
    """
    cohort = build_single_case_cohort(
        image, pair_masks_with_segments([mask], segment), None, None, frame
    )
    previous_result = None if like is None else open_result(like)
    protocol = resolve_protocol(merge_settings_sources(settings, options), previous_result)
    stored = previous_result.metadata.cohort if previous_result else {}
    cohort_statistics = stored if stored.keys() >= protocol.get_cohort_statistics().keys() else None
    with open_progress_display(progress) as progress_callback:
        return compute_influence_map(
            cohort, protocol, cohort_statistics, patches, depth_mm, progress_callback
        )


def compute_influence_map(
    cohort: Cohort,
    protocol: StudyProtocol[Any],
    cohort_statistics: CohortStatistics | None,
    patch_count: int,
    depth_mm: float,
    progress: Progress,
) -> InfluenceMap:
    """Extract features with the settings of `protocol`, under patch displacements only."""
    try:
        variants = _plan_variants(patch_count, depth_mm)
    except (TypeError, ValueError) as error:
        raise InputError(f"patches or depth_mm is invalid: {error}") from None
    if cohort_statistics is None:
        cohort_statistics, _ = compute_cohort_statistics(
            cohort,
            protocol.settings.build_base_plan({}),
            protocol.get_cohort_statistics(),
            make_partials_function(SerialExecutor(), progress),
        )
    plan = replace(
        protocol.build_plan(cohort_statistics), variants=variants, reextractions=(), extractors=()
    )
    if plan.region:
        raise InputError("an influence map is of the mask itself; remove `regions`")
    compile_engine(plan.extraction, lambda message: progress(message, 0, 0))
    progress(_PROGRESS_STAGE, 0, 1)
    record = LesionRun(cohort.lesions[0], plan).run()
    progress(_PROGRESS_STAGE, 1, 1)
    if record.entries[0].status != "ok":
        raise InputError(record.entries[0].cause)
    return _build_influence_map(record, plan, patch_count, depth_mm)


def _plan_variants(patch_count: int, mm: float) -> tuple[VariantPlan, ...]:
    template = PatchDisplacement(patch=0, patches=patch_count, mm=mm, outward=True)
    return tuple(
        VariantPlan(
            f"{name}_{patch}",
            name,
            replace(template, patch=patch, outward=is_outward),
            is_random=False,
        )
        for patch in range(patch_count)
        for name, is_outward in (("bump", True), ("dent", False))
    )


def _build_influence_map(
    record: LesionRecord, plan: ExtractionPlan, patch_count: int, depth_mm: float
) -> InfluenceMap:
    assert record.masks[0]
    centers = compute_patch_centers(record.masks[0], patch_count)
    variant_rows = slice(1, 1 + 2 * len(centers))
    status = np.array([entry.status for entry in record.entries])
    changes = np.full((len(status), *record.values.shape[1:]), np.nan)
    changes[status == "ok"] = record.values - record.values[0]
    volumes = np.array([entry.volume_mm3 for entry in record.entries])
    added_volumes, removed_volumes = np.abs(volumes[variant_rows] - volumes[0]).reshape(-1, 2).T
    features = list(plan.extraction.list_feature_names())
    binnings = pd.Index([binning.label for binning in plan.binnings], name="binning")
    index = pd.MultiIndex.from_product(
        [range(len(centers)), ["bump", "dent"], binnings], names=["patch", "change", "binning"]
    )
    rows = changes[variant_rows].reshape(len(index), -1)
    return InfluenceMap(
        patches=pd.DataFrame(centers, columns=POSITION_COLUMNS).assign(
            added_mm3=added_volumes, removed_mm3=removed_volumes
        ),
        baseline=pd.DataFrame(record.values[0], binnings, features).reset_index(),
        changes=pd.DataFrame(rows, index, features).reset_index(),
        depth_mm=depth_mm,
    )
