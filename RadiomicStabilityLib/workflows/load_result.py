"""`load_result`: opens a finished result."""

from __future__ import annotations

from RadiomicStabilityLib.keywords import StrPath
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.workflows.arguments import validate_argument_types


@validate_argument_types
def load_result(folder: StrPath) -> Result:
    """Open a finished result.

    Parameters
    ----------
    folder : str or path-like
        The result directory.

    Returns
    -------
    Result
        The result, whose tables are parsed on first use.

    Raises
    ------
    InputError
        If `folder` contains no finished result, or one of a newer format.
    """
    return Result(folder)
