"""The demo's cohort of synthetic lesions, as files with a manifest."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Unpack

from RadiomicStabilityLib.imaging.grid import Grid
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.imaging.write import write_volume
from RadiomicStabilityLib.keywords import (
    DemoOptions,
    StrPath,
)
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.inputs.phantom import (
    GRID,
    format_subject_name,
    generate_synthetic_lesion,
)
from RadiomicStabilityLib.study.inputs.settings import merge_settings_sources
from RadiomicStabilityLib.study.storage.provenance import hash_input_path
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.study.storage.result_directory import lock_result_directory
from RadiomicStabilityLib.workflows.arguments import validate_argument_types
from RadiomicStabilityLib.workflows.run_study import run_study

SUBJECT_COUNT = 40
TWO_RATER_SUBJECT_COUNT = 12
COHORT_OPTIONS_BY_PROTOCOL: dict[str, dict[str, Any]] = {
    "margins": {"scale": 2.0},
    "resampling": {"pixels_mm": (1.0, 0.8, 1.0, 1.25)},
    "retest": {"sessions": 2},
}
"""The arguments of `write_cohort` that give each protocol the variation that it studies."""


@validate_argument_types
def run_demo(out: StrPath = "radstab-demo", **options: Unpack[DemoOptions]) -> Result:
    """Write a synthetic cohort to `out`/cohort, and run a study of it.

    Parameters
    ----------
    out : str or path-like, default "radstab-demo"
        The output directory.
    **options
        The other arguments of `run_study`.

    Returns
    -------
    Result
        The study's result.

    Raises
    ------
    InputError
        If an argument is invalid or `out` cannot be used.
    """
    overrides = merge_settings_sources(
        options.get("settings"), {"protocol": options.get("protocol")}
    )
    with open_progress_display(options.get("progress")) as progress_callback:
        manifest = write_demo(Path(out), resolve_protocol(overrides).name, progress_callback)
    return run_study(manifest, out, **options)


def write_demo(output_directory: Path, protocol_name: str, progress: Progress) -> Path:
    """Write a protocol's cohort to `output_directory`/cohort, and return the manifest's path."""
    first_image = hash_input_path(
        output_directory / "cohort" / format_subject_name(1) / "scan1.nrrd", output_directory
    )
    with (
        lock_result_directory(
            output_directory, f"{protocol_name} study", [first_image]
        ) as directory,
        directory.stage_inputs(progress) as staging_directory,
    ):
        options = COHORT_OPTIONS_BY_PROTOCOL.get(protocol_name, {})
        manifest = write_cohort(staging_directory / "cohort", SUBJECT_COUNT, **options)
    return output_directory / manifest.relative_to(staging_directory)


def write_cohort(
    directory: Path,
    subjects: int = SUBJECT_COUNT,
    seed: int = 0,
    read_twice: int = TWO_RATER_SUBJECT_COUNT,
    sessions: int = 1,
    pixels_mm: tuple[float, ...] = (1.0,),
    scale: float = 1.0,
) -> Path:
    """Write images, masks and their manifest, and return the manifest's path."""
    lines = ["subject,image,mask,rater,session,outcome"]
    for number in range(1, subjects + 1):
        subject = format_subject_name(number)
        pixel_mm = pixels_mm[number % len(pixels_mm)]
        grid = Grid(shape=GRID.shape, spacing=(GRID.spacing[0], pixel_mm, pixel_mm))
        for session in range(sessions):
            rater_count = 2 if number <= read_twice and not session else 1
            image, masks, outcome = generate_synthetic_lesion(
                subject, seed, rater_count, session, scale
            )
            scan = f"scan{session + 1}"
            write_volume(Volume(image.voxels, grid), directory / subject / f"{scan}.nrrd")
            for rater, mask in zip("AB", masks, strict=False):
                file = f"{subject}/{scan}_mask_{rater}.nrrd"
                write_volume(Mask(mask.get_array(GRID.box), grid), directory / file)
                lines.append(f"{subject},{subject}/{scan}.nrrd,{file},{rater},{scan},{outcome}")
    manifest = directory / "manifest.csv"
    manifest.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return manifest
