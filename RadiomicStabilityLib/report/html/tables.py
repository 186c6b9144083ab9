"""The report's static tables, formatted as text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from RadiomicStabilityLib.report.palette import VERDICT_COLORS
from RadiomicStabilityLib.report.queries import (
    format_comparison_names,
    get_primary_table,
    select_table_columns,
)
from RadiomicStabilityLib.report.section import SummaryTable
from RadiomicStabilityLib.report.text.formatting import (
    format_label,
    join_words,
)
from RadiomicStabilityLib.report.text.labels import PROBLEM_LABELS, VERDICT_ROLE_LABELS, format_cell
from RadiomicStabilityLib.report.text.redaction import (
    PATH_COLUMNS,
    get_shareable_messages,
    redact_paths,
    redact_setting,
)
from RadiomicStabilityLib.report.text.sources import get_source_labels
from RadiomicStabilityLib.stats.verdicts import ROBUST
from RadiomicStabilityLib.study.storage.result import Result

MAX_LISTED_FEATURES = 20
MAX_ROWS, MAX_OTHER_ROWS, MAX_COLUMNS, MAX_SUBJECTS = 60, 25, 18, 6


_TABLES_NOT_PRINTED = {
    "compared_readings",
    "features",
    "matrix",
    "problems",
    "readings",
    "selected",
    "sensitivity",
    "stability",
    "strata",
    "variants",
    "verdicts",
}


@dataclass(frozen=True)
class FormattedTable:
    """A table of text. `numeric` marks right-aligned columns; `note` describes truncation."""

    title: str
    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]
    note: str
    caption: str


def format_table(
    title: str,
    frame: pd.DataFrame,
    file: str,
    max_rows: int = MAX_ROWS,
    caption: str = "",
    headings: Mapping[str, str] | None = None,
) -> FormattedTable:
    """Format the first rows and non-blank columns of `frame`, whose full content is in `file`."""
    non_blank = frame.loc[:, (frame.notna() & (frame.astype(object) != "")).any()]
    truncated = non_blank.iloc[:max_rows, :MAX_COLUMNS]
    truncations = [
        f"{shown_count:,} of {total_count:,} {noun}"
        for shown_count, total_count, noun in zip(
            truncated.shape, non_blank.shape, ("rows", "columns"), strict=True
        )
        if shown_count < total_count
    ]
    return FormattedTable(
        title=title,
        caption=caption,
        headings=[(headings or {}).get(str(name), str(name)) for name in truncated],
        numeric=[dtype.kind in "iuf" for dtype in truncated.dtypes],
        rows=list(
            zip(
                *(_format_column(str(name), cells) for name, cells in truncated.items()),
                strict=True,
            )
        ),
        note=f"The first {join_words(truncations)}; see {file}." if truncations else "",
    )


def build_groups_table(result: Result) -> FormattedTable | None:
    """Return the verdict counts per group, or None if there is only one group."""
    verdicts = get_primary_table(result, "verdicts")
    if verdicts["group"].nunique() < 2:
        return None
    table = _count_verdicts(verdicts, ["group"])
    if "cluster" in verdicts:
        robust_clusters = verdicts["cluster"].where(verdicts["verdict"] == ROBUST)
        table.insert(
            2,
            "Correlation clusters",
            robust_clusters.groupby(verdicts["group"], sort=False).nunique().to_numpy(),
        )
    return format_table(
        "Verdicts by group",
        table,
        "verdicts.csv",
        caption="The number of features with each verdict.",
    )


def build_sources_table(result: Result) -> FormattedTable:
    """Return each comparison's source of variation, ICC form and verdict counts."""
    stability = get_primary_table(result, "stability")
    stability = stability.assign(comparison=format_comparison_names(stability))
    comparisons = stability.groupby(["group", "comparison"], sort=False).agg(
        source=("source", "first"),
        form=("form", "first"),
        counts=("counts", "first"),
        lesions=("n", "max"),
        icc=("icc", "median"),
    )
    comparisons = comparisons.reset_index()
    source_labels = get_source_labels(result, comparisons["source"])
    table = pd.DataFrame(
        {
            "Group": comparisons["group"],
            "Source": comparisons["comparison"],
            "What varies": source_labels.where(source_labels != comparisons["source"]),
            "Used for selection": comparisons["counts"].map(VERDICT_ROLE_LABELS),
            "ICC form": "(" + comparisons["form"] + ")",
            "Lesions": comparisons["lesions"],
            "Median ICC": comparisons["icc"],
        }
    )
    verdict_counts = _count_verdicts(stability, ["group", "comparison"]).iloc[:, 2:]
    return format_table(
        "Verdicts by source",
        table.join(verdict_counts),
        "stability.csv",
        caption="The number of features with each verdict under one source alone.",
    )


