"""Parses the manifest's columns `time` and `event`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.inputs.number_parser import MISSING_VALUES, parse_numeric_columns
from RadiomicStabilityLib.study.inputs.outcomes import parse_outcome
from RadiomicStabilityLib.study.inputs.table_reader import TextTable
from RadiomicStabilityLib.study.problems import Problem, build_note

if TYPE_CHECKING:
    import pandas as pd

SURVIVAL_COLUMNS = ("time", "event")


def build_survival_notes(columns: Mapping[str, Sequence[str]] | pd.DataFrame) -> list[Problem]:
    """Return a note if `columns` has a `time` and an `event` that are not survival data.

    They are not refused, since they may mean something else, such as competing risks.
    """
    try:
        parse_survival(columns)
    except InputError as error:
        return [build_note(f"no C-index can be computed: {error.cause}", subject="")]
    return []


def parse_survival(
    columns: Mapping[str, Sequence[str]] | pd.DataFrame,
) -> dict[str, NDArray[np.float64]] | None:
    """Return `time` and `event` (0 or 1), with NaN where missing; None if a column is absent."""
    if not all(name in columns for name in SURVIVAL_COLUMNS):
        return None
    subjects, times, events = (list(columns[name]) for name in ("subject", *SURVIVAL_COLUMNS))
    table = TextTable(None, ["time"], [list(times)], range(1, len(times) + 1))
    try:
        numbers = parse_numeric_columns(table, table.header).get("time")
    except InputError:
        numbers = None
    if numbers is None and any(cell.casefold() not in MISSING_VALUES for cell in times):
        raise InputError("the column time must hold plain numbers, with one decimal mark")
    time_values = np.array(numbers or [np.nan] * len(times))
    event_values = np.full(len(events), np.nan)
    for index, (subject, cell) in enumerate(zip(subjects, events, strict=True)):
        if time_values[index] < 0:
            raise InputError(f"subject {subject!r} has the negative time {times[index]}")
        if cell.casefold() not in MISSING_VALUES:
            if parse_outcome(cell) not in (0, 1):
                raise InputError(
                    f"subject {subject!r} has event {cell!r}; use 1 for an event and 0 for censored"
                )
            event_values[index] = parse_outcome(cell)
    return {"time": time_values, "event": event_values}
