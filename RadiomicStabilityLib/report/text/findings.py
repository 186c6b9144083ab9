"""The opening of the report: the headline, findings, problems and cautions."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from RadiomicStabilityLib.report.queries import get_primary_table, has_verdicts
from RadiomicStabilityLib.report.section import ProtocolSection
from RadiomicStabilityLib.report.text.cautions import (
    format_feature_names,
    format_subject_names,
    generate_cautions,
)
from RadiomicStabilityLib.report.text.formatting import (
    HAS,
    IS,
    WAS,
    conjugate_verb,
    format_count,
    format_label,
    join_words,
    strip_original_prefix,
)
from RadiomicStabilityLib.report.text.labels import PROBLEM_LABELS
from RadiomicStabilityLib.report.text.protocol_findings import (
    describe_paper_verdicts,
    format_pass_count,
)
from RadiomicStabilityLib.report.text.sources import get_source_labels
from RadiomicStabilityLib.stats.verdicts import (
    INDETERMINATE,
    NOT_ROBUST,
    NOT_TESTED,
    ROBUST,
    UNDEFINED,
)
from RadiomicStabilityLib.study.analysis.aggregation import aggregate_verdicts
from RadiomicStabilityLib.study.cohort import LESION_KEY_COLUMNS
from RadiomicStabilityLib.study.storage.result import Result

LARGE_CV = 0.1


@dataclass(frozen=True)
class Summary:
    """A result's main sentences. Every field except `headline` is a list of sentences."""

    headline: str
    findings: list[str]
    problems: list[str]
    """The rows and perturbations that failed. Notes on the inputs are not among them."""
    cautions: list[str]


def build_summary(result: Result, section: ProtocolSection) -> Summary:
    """Return the sentences that describe `result` at its primary binning."""
    problems = list(_describe_problems(result))
    if not has_verdicts(result):
        headline, *findings = _describe_sensitivity(result)
        caution = "This is sensitivity, not reliability: an ICC needs several lesions."
        return Summary(headline, findings, problems, [caution])
    verdicts = get_primary_table(result, "verdicts")
    verdicts["limiting_source"] = get_source_labels(result, verdicts["limiting_source"])
    headline, *findings = (
        _describe_groups if verdicts["group"].nunique() > 1 else _describe_single_group
    )(verdicts)
    if verdicts["group"].nunique() == 1:
        findings.extend(describe_paper_verdicts(section, verdicts))
    if section.scaled_feature_count:
        headline = f"{headline.removesuffix('.')} at this binning and scale."
    findings.extend(_describe_signature(result))
    cautions = [*generate_cautions(result, verdicts), *section.cautions]
    return Summary(headline, findings, problems, cautions)


def count_robust_in_all_groups(verdicts: pd.DataFrame) -> int:
    """Return the number of features in `verdicts` that are robust in every group."""
    return int((verdicts["verdict"] == ROBUST).groupby(verdicts["feature"]).all().sum())


def describe_failed_perturbations(result: Result) -> str:
    """Return a sentence with the counts of failed perturbations by cause, or "" if none failed."""
    variants = result.variants
    failed = variants[variants["status"] != "ok"]
    if failed.empty:
        return ""
    causes = (
        f"{count:,} {PROBLEM_LABELS[str(status)].predicate}"
        for status, count in failed["status"].value_counts().items()
    )
    lesion_count = len(failed.drop_duplicates(LESION_KEY_COLUMNS))
    return (
        f"Of {format_count(len(variants), 'perturbed variant')}, {len(failed):,} "
        f"(in {format_count(lesion_count, 'lesion')}) {conjugate_verb(len(failed), WAS)} left out, "
        f"with no value substituted: {join_words(causes)}."
    )


def _describe_single_group(verdicts: pd.DataFrame) -> Iterator[str]:
    robust, features = (
        verdicts[verdicts["verdict"] == ROBUST],
        format_count(len(verdicts), "feature"),
    )
    if len(robust):
        yield f"Keep {len(robust):,} of {features}."
    elif verdicts["verdict"].isin([UNDEFINED, NOT_TESTED]).all():
        yield f"None of the {features} has a verdict."
    else:
        yield f"None of the {features} is shown to be robust."
    if len(robust) > 1 and "cluster" in robust:
        cluster_count = robust["cluster"].nunique()
        representatives = robust.sort_values(
            "ci_low", ascending=False, kind="stable"
        ).drop_duplicates("cluster")
        yield (
            f"Each of the {cluster_count:,} is in a separate correlation cluster."
            if cluster_count == len(robust)
            else f"The {len(robust):,} form {format_count(cluster_count, 'correlation cluster')}, "
            f"represented by {format_feature_names(representatives)}."
        )
    yield from _describe_limits(verdicts)