def build_variants_table(result: Result) -> FormattedTable | None:
    """Return the size of the perturbations and the number that failed, per source."""
    variants = result.variants
    if variants.empty:
        return None
    sources = variants["source"]
    overlaps = variants[["dice", "volume_ratio"]].astype(float).where(variants["status"] == "ok")
    overlaps_by_source = overlaps.groupby(sources, sort=False)
    table = pd.DataFrame(
        {
            "Variants": overlaps_by_source.size(),
            "Failed": (variants["status"] != "ok").groupby(sources, sort=False).sum(),
            "Median Dice": overlaps_by_source["dice"].median(),
            "Lowest Dice": overlaps_by_source["dice"].min(),
            "Smallest volume ratio": overlaps_by_source["volume_ratio"].min(),
            "Largest volume ratio": overlaps_by_source["volume_ratio"].max(),
        }
    )
    table = table.rename_axis("Source").reset_index()
    return format_table(
        "Effect of the perturbations on the masks",
        table,
        "variants.csv",
        caption="Dice and volume are relative to the baseline mask.",
    )


def build_failures_table(result: Result) -> FormattedTable | None:
    """Return a row per cause of a failed row or perturbation, the most serious kind first."""
    rows = _group_problems(result.problems[result.problems["kind"] != "note"])
    if rows.empty:
        return None
    ranks = {kind: rank for rank, kind in enumerate(PROBLEM_LABELS)}
    rows = rows.sort_values("Kind", key=lambda kinds: kinds.map(ranks), kind="stable")
    rows["Kind"] = [PROBLEM_LABELS[kind].plural for kind in rows["Kind"]]
    caption = "These were left out, with no value substituted."
    return format_table("Failures", rows, "problems.csv", caption=caption)


def build_notes_table(result: Result) -> FormattedTable | None:
    """Return a row per note on the inputs, the most frequent first."""
    rows = _group_problems(result.problems[result.problems["kind"] == "note"])
    if rows.empty:
        return None
    caption = "How inputs were read or measured. These are not failures."
    return format_table("Notes", rows.drop(columns="Kind"), "problems.csv", caption=caption)


def build_summary_tables(
    result: Result, tables: Iterable[SummaryTable]
) -> Iterator[FormattedTable]:
    """Yield each of `tables` for which `result` has rows."""
    for table in tables:
        if table.name in result.table_names and len(rows := select_table_columns(result, table)):
            constant = [
                name for name in ("lesion", "binning") if name in rows and rows[name].nunique() == 1
            ]
            yield format_table(
                table.title,
                rows.drop(columns=constant),
                f"{table.name}.csv",
                MAX_OTHER_ROWS,
                table.caption,
                table.columns,
            )


def build_other_tables(
    result: Result, summary_tables: Iterable[SummaryTable]
) -> Iterator[FormattedTable]:
    """Yield the first rows of each table that is shown nowhere else in the report."""
    shown_names = _TABLES_NOT_PRINTED | {table.name for table in summary_tables}
    for name in result.table_names:
        if name not in shown_names and len(frame := result.table(name)):
            frame = frame.drop(columns=frame.columns.intersection(list(PATH_COLUMNS)))
            yield format_table(f"{name}.csv", frame, f"{name}.csv", MAX_OTHER_ROWS)


def _group_problems(problems: pd.DataFrame) -> pd.DataFrame:
    messages = pd.Series(get_shareable_messages(problems), problems.index, str)
    rows = [
        (kind, message, len(subjects), join_words(subjects.unique(), MAX_SUBJECTS))
        for (kind, message), subjects in problems["subject"].groupby([problems["kind"], messages])
    ]
    table = pd.DataFrame(rows, columns=["Kind", "Message", "Times", "Subjects"])
    return table.sort_values("Times", ascending=False, kind="stable")


def format_settings_rows(
    settings: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Yield the dotted name and the value of every setting, including defaults."""
    for name, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from format_settings_rows(value, f"{prefix}{name}.")
        elif name == "features" and isinstance(value, list) and len(value) > MAX_LISTED_FEATURES:
            yield prefix + name, f"{len(value):,} names; run.json lists them"
        else:
            yield prefix + name, format_setting(redact_setting(name, value)) or "none"


def format_setting(value: Any) -> str:
    """Return `value` on one line, or an empty string if it is not set."""
    if isinstance(value, Mapping):
        pairs = (f"{key}={text}" for key, part in value.items() if (text := format_setting(part)))
        return f"({', '.join(pairs)})" if value else ""
    if isinstance(value, list):
        return ", ".join(format_setting(part) or "none" for part in value)
    return "" if value is None else redact_paths(str(value))


def _count_verdicts(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    verdict_names = [
        verdict for verdict in VERDICT_COLORS if verdict in {ROBUST, *table["verdict"]}
    ]
    flags = table[keys].assign(
        **{verdict: table["verdict"] == verdict for verdict in verdict_names}
    )
    counts = flags.groupby(keys, sort=False).sum().reset_index()
    return counts.rename(columns=lambda name: format_label(name).capitalize())


def _format_column(name: str, cells: pd.Series) -> list[str]:
    # The format of a number depends on the words of its column's name, such as `icc`.
    column = name.lower().replace(" ", "_") if cells.dtype.kind == "f" else name
    return [format_cell(column, value) for value in cells.astype(object)]
