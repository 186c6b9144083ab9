"""Reads a signature file."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from RadiomicStabilityLib.errors import InputError, InputWarning
from RadiomicStabilityLib.study.inputs.number_parser import parse_numeric_columns
from RadiomicStabilityLib.study.inputs.table_reader import (
    HeaderNotFoundError,
    TextTable,
    is_unnamed,
    read_text_table,
)
from RadiomicStabilityLib.study.signature import (
    NO_TERMS_MESSAGE,
    Signature,
    Term,
    normalize_term_name,
)

MAX_TERMS = 20_000

_FEATURE_NAMES = ("feature", "features", "feature name", "term", "variable", "name")
_COEFFICIENT_NAMES = ("coefficient", "coefficients", "coef", "weight", "beta", "estimate")
# What glmnet, R and pandas call a column of coefficients whose row names are the features.
_DEFAULT_COEFFICIENT_NAMES = ("s0", "s1", "lambda.min", "lambda.1se", "x", "V1", "0", "1")
_CENTER_NAMES = ("mean", "center", "centre")
_SCALE_NAMES = ("sd", "std", "stdev", "standard deviation", "scale")
_CONSTANT_ROW_NAMES = {
    "intercept": ("intercept", "const", "constant"),
    "cutoff": ("cutoff", "threshold"),
}
# The normalized names of columns that describe a fit, and so do not change the score.
_ANNOTATION_KEY = re.compile(
    r"se|secoef|robustse|(?:std|standard)err(?:or)?|(?:pr?)?[tz](?:value)?|p(?:value|val)?|statistic"
    r"|(?:95)?(?:ci|conf)?(?:low|lower|high|upper)?(?:95)?|0025|0975|25|975|expcoef|hr|or"
    r"|(?:hazard|odds)ratio|icc|importance|rank|step|lambda|devratio|index|no"
    r"|name|description|notes?|comments?|remarks?|source|reference|family|feature(?:class|family)"
)


def read_signature(file: Path) -> Signature:
    """Read a table of `feature` and `coefficient`. An intercept or cutoff is a row or a column.

    Coefficients of standardized features are converted to the features' own units.
    """
    table, headings = _read_signature_table(file)
    if len(table.lines) > MAX_TERMS:
        raise InputError(f"has more than {MAX_TERMS:,} rows, too many for a signature", file)
    _check_other_columns(table, headings)
    numbers = _parse_numbers(table, headings)
    constants = {
        name: {value for value in numbers.get(name, ()) if not math.isnan(value)}
        for name in _CONSTANT_ROW_NAMES
    }
    names, cells = table.get_column(headings["feature"]), table.get_column(headings["coefficient"])
    binnings = table.get_column(headings["binning"]) if "binning" in headings else [""] * len(names)
    terms, offsets = [], []
    for index, (name, value) in enumerate(zip(names, numbers["coefficient"], strict=True)):
        if cells[index] == ".":  # glmnet prints a zero coefficient as a dot.
            continue
        if not (name and math.isfinite(value)):
            raise InputError(f"line {table.lines[index]} needs a feature and a number", file)
        key = normalize_term_name(name)
        if role := next((role for role, keys in _CONSTANT_ROW_NAMES.items() if key in keys), None):
            constants[role].add(value)
        elif value:
            center, scale = _get_standardization(table, headings, numbers, index)
            terms.append(Term(feature=name, coefficient=value / scale, binning=binnings[index]))
            offsets.append(value / scale * center)
    if repeated := [name for name, values in constants.items() if len(values) > 1]:
        raise InputError(f"gives more than one {repeated[0]}; keep one", file)
    if not terms:
        raise InputError(NO_TERMS_MESSAGE, file)
    return Signature(
        terms=tuple(terms),
        intercept=sum(constants["intercept"]) - math.fsum(offsets),
        cutoff=next(iter(constants["cutoff"]), None),
    )


def _read_signature_table(file: Path) -> tuple[TextTable, dict[str, str]]:
    """Return the table, and the heading of each column that the score depends on."""
    try:
        table = read_text_table(file, (_FEATURE_NAMES, _COEFFICIENT_NAMES))
    except HeaderNotFoundError:
        with suppress(HeaderNotFoundError):
            names = (*_COEFFICIENT_NAMES, *_DEFAULT_COEFFICIENT_NAMES)
            table = read_text_table(file, (("", *_FEATURE_NAMES), names))
            if headings := _find_headings(table, names):
                return table, headings
        raise
    return table, _find_headings(table, _COEFFICIENT_NAMES)


def _find_headings(table: TextTable, coefficient_names: Sequence[str]) -> dict[str, str]:
    """Return the heading for each role; none if no column holds the feature names."""
    row_names = table.header[0] if is_unnamed(table.header[0]) else None
    headings = {
        "feature": table.find_heading(*_FEATURE_NAMES) or row_names,
        "coefficient": table.find_heading(*coefficient_names),
        "center": table.find_heading(*_CENTER_NAMES),
        "scale": table.find_heading(*_SCALE_NAMES),
        **{name: table.find_heading(name) for name in ("binning", *_CONSTANT_ROW_NAMES)},
    }
    if not headings["feature"]:
        return {}
    return {role: heading for role, heading in headings.items() if heading}


def _check_other_columns(table: TextTable, headings: dict[str, str]) -> None:
    """Reject a column that may change the score's meaning; warn of those that cannot."""
    ignored = []
    for heading in table.header:
        cells = table.get_column(heading)
        if heading in headings.values() or not any(cells):
            continue
        is_row_numbers = is_unnamed(heading) and all(map(str.isdecimal, cells))
        key = normalize_term_name(heading)
        if not (is_row_numbers or (key and _ANNOTATION_KEY.fullmatch(key))):
            raise InputError(
                f"the column {heading!r} is not understood, and may change what the coefficients "
                "mean; apply it to them, or delete it",
                table.file,
            )
        ignored.append(heading)
    # A lone `sd` or `mean` may describe the coefficient, not the feature.
    if ("center" in headings) != ("scale" in headings):
        heading = headings.get("center") or headings["scale"]
        raise InputError(
            f"the column {heading!r} needs its counterpart: standardized features take both `mean` "
            "and `sd`; write 0 or 1 for a step that was not applied",
            table.file,
        )
    if ignored:
        message = f"these signature columns do not affect the score: {', '.join(ignored)}"
        warnings.warn(message, InputWarning, stacklevel=2)


def _parse_numbers(table: TextTable, headings: dict[str, str]) -> dict[str, list[float]]:
    """Return the values of each numeric role in `headings`."""
    roles = [role for role in headings if role not in ("feature", "binning")]
    columns = parse_numeric_columns(table, [headings[role] for role in roles])
    for role in _CONSTANT_ROW_NAMES.keys() & roles:
        if headings[role] not in columns and any(table.get_column(headings[role])):
            raise InputError(f"the column {headings[role]!r} must hold a number", table.file)
    return {role: columns.get(headings[role], [math.nan] * len(table.lines)) for role in roles}


def _get_standardization(
    table: TextTable, headings: dict[str, str], numbers: dict[str, list[float]], index: int
) -> tuple[float, float]:
    """Return the center and scale of the feature in row `index`; (0, 1) without such columns."""
    if "scale" not in numbers:
        return 0.0, 1.0
    center, scale = numbers["center"][index], numbers["scale"][index]
    if not (math.isfinite(center) and 0 < scale < math.inf):
        raise InputError(
            f"line {table.lines[index]} needs a number in {headings['center']!r} and a positive "
            f"number in {headings['scale']!r}; write 0 and 1 for an unstandardized feature",
            table.file,
        )
    return center, scale
