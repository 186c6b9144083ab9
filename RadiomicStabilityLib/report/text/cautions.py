"""The cautions that change how a list of robust features should be read."""

from collections.abc import Iterator

import pandas as pd

from RadiomicStabilityLib.report.queries import get_primary_table
from RadiomicStabilityLib.report.text.formatting import (
    HAS,
    IS,
    WAS,
    format_count,
    join_words,
    strip_original_prefix,
)
from RadiomicStabilityLib.stats.verdicts import MIN_LESIONS, NOT_ROBUST, ROBUST
from RadiomicStabilityLib.study.analysis import rules
from RadiomicStabilityLib.study.analysis.aggregation import REAL_ICC_BELOW_THRESHOLD
from RadiomicStabilityLib.study.analysis.screening import COPIED_READING, INTENSITY_SCALE
from RadiomicStabilityLib.study.comparison import MIN_DECIDING_LESIONS
from RadiomicStabilityLib.study.storage.result import Result

VOLUME_CORRELATION = 0.8
"""A feature correlates with volume if its absolute rank correlation exceeds this."""
LARGE_SITE_EFFECT = 0.2
MAX_LISTED_NAMES = 4

_MAX_MISSING = f"{rules.MAX_MISSING_FRACTION:.0%}"
_RULE_SENTENCES = {
    REAL_ICC_BELOW_THRESHOLD: (
        "The ICC estimate of the real raters or sessions is below the threshold for {}, which "
        "therefore cannot be robust."
    ),
    rules.MISSING_VALUES: (
        f"There is no verdict for {{}}, because values are missing in over {_MAX_MISSING} of "
        "lesions."
    ),
    rules.FAILED_PERTURBATIONS: (
        f"There is no verdict for {{}}, because a perturbation failed in over {_MAX_MISSING} of "
        "lesions."
    ),
    rules.ONE_SUBJECT: "There is no verdict for {}, because the lesions belong to one subject.",
    rules.SINGLE_SLICE: (
        f"There is no verdict for {{}}, because 3D shape is undefined where over {_MAX_MISSING} of "
        "lesions are a single slice."
    ),
    rules.CONTOURS_UNTESTED: (
        "There is no verdict for {}, because no perturbation changed a contour."
    ),
    rules.INTENSITY_SCALE: (
        "Excluding the lesions on another intensity scale would make {} robust, which is not "
        "accepted. Correct those images and run the study again."
    ),
}


def generate_cautions(result: Result, verdicts: pd.DataFrame) -> Iterator[str]:
    """Yield each caution that applies to `verdicts`, which are those at the primary binning."""
    stability = get_primary_table(result, "stability")
    scope = " in some group" if verdicts["group"].nunique() > 1 else ""
    robust = verdicts[verdicts["verdict"] == ROBUST]
    if result.metadata.kind == "case":
        yield "The ICCs compare one patient's lesions, and describe this patient only."
    yield from _describe_displaced_masks(result)
    yield from _describe_exclusions(result)
    yield from _describe_sample_size(stability, scope)
    yield from _describe_contour_evidence(result, stability, robust)
    if "rule" in verdicts:
        for rule, sentence in _RULE_SENTENCES.items():
            if len(rows := verdicts[verdicts["rule"] == rule]):
                yield sentence.format(_format_features(rows) + scope)
    yield from _describe_site_effect(verdicts, robust)
    yield from _describe_influential_subjects(verdicts, scope)
    yield from _describe_volume_dependence(robust, result, scope)
    if "strata" in result.table_names:
        yield from _describe_failing_strata(get_primary_table(result, "strata"), robust)


def format_feature_names(verdicts: pd.DataFrame) -> str:
    """Return a phrase that lists the first features of `verdicts`."""
    return join_words(map(strip_original_prefix, verdicts["feature"].unique()), MAX_LISTED_NAMES)


def format_subject_names(table: pd.DataFrame) -> str:
    """Return a phrase that lists the first subjects of `table`."""
    return join_words(table["subject"].unique(), MAX_LISTED_NAMES)


def _format_features(verdicts: pd.DataFrame, noun: str = "feature") -> str:
    """Return a phrase such as `2 features (glcm_Id and glcm_Idm)`."""
    return f"{format_count(verdicts['feature'].nunique(), noun)} ({format_feature_names(verdicts)})"


def _describe_displaced_masks(result: Result) -> Iterator[str]:
    lesions = result.metadata.lesions
    if subjects := dict.fromkeys(lesion.subject for lesion in lesions if lesion.has_displaced_mask):
        yield (
            "A mask's grid is displaced from its image's in "
            f"{join_words(subjects, MAX_LISTED_NAMES)}. Check that the contours lie on the lesions."
        )


def _describe_exclusions(result: Result) -> Iterator[str]:
    if {"modality", "image_modality", "intensity_unit"} & set(
        map(str.casefold, result.metadata.by)
    ):
        yield "The images differ in modality or unit, so each kind is analyzed separately."
    if "exclusions" not in result.table_names:
        return
    exclusions = result.table("exclusions")
    if len(copies := exclusions[exclusions["reason"] == COPIED_READING]):
        yield (
            f"{format_count(len(copies), 'copied reading', WAS)} excluded, in "
            f"{format_subject_names(copies)}: a copy has the same values as another reading of its "
            "lesion. See exclusions.csv."
        )
    if len(subjects := exclusions.loc[exclusions["reason"] == INTENSITY_SCALE, "subject"].unique()):
        yield (
            f"{format_count(len(subjects), 'subject', HAS)} intensities on another scale than the "
            f"cohort's, which the ICCs exclude: {join_words(subjects)}. See exclusions.csv."
        )


