"""The display names and cell formats that the report, the terminal and the Slicer module share.

Importing this module needs only the standard library.
"""

import math
import re
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

from RadiomicStabilityLib.report.text.formatting import format_label, strip_original_prefix

SOURCE_LABELS = {
    "automatic": "an automatic rater",
    "binning": "binnings",
    "chain": "chains of perturbations",
    "contour": "simulated readers",
    "dilation": "dilated masks",
    "erosion": "eroded masks",
    "manual_rater": "manual raters alone",
    "margin": "changed margins",
    "margin_error": "margin errors",
    "noise": "added noise",
    "rater": "raters",
    "reader_agreement": "simulated readers across the Dice range",
    "rescan": "simulated rescans",
    "rotation": "rotated masks",
    "session": "repeated sessions",
    "smoothing": "smoothed masks",
    "translation": "shifted masks",
    "volume": "changed mask volumes",
    "voxel_size": "changed voxel sizes",
}
"""Each source of variation, as a phrase within a sentence."""

VERDICT_ROLE_LABELS = {
    "yes": "yes",
    "no": "no",
    "if_not_robust": "only to lower a verdict",
    "for_robust": "only to pass",
}
"""Whether a comparison is used for selection, by its value in the column `counts`."""


class ProblemLabel(NamedTuple):
    """The wording of one kind of problem."""

    plural: str
    """As in `failed rows: 3`."""
    predicate: str
    """As in `3 left an empty mask`."""


PROBLEM_LABELS = {
    "row_failed": ProblemLabel("failed rows", "failed"),
    "emptied": ProblemLabel("emptied variants", "left an empty mask"),
    "unchanged": ProblemLabel("unchanged variants", "changed nothing"),
    "off_image": ProblemLabel("variants off the image", "moved off the image"),
    "not_measured": ProblemLabel("variants that could not be measured", "could not be measured"),
    "note": ProblemLabel("notes", "has a note"),
}
"""By the column `kind` of problems.csv, most serious first."""

TABLE_TITLES = {
    "verdicts": "Verdict per feature",
    "models": "Outcome models",
    "robust_models": "Outcome models of robust features",
    "signature": "Signature",
    "strata": "Verdicts by site and size",
    "stability": "ICC per source",
    "sensitivity": "Sensitivity",
    "selected": "Robust features",
    "features": "Feature values",
    "variants": "Perturbations",
    "cases": "Cases",
    "problems": "Problems and notes",
}
"""The main tables, in display order."""


class ColumnHeading(NamedTuple):
    """The title of a column, and the sentence that explains it."""

    title: str
    description: str = ""


