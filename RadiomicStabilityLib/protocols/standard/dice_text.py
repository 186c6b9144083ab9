"""The sentences of the summary, the report and methods.md on the assumed reader agreement."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from RadiomicStabilityLib.protocols.standard.dice_tables import TABLE_NAME
from RadiomicStabilityLib.protocols.standard.reader_agreement import (
    ReaderAgreement,
    resolve_reader_agreement,
)
from RadiomicStabilityLib.protocols.standard.settings import StandardSettings
from RadiomicStabilityLib.report.queries import get_primary_table, has_verdicts
from RadiomicStabilityLib.report.section import ProtocolSection
from RadiomicStabilityLib.report.text.formatting import IS, format_count, format_span, join_words
from RadiomicStabilityLib.study.analysis.aggregation import DEPENDS_ON_READER_DICE
from RadiomicStabilityLib.study.analysis.context import AnalysisContext
from RadiomicStabilityLib.study.storage.result import Result


def describe_reader_agreement(
    context: AnalysisContext, settings: StandardSettings
) -> Iterator[str]:
    """Yield the sentences of methods.md on the simulated readers' Dice and its effect."""
    agreement = resolve_reader_agreement(settings, context.plan.rater_dice)
    if not agreement:
        return
    dice_phrase = _format_dice(agreement, context.cohort_statistics)
    yield f"The mean Dice between two of them was {dice_phrase}."
    if TABLE_NAME in context.tables:
        yield (
            f"Another {agreement.range_reader_count} readers were simulated at a mean Dice of "
            f"{' and as many at '.join(f'{dice:g}' for dice in agreement.range_dices)}."
        )
        counts = context.tables[TABLE_NAME]
        primary_counts = counts[counts["binning"] == context.table.binnings[0]]
        yield (
            "With simulated readers among the sources used for selection, the number of robust "
            "features would be "
            f"{_format_counts(primary_counts)}."
        )
        yield (
            "A feature's minimum reader Dice was the lowest at which it was robust, with the "
            "ICC's lower bound interpolated linearly between the simulated values."
        )


def describe_result(result: Result, settings: StandardSettings) -> ProtocolSection:
    """Return the findings and cautions on the simulated readers of `result`."""
    cohort_statistics = result.metadata.cohort
    rater_dice = cohort_statistics.get("rater_dice", {}).get("dice")
    agreement = resolve_reader_agreement(settings, rater_dice)
    findings, roles = [], set()
    if has_verdicts(result):
        stability = get_primary_table(result, "stability").dropna(subset="icc")
        roles = set(stability.loc[stability["source"] == "contour", "counts"])
    if agreement:
        dice = _format_dice(agreement, cohort_statistics)
        findings.append(f"Simulated readers agree by a mean Dice of {dice}.")
        if "for_robust" in roles:
            findings = [_describe_unknown_dice(result, agreement)]
        if TABLE_NAME in result.table_names:
            counts = _format_counts(get_primary_table(result, TABLE_NAME))
            condition = (
                "They are not used for selection. If they also were,"
                if roles == {"no"}
                else "By the simulated readers,"
            )
            findings.append(f"{condition} the number of robust features would be {counts}.")
    validated = "lung nodules and prostate lesions" if agreement else "lung nodules"
    caution = f"Verdicts on contours come from simulated readers, validated on {validated} only."
    return ProtocolSection(
        findings=[" ".join(findings)] if findings else [],
        cautions=[caution] if roles - {"no"} else [],
    )


def _describe_unknown_dice(result: Result, agreement: ReaderAgreement) -> str:
    low, high = agreement.range_dices
    verdicts = get_primary_table(result, "verdicts")
    count = verdicts.loc[verdicts["rule"] == DEPENDS_ON_READER_DICE, "feature"].nunique()
    dependent = f", and {format_count(count, 'feature', IS)} indeterminate for that reason"
    return (
        f"Your readers' agreement is not known, so a robust feature must hold for a mean Dice from "
        f"{low:g} to {high:g}{dependent if count else ''}. Set reader_dice, or add a second rater "
        "for ten lesions."
    )


def _format_dice(agreement: ReaderAgreement, cohort_statistics: Mapping[str, Any]) -> str:
    if agreement.basis != "raters":
        basis = "as specified" if agreement.basis == "setting" else "by assumption"
        return f"{agreement.dice:g}, {basis}"
    measured = cohort_statistics["rater_dice"]
    lesions = format_count(measured["lesion_count"], "training lesion")
    if measured["dice"] == agreement.dice:
        return f"{agreement.dice:g}, as measured between the raters of {lesions}"
    return (
        f"{agreement.dice:g}, the model's limit, against {measured['dice']:g} between the raters "
        f"of {lesions}"
    )


def _format_counts(counts: pd.DataFrame) -> str:
    """Return the robust count at each Dice, as a range if it differs between groups."""
    return join_words(
        f"{format_span(values)} at {'' if index else 'a Dice of '}{dice:g}"
        for index, (dice, values) in enumerate(counts.groupby("reader_dice")["robust"])
    )