def _describe_sample_size(stability: pd.DataFrame, scope: str) -> Iterator[str]:
    deciding = stability[stability["counts"] == "yes"]
    lesion_count = deciding.groupby(["group", "source", "condition"])["n"].max().min()
    if lesion_count < MIN_DECIDING_LESIONS:
        yield f"As few as {format_count(lesion_count, 'lesion', WAS)} compared{scope}. " + (
            f"With fewer than {MIN_LESIONS} lesions, there is no verdict."
            if lesion_count < MIN_LESIONS
            else f"With fewer than {MIN_DECIDING_LESIONS} lesions, intervals are wide and few "
            "features can pass."
        )


def _describe_contour_evidence(
    result: Result, stability: pd.DataFrame, robust: pd.DataFrame
) -> Iterator[str]:
    deciding = stability[(stability["counts"] == "yes") & stability["icc"].notna()]
    simulated_sources = set(deciding["source"]) & set(result.variants["source"])
    if "readings" in result.table_names and len(result.variants):
        readings = result.table("readings")
        if len(untestable := readings[readings["contour_testable"].eq(False).fillna(False)]):
            yield (
                f"Contours could not be tested in {format_count(len(untestable), 'lesion')} "
                f"({format_subject_names(untestable)}): the mask fills the image, or the image is "
                "blank outside it. Use the original images."
            )
    if len(robust) and set(deciding["source"]) == simulated_sources <= {"noise", "rescan"}:
        yield "Contours were not tested: these features are robust to acquisition only."
    if len(emptied := result.variants[result.variants["status"] == "emptied"]):
        yield (
            f"A perturbation emptied the mask in {format_subject_names(emptied)}. This mostly "
            "happens to small, unstable lesions, and losing them raises ICCs."
        )


def _describe_site_effect(verdicts: pd.DataFrame, robust: pd.DataFrame) -> Iterator[str]:
    if "site_effect" in verdicts and verdicts["site_effect"].notna().any():
        affected = robust[robust["site_effect"] > LARGE_SITE_EFFECT]
        yield "The ICCs are computed within sites." + (
            f" For {format_count(affected['feature'].nunique(), 'robust feature')}, over "
            f"{LARGE_SITE_EFFECT:.0%} of the variance is between sites: "
            f"{format_feature_names(affected)}."
            if len(affected)
            else ""
        )


def _describe_influential_subjects(verdicts: pd.DataFrame, scope: str) -> Iterator[str]:
    flipped = verdicts[verdicts["flipped_by"] != ""]
    if len(flipped):
        flip_counts, robust = (
            flipped["flipped_by"].value_counts(),
            flipped[flipped["verdict"] == ROBUST],
        )
        features = (
            f"{format_count(flipped['feature'].nunique(), 'feature')}{scope}, including "
            f"{_format_features(robust, 'robust feature')}"
            if len(robust)
            else f"{_format_features(flipped)}{scope}, none of them robust"
        )
        yield (
            f"Leaving out a single subject changes the verdict of {features}. The most "
            f"influential subject is {flip_counts.index[0]} "
            f"({format_count(flip_counts.iloc[0], 'verdict')})."
        )


def _describe_volume_dependence(robust: pd.DataFrame, result: Result, scope: str) -> Iterator[str]:
    correlated = robust[robust["volume_correlation"].abs() > VOLUME_CORRELATION]
    if len(correlated):
        # If other features have an adjusted ICC, a missing one means that volume explains all.
        adjusted_iccs = correlated["icc_without_volume"]
        if robust["icc_without_volume"].notna().any():
            adjusted_iccs = adjusted_iccs.fillna(0)
        failing = correlated[adjusted_iccs < result.settings["threshold"]]
        count = correlated["feature"].nunique()
        yield (
            f"{format_count(count, 'robust feature', ('correlates', 'correlate'))} with "
            f"volume{scope} (|r| > {VOLUME_CORRELATION}): {format_feature_names(correlated)}."
        ) + (
            f" With volume regressed out, {'none would' if count > 1 else 'it would not'} reach "
            "the threshold."
            if len(failing) == len(correlated)
            else f" With volume regressed out, {failing['feature'].nunique():,} would not reach "
            f"the threshold: {format_feature_names(failing)}."
            if len(failing)
            else ""
        )


def _describe_failing_strata(strata: pd.DataFrame, robust: pd.DataFrame) -> Iterator[str]:
    failing = strata[strata["verdict"] == NOT_ROBUST].merge(robust[["group", "feature"]])
    if len(failing):
        names = failing["stratum"]
        labels = (names + " lesions").where(failing["by"] == "size", "site " + names)
        counts = failing["feature"].groupby(labels, sort=False).nunique().items()
        phrases = (f"{count:,} in {label}" for label, count in counts)
        yield (
            f"{format_count(failing['feature'].nunique(), 'robust feature', IS)} not robust in a "
            f"part of the cohort ({join_words(phrases, MAX_LISTED_NAMES)}): "
            f"{format_feature_names(failing)}."
        )
