"""`write_adc`: an ADC map from a diffusion-weighted series."""

from __future__ import annotations

from collections.abc import Sequence

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.imaging.adc import adc_map
from RadiomicStabilityLib.imaging.read import ImageSource
from RadiomicStabilityLib.imaging.write import write_volume
from RadiomicStabilityLib.keywords import StrPath
from RadiomicStabilityLib.workflows.arguments import (
    validate_argument_types,
    validate_new_file,
)


@validate_argument_types
def write_adc(
    dwi: ImageSource, out: StrPath, b_values: Sequence[float | str] | None = None
) -> tuple[str, ...]:
    """Fit an ADC map, in 1e-6 mm2/s, and write it to a new file.

    Parameters
    ----------
    dwi : str, path-like or SimpleITK.Image
        A diffusion-weighted series with one frame per b-value.
    out : str or path-like
        The file to create: .nii, .nii.gz, .nrrd or .mha. It must not exist.
    b_values : list of float, optional
        The b-value of each frame, in s/mm2. By default, read from the input.

    Returns
    -------
    tuple of str
        Notes on the map.

    Raises
    ------
    InputError
        If an argument or the series is invalid, or `out` exists.
    """
    validate_new_file(out)
    try:
        numbers = None if b_values is None else [float(value) for value in b_values]
    except ValueError:
        raise InputError(f"b_values must be numbers, not {b_values}") from None
    volume = adc_map(dwi, numbers)
    write_volume(volume, out)
    return volume.notes