def _describe_limits(verdicts: pd.DataFrame) -> Iterator[str]:
    by_verdict = dict(list(verdicts.groupby("verdict")))
    if (failed := by_verdict.get(NOT_ROBUST)) is not None:
        sources = _format_limiting_sources(failed)
        yield f"{format_count(len(failed), 'feature', IS)} not robust, limited by {sources}."
    if (indeterminate := by_verdict.get(INDETERMINATE)) is not None:
        yield (
            f"{format_count(len(indeterminate), 'feature', IS)} indeterminate, limited by "
            f"{_format_limiting_sources(indeterminate)}."
            f"{_format_required_sample_size(indeterminate['subjects_needed'])}"
        )
    if (undefined := by_verdict.get(UNDEFINED)) is not None:
        reason = undefined["reason"].mode().iloc[0]
        qualifier = "; most often" if undefined["reason"].nunique() > 1 else ""
        yield f"{format_count(len(undefined), 'feature', HAS)} no verdict{qualifier}: {reason}."
    if (untested := by_verdict.get(NOT_TESTED)) is not None:
        yield (
            f"{format_count(len(untested), 'feature', WAS)} changed by no source used for "
            "selection."
        )


def _format_limiting_sources(verdicts: pd.DataFrame) -> str:
    counts = verdicts["limiting_source"].value_counts()
    return join_words(
        f"{name} ({count:,})" if len(counts) > 1 else str(name) for name, count in counts.items()
    )


def _format_required_sample_size(sizes: pd.Series) -> str:
    median_size = sizes.sort_values().iloc[(len(sizes) - 1) // 2]
    if pd.isna(median_size):
        return ""
    target = "decide it" if len(sizes) == 1 else "decide half of them"
    size = format_count(median_size, "subject")
    return f" At these ICCs, the required sample size to {target} is about {size}."


def _describe_groups(verdicts: pd.DataFrame) -> Iterator[str]:
    robust_counts = (verdicts["verdict"] == ROBUST).groupby(verdicts["group"], sort=False).sum()
    yield format_pass_count(verdicts, verdicts["verdict"] == ROBUST, IS, "robust")
    max_group, min_group = robust_counts.sort_values(ascending=False, kind="stable").index[[0, -1]]
    low, high = robust_counts[min_group], robust_counts[max_group]
    span = f"from {low:,} ({min_group}) to {high:,} ({max_group})" if low < high else f"{high:,}"
    yield f"Groups are analyzed separately. The number to keep in each is {span}."
    limited = verdicts[verdicts["verdict"].isin([NOT_ROBUST, INDETERMINATE])]
    if len(limited):
        yield (
            f"Over all groups, {format_count(len(limited), 'verdict', IS)} not robust or "
            f"indeterminate, limited by {_format_limiting_sources(limited)}."
        )


def _describe_signature(result: Result) -> Iterator[str]:
    if "signature" in result.table_names:
        rows = result.table("signature").assign(feature="score", binning="")
        worst = aggregate_verdicts(
            rows[rows.columns.difference(["group"])], result.settings["threshold"]
        )
        (row,) = worst.assign(
            source=get_source_labels(result, worst["limiting_source"])
        ).itertuples()
        detail = "" if pd.isna(row.icc) else f", with an ICC of {row.icc:.3f} under {row.source}"
        yield f"At its worst, your signature's score is {format_label(str(row.verdict))}{detail}."


def _describe_sensitivity(result: Result) -> Iterator[str]:
    table = get_primary_table(result, "sensitivity")
    perturbed = table[table["source"] != "binning"]
    table = perturbed if len(perturbed) else table
    table = table.assign(source=get_source_labels(result, table["source"]))
    with_cv = table.dropna(subset="cv")
    if with_cv.empty:
        yield "No feature has a coefficient of variation; the table gives their ranges."
        return
    worst = with_cv.sort_values("cv", ascending=False, kind="stable").drop_duplicates("feature")
    sensitive = worst[worst["cv"] > LARGE_CV]
    yield (
        f"{len(worst) - len(sensitive):,} of {format_count(len(worst), 'feature')} vary by "
        f"{LARGE_CV:.0%} or less in this lesion."
    )
    yield (
        "A feature's variation is its largest coefficient of variation (CV) under "
        f"{join_words(table['source'].unique())}."
    )
    if len(sensitive):
        sources = _format_limiting_sources(sensitive.rename(columns={"source": "limiting_source"}))
        subject = format_count(len(sensitive), "feature", ("varies", "vary"))
        yield f"{subject} more, most of all under {sources}."
        yield (
            "The most sensitive: "
            f"{join_words(map(strip_original_prefix, sensitive['feature'].head(3)))}."
        )
    if no_cv_count := table["feature"].nunique() - len(worst):
        yield (
            f"{format_count(no_cv_count, 'more feature', HAS)} no CV, which needs positive values "
            "on a ratio scale. The table gives the range."
        )
    if "projected_icc" in table:
        min_iccs, threshold = (
            table.groupby("feature")["projected_icc"].min(),
            result.settings["threshold"],
        )
        yield (
            f"Projected onto the reference study, {(min_iccs >= threshold).sum():,} of "
            f"{format_count(min_iccs.count(), 'feature')} would have an ICC of {threshold:g} or "
            "more."
        )


def _describe_problems(result: Result) -> Iterator[str]:
    if failed_count := result.failed_rows:
        rows = format_count(failed_count, "row")
        subjects = format_subject_names(
            result.problems.query("kind == 'row_failed' and subject != ''")
        )
        yield (
            f"{rows} of the manifest failed, and {conjugate_verb(failed_count, IS)} left out"
            f"{': ' if subjects else ''}{subjects}."
        )
    if failures := describe_failed_perturbations(result):
        yield failures
