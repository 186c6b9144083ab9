"""The `quantization` protocol's part of the report and of methods.md."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from RadiomicStabilityLib.protocols.quantization.figures import build_figures
from RadiomicStabilityLib.protocols.quantization.score import BEST_SCORE, SCORE_LIMITS
from RadiomicStabilityLib.protocols.quantization.settings import AUTOMATIC, QuantizationSettings
from RadiomicStabilityLib.report.queries import (
    add_group_column,
    get_primary_table,
    has_verdicts,
)
from RadiomicStabilityLib.report.section import ProtocolSection, Publication, SummaryTable
from RadiomicStabilityLib.report.text.formatting import (
    IS,
    conjugate_verb,
    format_numbers,
)
from RadiomicStabilityLib.report.text.labels import format_binning_title
from RadiomicStabilityLib.report.text.protocol_findings import (
    describe_each_group,
    format_pass_count,
)
from RadiomicStabilityLib.stats.verdicts import ROBUST
from RadiomicStabilityLib.study.analysis.context import AnalysisContext
from RadiomicStabilityLib.study.storage.result import Result

PUBLICATION = Publication(
    "Militello et al. 2022",
    "Militello C, Rundo L, Dimarco M, et al. Robustness analysis of DCE-MRI-derived radiomic "
    "features in breast masses: assessing quantization levels and segmentation agreement. "
    "Appl Sci 2022;12(11):5512.",
)

_AUTOMATIC_RATER_CAUTION = (
    "One rater is an automatic segmentation, which starts from the baseline mask. Its agreement "
    "with that mask need not be a second person's."
)

_TABLES = (
    SummaryTable(
        "quantization_binnings",
        "Robust features by binning",
        "The best binning has the most features that are robust by the paper's rule.",
        {
            "binning": "Binning",
            "features": "Features",
            "paper_robust": "Robust by the paper's rule",
            "robust": "Robust by the interval",
            "best": "Best",
        },
    ),
    SummaryTable(
        "quantization_classes",
        "Robustness index by feature class and pair of raters",
        "At the best binning. An index from few robust features does not describe its class.",
        {
            "class": "Class",
            "rater": "Rater",
            "other_rater": "Other rater",
            "features": "Features",
            "robust_features": "Robust features",
            "robustness_index": "Index",
            "index_of_all": "Index of all features",
        },
    ),
)


def describe_result(result: Result, settings: QuantizationSettings) -> ProtocolSection:
    """Return the protocol's findings, terms, figures and tables for `result`."""
    if not has_verdicts(result):
        return ProtocolSection(publication=PUBLICATION)
    verdicts = get_primary_table(result, "verdicts")
    has_automatic_rater = (result.variants["variant"] == AUTOMATIC).any()
    return ProtocolSection(
        publication=PUBLICATION,
        question="At which number of gray levels do the raters agree on the most texture features?",
        headline=_format_headline(result, verdicts),
        findings=list(describe_each_group(result, "quantization_binnings", _describe_binnings)),
        cautions=[_AUTOMATIC_RATER_CAUTION] if has_automatic_rater else [],
        terms={
            "Binning": "How intensities are grouped into gray levels before texture is computed.",
            "The paper's rule": f"A feature is robust if its ICC({settings.paper_icc}) estimate "
            f"exceeds {settings.paper_threshold:g}, whatever its confidence interval.",
            "Score": f"From 0 to {BEST_SCORE}: how well one pair of raters agrees on one feature.",
            "Robustness index": "The mean score of a class's robust features, divided by "
            f"{BEST_SCORE}.",
        },
        build_figures=partial(build_figures, result),
        tables=_TABLES,
    )


def describe_methods(context: AnalysisContext, settings: QuantizationSettings) -> Iterator[str]:
    """Yield the sentences of methods.md on the protocol's perturbations and rules."""
    has_binnings = len(context.table.binnings) > 1
    yield (
        "Following Militello et al. (2022), raters were compared"
        f"{' at each binning' if has_binnings else ''}."
    )
    if (context.table.rows["variant"] == AUTOMATIC).any():
        yield (
            "An automatic segmentation counted as one more rater: spatial fuzzy c-means, "
            f"slice by slice, limited to {settings.fuzzy.margin_mm:g} mm (at least two pixels) "
            "around each lesion's baseline mask."
        )
    if context.groups:
        yield (
            f"By the paper's own rule, a feature was robust if its ICC({settings.paper_icc}) "
            f"estimate exceeded {settings.paper_threshold:g}."
        )
    if len(context.tables.get("quantization_pairs", ())):
        min_iccs, max_sds = zip(*SCORE_LIMITS, strict=True)
        yield (
            f"{'At the binning with most such features, each' if has_binnings else 'Each'} "
            "pair of raters gave each feature the highest score from 1 to 5 for which its ICC "
            f"was at least {format_numbers(min_iccs)}, and the SD of its differences, in "
            f"percent of the pair's mean magnitude, at most {format_numbers(max_sds)}, "
            "respectively; otherwise 0. A feature class's index was the mean score of its "
            "robust features, divided by 5."
        )


def _format_headline(result: Result, verdicts: pd.DataFrame) -> str:
    binnings = result.table("quantization_binnings")
    best_binnings = binnings.loc[binnings["best"], "binning"].unique()
    scope = ""
    if len(result.metadata.binnings) > 1:
        binning = best_binnings[0] if len(best_binnings) == 1 else result.primary_binning
        verdicts = add_group_column(result, result.verdicts[result.verdicts["binning"] == binning])
        role = "the best binning" if len(best_binnings) == 1 else "the primary binning"
        scope = f" at {role} ({format_binning_title(binning)})"
    return format_pass_count(
        verdicts,
        verdicts["paper_verdict"] == ROBUST,
        ("agrees", "agree"),
        f"between raters{scope}",
        by_paper=True,
    )


def _describe_binnings(result: Result, binnings: pd.DataFrame) -> Iterator[str]:
    for best in binnings[binnings["best"]].itertuples():
        features = add_group_column(result, result.table("quantization_features"))
        intersection_count = features.loc[
            features["group"] == best.group, "paper_intersection"
        ].sum()
        if len(binnings) > 1:
            yield (
                f"By the paper's rule the best binning is {best.binning}, with "
                f"{best.paper_robust:,} robust; {intersection_count:,} "
                f"{conjugate_verb(intersection_count, IS)} robust at every binning."
            )
