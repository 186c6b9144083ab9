"""`radstab case`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Context, Option

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.cli import options
from RadiomicStabilityLib.cli.options import collect_options

if TYPE_CHECKING:
    from RadiomicStabilityLib.study.inputs.single_case import MaskRole
from RadiomicStabilityLib.cli.commands.common import (
    print_summary,
)


def assess_case(
    context: Context,
    image: options.Image,
    masks: Annotated[list[Path], Argument(metavar="MASK...", help="One or more masks.")],
    out: options.OutputDirectory,
    segment: Annotated[
        list[str] | None,
        Option(metavar="NAME_OR_LABEL", help="The segment to use; repeat it for several."),
    ] = None,
    masks_are: Annotated[
        str | None,
        Option(
            metavar="readers|lesions",
            help="Whether several masks or segments are raters of one lesion, or separate lesions.",
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        Option(
            "--name",
            metavar="NAME",
            help="The name of a rater or lesion; repeat it for each (default: 1, 2, ...).",
        ),
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="RUN_DIR", help="A finished study, for a projected ICC.")
    ] = None,
    frame: options.Frame = None,
    protocol: options.ProtocolName = None,
    settings: options.SettingsFile = None,
    params: options.ParamsFile = None,
    bin_counts: options.BinCounts = None,
    bin_widths: options.BinWidths = None,
    bin_range: options.BinRange = None,
    features: options.Features = None,
    engine: options.Engine = None,
    extractors: options.Extractors = None,
    mask_threshold: options.MaskThreshold = None,
    icc: options.IccForm = None,
    raters: options.Raters = None,
    confidence: options.Confidence = None,
    threshold: options.Threshold = None,
    signature: options.SignatureFile = None,
    reader_dice: options.ReaderDice = None,
    seed: options.Seed = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Cores to use. By default, one process uses them all.")
    ] = None,
    verbose: options.Verbose = False,
) -> int:
    """Show how much each feature of one patient changes."""
    result = rs.assess_case(
        image,
        masks,
        out,
        segment=segment or None,
        masks_are=cast("MaskRole | None", masks_are),
        names=names or None,
        reference=reference,
        frame=frame,
        **collect_options(context),
    )
    return print_summary(result)