_COLUMN_HEADINGS = {
    "subject": ("Subject", ""),
    "lesion": ("Lesion", ""),
    "problem": ("Problem", "The failure or the note."),
    "delineation": ("Delineation", "The contours that the model was trained and tested on."),
    "feature": ("Feature", "The feature class and name, as in pyradiomics."),
    "by": ("Split by", "Site, or thirds of the lesions by volume."),
    "stratum": ("Stratum", "The site or size range to which the analysis is restricted."),
    "verdict": ("Verdict", "Robust if the whole confidence interval reaches the threshold."),
    "cv": ("CV", "The SD as a fraction of the mean. Empty if the feature has no true zero."),
    "kept_cv": ("Kept CV", "The CV in the result that was kept for comparison."),
    "projected_icc": ("Projected ICC", "The ICC if the reference study's lesions all varied so."),
    "icc": ("ICC", "The fraction of the variance that lies between lesions. 1 is best."),
    "ci_low": ("CI low", "The lower bound of the ICC's confidence interval."),
    "ci_high": ("CI high", "The upper bound of the ICC's confidence interval."),
    "limiting_source": ("Limited by", "The source of variation that decides the verdict."),
    "min_reader_dice": ("Min. reader Dice", "The lowest reader agreement at which it is robust."),
    "tolerance_mm": ("Tolerance (mm)", "The margin error at which the ICC falls too low."),
    "tolerance_reached": ("Limit found", "If not, it tolerates the largest error that was tried."),
    "volume_correlation": ("Correlation with volume", "Spearman's r with the lesion's volume."),
    "icc_without_volume": ("ICC without volume", "The ICC after volume is regressed out."),
    "smallest_detectable_change": (
        "Smallest detectable change",
        "A larger change in one lesion exceeds the error, at 95%. In the feature's units.",
    ),
    "flipped_by": ("Influential subject", "A subject whose exclusion changes the verdict."),
    "verdict_without": ("Verdict without them", "The verdict if that subject is excluded."),
    "subjects_needed": (
        "Required sample size",
        "The number of subjects that would decide an indeterminate verdict, at this ICC.",
    ),
    "cluster": ("Cluster", "Features that rank the lesions alike form a correlation cluster."),
    "representative": ("Representative", "Whether it has its cluster's highest lower bound."),
    "auc": ("AUC", "The area under the ROC curve, on the test lesions."),
    "auc_low": ("AUC low", "The lower bound of the AUC's confidence interval."),
    "auc_high": ("AUC high", "The upper bound of the AUC's confidence interval."),
    "delong_p": ("DeLong p", "Whether the AUC differs from that of the original contours."),
    "changed_share": ("Change risk group", "The fraction of patients who ever cross the cutoff."),
    "crossing_share": ("Crossings", "The fraction of single measurements that cross the cutoff."),
    "baseline": ("Baseline", "The value on the unperturbed contour."),
    "kept_baseline": ("Kept baseline", "The baseline in the result that was kept for comparison."),
    "baseline_change": ("Change", "The baseline minus the kept baseline."),
    "low": ("Lowest", "The lowest value under this source of variation."),
    "high": ("Highest", "The highest value under this source of variation."),
    "sd": ("SD", "The standard deviation under this source of variation."),
}
_PERCENT_COLUMNS = ("cv", "kept_cv", "changed_share", "crossing_share", "lost_share")
_BOUNDED_WORDS = {"icc", "ccc", "ci", "auc", "correlation", "dice", "jaccard"}


def format_title(name: str) -> str:
    """Return an identifier such as `median_icc` as a title."""
    words = format_label(name).capitalize()
    return re.sub(r"(?i)\b(icc|ccc|auc|sd|cv|ci)\b", lambda match: match[0].upper(), words)


def get_source_title(source: str) -> str:
    """Return the title of a source of variation, or of the variant `original`."""
    label = "baseline" if source == "original" else SOURCE_LABELS.get(source, source)
    return format_title(label.removeprefix("an "))


def format_binning_title(binning: str) -> str:
    """Return a binning label such as `count=32` in words."""
    return re.sub(r"^count=(\d+)", r"\1 bins", binning).replace("width=", "bin width ")


def get_column_heading(column: str) -> ColumnHeading:
    """Return the heading of `column`. A name with capitals is a feature or a user's column."""
    title = format_title(column) if column.islower() else strip_original_prefix(column)
    return ColumnHeading(*_COLUMN_HEADINGS.get(column, (title,)))


def order_columns(columns: Iterable[str]) -> list[str]:
    """Return the main `columns` in display order, followed by the others in their own order."""
    ranks = {name: rank for rank, name in enumerate(_COLUMN_HEADINGS)}
    return sorted(columns, key=lambda name: ranks.get(name, len(ranks)))


_TEXT_FORMATTERS = {
    "feature": strip_original_prefix,
    "binning": format_binning_title,
    **dict.fromkeys(["verdict", "paper_verdict", "verdict_without"], format_title),
    **dict.fromkeys(["source", "limiting_source"], get_source_title),
}


def format_cell(column: str, value: Any) -> str:
    """Return `value` as it is displayed in `column`. A missing value gives an empty string."""
    import pandas as pd

    if pd.isna(value):
        return ""
    if isinstance(value, str):
        return _TEXT_FORMATTERS[column](value) if value and column in _TEXT_FORMATTERS else value
    if pd.api.types.is_bool(value):
        return "Yes" if value else "No"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    number = float(value)
    if column in _PERCENT_COLUMNS:
        return f"{number:.1%}"
    if math.isfinite(number) and (column == "subjects_needed" or 1e3 <= abs(number) < 1e7):
        return f"{number:.0f}"
    return f"{number:.3f}" if _BOUNDED_WORDS & set(column.split("_")) else f"{number:.4g}"
