"""The `retest` protocol's part of the report and of methods.md."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from RadiomicStabilityLib.protocols.retest.figures import build_figures
from RadiomicStabilityLib.protocols.retest.settings import BIN_COUNT, RetestSettings
from RadiomicStabilityLib.protocols.retest.tables import OUTLIER, SELECTED
from RadiomicStabilityLib.report.queries import (
    filter_primary_binning,
    get_primary_table,
    has_verdicts,
)
from RadiomicStabilityLib.report.section import ProtocolSection, Publication, SummaryTable
from RadiomicStabilityLib.report.text.formatting import (
    IS,
    format_count,
)
from RadiomicStabilityLib.report.text.protocol_findings import (
    describe_each_group,
    format_pass_count,
)
from RadiomicStabilityLib.stats.verdicts import NOT_ROBUST, ROBUST
from RadiomicStabilityLib.study.analysis.context import AnalysisContext
from RadiomicStabilityLib.study.storage.result import Result

PUBLICATION = Publication(
    "Thrussell et al.",
    "Thrussell I, et al. Conference abstract on the correlation and repeatability of radiomic "
    "features in ADC maps of 27 retroperitoneal soft-tissue sarcomas. For the authors' related "
    "article, see Front Oncol 2022;12:899180. doi:10.3389/fonc.2022.899180",
)

_TABLES = (
    SummaryTable(
        "retest_subset",
        "The selected features",
        "The CoVs are fractions of the mean. The verdict is that of the ICC's confidence interval.",
        {
            "feature": "Feature",
            "binning": "Binning",
            "cluster": "Cluster",
            "icc": "ICC",
            "within_cov": "Within-subject CoV",
            "between_cov": "Between-subject CoV",
            "verdict": "Verdict",
        },
    ),
)


def describe_result(result: Result, settings: RetestSettings) -> ProtocolSection:
    """Return the protocol's findings, terms, figures and tables for `result`."""
    if not has_verdicts(result):
        return ProtocolSection(publication=PUBLICATION)
    verdicts = get_primary_table(result, "verdicts")
    return ProtocolSection(
        publication=PUBLICATION,
        question="Which small set of features is repeatable between two scans, without repeating "
        "each other's information?",
        headline=format_pass_count(
            verdicts,
            verdicts["paper_verdict"] == SELECTED,
            IS,
            "selected as the most repeatable of a cluster",
            by_paper=True,
        ),
        findings=list(describe_each_group(result, "retest_repeatability", _describe_subset)),
        terms={
            "Cluster": "Features that correlate in the first scan, with a mean r² of about "
            f"{settings.cluster_r2:g} or more. The feature table's correlation clusters are "
            "formed by another rule.",
            "CoV": "The coefficient of variation: the SD within or between subjects, divided by "
            "the mean.",
            "Selected": "Of a cluster's features of one type, the one with a low within-subject "
            "CoV and the highest between-subject CoV. The others are redundant.",
            "Outlier": "A feature that would be selected, but whose ICC depends on one subject.",
        },
        build_figures=partial(build_figures, result),
        tables=_TABLES,
    )


def describe_methods(context: AnalysisContext, settings: RetestSettings) -> Iterator[str]:
    """Yield the sentences of methods.md on the protocol's perturbations and rules."""
    if not settings.binnings and context.table.binnings == tuple(
        binning.label for binning in context.plan.binnings
    ):
        yield (
            f"The bin width was the intensity range divided by {BIN_COUNT}, rounded to two "
            "significant digits."
        )
    if not context.groups:
        return
    tolerance_unit = (
        "%" if settings.cov_relative else " percentage point" + "s" * (settings.cov_within != 0.01)
    )
    yield (
        "Following Thrussell et al., features of the first scan were clustered by average "
        f"linkage at a Pearson r² of {settings.cluster_r2:g}. For each type of feature "
        "(shape, first order, texture or other) in each cluster, the one with the "
        "greatest between-subject coefficient of variation "
        "(CoV) was picked from those whose within-subject CoV was within "
        f"{100 * settings.cov_within:g}{tolerance_unit} of the lowest. A picked feature was "
        "left out if one subject was an outlier on either axis of its Bland-Altman plot "
        f"(Grubbs' test at {settings.outlier_significance:g}) and "
        f"moved its ICC by over {settings.outlier_icc_change:g}. This rule sets no lowest ICC."
    )


def _describe_subset(result: Result, repeatability: pd.DataFrame) -> Iterator[str]:
    rows = filter_primary_binning(result, repeatability)
    subset = rows.loc[rows["paper_verdict"] == SELECTED, "verdict"]
    if len(subset):
        yield (
            "The paper's rule, which sets no lowest ICC, picks "
            f"{format_count(len(subset), 'feature')} (retest_subset.csv): "
            f"{(subset == ROBUST).sum():,} robust and {(subset == NOT_ROBUST).sum():,} not robust "
            "by the interval."
        )
    if outlier_count := (rows["paper_verdict"] == OUTLIER).sum():
        yield f"It excludes {outlier_count:,} more, whose ICC depends on one subject."
