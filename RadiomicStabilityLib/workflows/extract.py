"""Feature extraction for masks on one image, with no perturbation and no result directory."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Unpack

import numpy as np
import SimpleITK as sitk

from RadiomicStabilityLib.errors import InputError, InputWarning
from RadiomicStabilityLib.features.extraction import (
    compile_engine,
    extract_features,
    preprocess_image,
)
from RadiomicStabilityLib.imaging.read import ImageSource, read_image, read_mask
from RadiomicStabilityLib.keywords import ExtractOptions
from RadiomicStabilityLib.progress import print_status
from RadiomicStabilityLib.protocols.selection import drop_protocol_settings
from RadiomicStabilityLib.study.execution.loading import read_optional_segment
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    merge_settings_sources,
)
from RadiomicStabilityLib.study.inputs.single_case import (
    SegmentSelection,
    pair_masks_with_segments,
)
from RadiomicStabilityLib.study.settings import Binnings, Settings, make_fixed_count_binnings
from RadiomicStabilityLib.workflows.arguments import validate_argument_types

if TYPE_CHECKING:
    import pandas as pd


class ExtractSettings(Settings):
    """The settings of `extract`."""

    binnings: Binnings = make_fixed_count_binnings(32)


@validate_argument_types
def extract(
    image: ImageSource,
    masks: ImageSource | Sequence[ImageSource],
    bin_counts: Sequence[int] | None = None,
    params: FileOrMapping | None = None,
    *,
    segment: SegmentSelection = None,
    frame: int | None = None,
    settings: FileOrMapping | None = None,
    **options: Unpack[ExtractOptions],
) -> pd.DataFrame:
    """Extract the features of one or more masks on one image, without perturbation.

    Parameters
    ----------
    image, masks, segment, frame
        As for `assess_case`.
    bin_counts : list of int, optional
        The bin counts. By default, 32.
    params : str, path-like or dict, optional
        A pyradiomics parameter file, or its content.
    settings, **options
        As for `run_study`.

    Returns
    -------
    pandas.DataFrame
        One row per mask and binning, in that order. The columns are `mask` (its index, from 0),
        `binning`, and one per feature.

    Raises
    ------
    InputError
        If an argument is invalid or a mask cannot be measured.

    Warns
    -----
    InputWarning
        For each note on the input, such as a bin width that leaves a single gray level.
    """
    overrides = merge_settings_sources(
        settings, {"bin_counts": bin_counts, "params": params, **options}
    )
    mask_segments = pair_masks_with_segments(masks, segment)
    extract_settings = drop_protocol_settings(overrides).resolve_settings(ExtractSettings)
    table, notes = extract_mask_features(image, mask_segments, frame, extract_settings)
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)  # The decorator adds one frame.
    return table


def extract_mask_features(
    image: ImageSource,
    mask_segments: Sequence[tuple[ImageSource, str | None]],
    frame: int | None,
    settings: Settings,
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with one row per mask and binning, and the notes on the inputs.

    A mask that cannot be measured raises `InputError`; it does not give missing values.
    """
    import pandas as pd

    for name in ("modalities", "regions", "extractors"):
        if getattr(settings, name):
            raise InputError(f"{name} does not apply to the masks of one image; use extract_cohort")
    if settings.bin_range == "cohort":
        raise InputError("one image has no cohort range; give bin_range as two numbers")
    volume = read_image(image, frame=frame)
    masks = [
        read_mask(
            source,
            volume.grid,
            segment=segment or settings.segment,
            threshold=settings.mask_threshold,
            label=settings.extraction.label,
        )
        for source, segment in mask_segments
    ]
    extraction, binnings = settings.extraction, settings.apply_bin_range(None)
    compile_engine(extraction, print_status)
    reference = read_optional_segment(mask_segments[0][0], volume, settings.reference_segment)
    bounding_box = reduce(or_, (mask.box for mask in masks))
    preprocessed = preprocess_image(
        volume, bounding_box, extraction, reference=reference, binnings=binnings
    )
    measurements = extract_features(preprocessed, masks, binnings, extraction)
    notes = list(volume.notes)
    for index, ((source, _), mask) in enumerate(zip(mask_segments, masks, strict=True)):
        prefix = f"mask {index}: " if len(masks) > 1 else ""
        if failure := measurements.failures[index]:
            raise InputError(prefix + failure, None if isinstance(source, sitk.Image) else source)
        notes.extend(prefix + note for note in (*mask.notes, *measurements.notes[index]))
    feature_names = list(extraction.list_feature_names())
    table = pd.DataFrame(measurements.values.reshape(-1, len(feature_names)), columns=feature_names)
    table.insert(0, "binning", [binning.label for binning in binnings] * len(masks))
    table.insert(0, "mask", np.arange(len(masks)).repeat(len(binnings)))
    return table, notes
