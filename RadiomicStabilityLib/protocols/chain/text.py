"""The `chain` protocol's part of the report and of methods.md."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from RadiomicStabilityLib.protocols.chain.figures import build_figures
from RadiomicStabilityLib.protocols.chain.settings import LETTERS, ChainSettings
from RadiomicStabilityLib.report.queries import (
    filter_primary_binning,
    get_primary_table,
    has_verdicts,
)
from RadiomicStabilityLib.report.section import ProtocolSection, Publication, SummaryTable
from RadiomicStabilityLib.report.text.cautions import format_subject_names
from RadiomicStabilityLib.report.text.formatting import (
    HAS,
    IS,
    conjugate_verb,
    format_count,
    format_numbers,
    join_words,
)
from RadiomicStabilityLib.report.text.protocol_findings import (
    describe_each_group,
    format_pass_count,
)
from RadiomicStabilityLib.stats.verdicts import NOT_ROBUST, ROBUST
from RadiomicStabilityLib.study.analysis.context import AnalysisContext
from RadiomicStabilityLib.study.storage.result import Result

PUBLICATION = Publication(
    "Zwanenburg et al. 2019",
    "Zwanenburg A, Leger S, Agolli L, et al. Assessing robustness of radiomic features by "
    "image perturbation. Sci Rep 2019;9:614. doi:10.1038/s41598-018-36938-4",
)

_TABLES = (
    SummaryTable(
        "chain_rescans",
        "Verdicts under the chain and under real rescans",
        "The number of features with each pair of verdicts.",
        {
            "binning": "Binning",
            "verdict_chain": "Chain",
            "verdict_session": "Rescans",
            "features": "Features",
        },
    ),
    SummaryTable(
        "chain_doses",
        "Size of the perturbations",
        "Each lesion's Dice and volume ratio are relative to its baseline contour.",
        {
            "subject": "Subject",
            "lesion": "Lesion",
            "volume_mm3": "Volume (mm³)",
            "variants": "Variants",
            "mean_dice": "Mean Dice",
            "lowest_dice": "Lowest Dice",
            "lowest_volume_ratio": "Lowest volume ratio",
            "highest_volume_ratio": "Highest volume ratio",
        },
    ),
)


def describe_result(result: Result, settings: ChainSettings) -> ProtocolSection:
    """Return the protocol's findings, terms, figures and tables for `result`."""
    if not has_verdicts(result):
        return ProtocolSection(publication=PUBLICATION)
    verdicts = get_primary_table(result, "verdicts")
    steps = join_words(f"{LETTERS[letter]} ({letter})" for letter in settings.chain)
    return ProtocolSection(
        publication=PUBLICATION,
        question="Which features stay the same when the image and the contour are perturbed "
        "together, as by a second scan?",
        headline=format_pass_count(
            verdicts,
            verdicts["verdict"] == ROBUST,
            IS,
            "shown to be robust to a chain of perturbations",
        ),
        findings=[
            *describe_each_group(result, "chain_doses", _describe_sizes),
            *describe_each_group(result, "chain_rescans", _describe_rescans),
        ],
        cautions=list(_describe_coarse_contours(result)),
        terms={
            f"Chain {settings.chain}": f"Perturbations applied together to each lesion: {steps}.",
            "Dice": "The overlap of a perturbed contour with the baseline contour, from 0 to 1.",
        },
        build_figures=partial(build_figures, result),
        tables=_TABLES,
    )


def describe_methods(context: AnalysisContext, settings: ChainSettings) -> Iterator[str]:
    """Yield the sentences of methods.md on the protocol's perturbations and rules."""
    phrases = {
        "R": f"rotation in plane by {format_numbers(settings.rotate_degrees)} degrees",
        "N": f"added {settings.noise.distribution.capitalize()} noise",
        "T": (f"shifts of the grid by {format_numbers(settings.shift_voxels)} voxels on each axis"),
        "V": f"volume changes of {format_numbers(settings.volume_percent)}%",
        "C": "a contour redrawn from random supervoxels",
    }
    low, high = settings.allowed_range
    exclusions = [
        *([] if low is None else [f"intensities below {low:g}"]),
        *([] if high is None else [f"intensities above {high:g}"]),
        *(["an excluded region"] if settings.exclusion_segment else []),
    ]
    yield (
        "Following Zwanenburg et al. (2019), each lesion was perturbed "
        f"{len(context.plan.variants)} times by the chain {settings.chain}: "
        f"{'; '.join(phrases[letter] for letter in settings.chain)}."
    )
    step_names = {"RT": "motion", "V": "volume change", "C": "contour", "N": "noise"}
    steps = [name for letters, name in step_names.items() if set(letters) & set(settings.chain)]
    draw_count = settings.get_draw_count()
    yield "".join(
        [
            "Every combination of these values was applied",
            f", with {draw_count} random draws of each" if draw_count > 1 else "",
            f", in the order {', '.join(steps)}." if len(steps) > 1 else ".",
        ]
    )
    if exclusions:
        yield f"Contours could not grow into {' or '.join(exclusions)}."
    doses = context.tables.get("chain_doses")
    if doses is not None and "too_small" in doses and (small_count := doses["too_small"].sum()):
        noun = "lesion" if small_count == 1 else "lesions"
        yield f"In {small_count} {noun} of only a few supervoxels, the contours were coarse."


def _describe_coarse_contours(result: Result) -> Iterator[str]:
    doses = result.table("chain_doses") if "chain_doses" in result.table_names else pd.DataFrame()
    if "too_small" in doses and len(small := doses[doses["too_small"].fillna(False)]):
        yield (
            f"{format_count(len(small), 'lesion', HAS)} only a few supervoxels, so the redrawn "
            f"contours are coarse and can leave the lesion ({format_subject_names(small)}). A "
            "lower supervoxels.mm3 makes them finer."
        )


def _describe_sizes(result: Result, doses: pd.DataFrame) -> Iterator[str]:
    if doses["mean_dice"].notna().any():
        yield (
            "Each lesion was measured under up to "
            f"{format_count(doses['variants'].max(), 'variant')}, with a median Dice of "
            f"{doses['mean_dice'].median():.2f}."
        )


def _describe_rescans(result: Result, verdict_pairs: pd.DataFrame) -> Iterator[str]:
    passed = filter_primary_binning(result, verdict_pairs[verdict_pairs["verdict_chain"] == ROBUST])
    if len(passed):
        failed_count = passed.loc[passed["verdict_session"] == NOT_ROBUST, "features"].sum()
        yield (
            f"Of the {format_count(passed['features'].sum(), 'feature')} that passed the chain, "
            f"{failed_count:,} {conjugate_verb(failed_count, IS)} not robust in the real rescans."
        )
