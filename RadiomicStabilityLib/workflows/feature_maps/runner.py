"""Runs one feature map call: resolves its settings, and collects or writes its maps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import SimpleITK as sitk

from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.read import ImageSource
from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.imaging.write import write_volume
from RadiomicStabilityLib.keywords import StrPath
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.stats.voxel_icc import VoxelAgreement
from RadiomicStabilityLib.study.execution.executors import count_cores
from RadiomicStabilityLib.study.inputs.settings import SettingsOverrides
from RadiomicStabilityLib.study.inputs.single_case import check_image_sources
from RadiomicStabilityLib.version import __version__
from RadiomicStabilityLib.workflows.feature_maps.lesion_maps import LesionMapper
from RadiomicStabilityLib.workflows.feature_maps.output_directory import stage_map_files
from RadiomicStabilityLib.workflows.feature_maps.settings import resolve_map_settings

if TYPE_CHECKING:
    import pandas as pd

MASK_NAME = "roi.nrrd"
TABLE_NAME = "map_stability.csv"
_MAP_SUFFIX, _STABILITY_SUFFIX = ".nrrd", "_stability.nrrd"
_STORED_SETTINGS = {
    *("binnings", "bin_range", "extraction", "mask_threshold", "seed"),
    *("kernel_radius", "masked_kernel", "rescan_draws"),
}


@dataclass
class MapRun:
    """The outputs of `run_feature_maps`."""

    mask: Mask
    feature_names: list[str] = field(default_factory=list)
    maps: dict[str, sitk.Image] = field(default_factory=dict)
    stability_maps: dict[str, sitk.Image] = field(default_factory=dict)
    table: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def run_feature_maps(
    image: ImageSource,
    mask: ImageSource,
    features: str | Sequence[str] | None,
    overrides: SettingsOverrides,
    *,
    frame: int | None = None,
    out: StrPath | None = None,
    progress: Progress | None = None,
    with_stability: bool = False,
    retain_images: bool = True,
) -> MapRun:
    """Compute the maps, and write them to `out` if it is given.

    Without `retain_images`, the result has no images, so memory does not grow with their number.
    """

    check_image_sources(image, mask)
    mapper = LesionMapper(
        image,
        mask,
        [features] if isinstance(features, str) else features,
        resolve_map_settings(overrides),
        frame=frame,
        with_stability=with_stability,
    )
    run, mask_image, agreements = MapRun(mapper.mask), to_itk(mapper.mask), []
    with (
        nullcontext()
        if out is None
        else stage_map_files(Path(out), _list_files(mapper), _describe_run(mapper)) as directory,
        open_progress_display(progress) as update_progress,
    ):
        for name, values, stability, agreement in mapper.generate_maps(
            overrides.workers or count_cores(), update_progress
        ):
            run.feature_names.append(name)
            agreements += [agreement] if agreement else []
            for volume, images, suffix in (
                (values, run.maps, _MAP_SUFFIX),
                (stability, run.stability_maps, _STABILITY_SUFFIX),
            ):
                if volume and retain_images:
                    images[name] = sitk.GetImageFromArray(volume.voxels)
                    images[name].CopyInformation(mask_image)
                if volume and directory:
                    write_volume(volume, directory / f"{name}{suffix}")
        if with_stability:
            run.table = _rank_features(run.feature_names, agreements)
        if directory:
            _write_mask_and_table(run, directory)
    run.notes = mapper.notes
    if undefined_count := sum(math.isnan(agreement.icc) for agreement in agreements):
        run.notes.append(
            f"{undefined_count} of {len(agreements)} features have no ICC, because the rescans do "
            "not change them or too few voxels have windows of the same shape; a smaller "
            "kernel_radius, or masked_kernel set to false, gives more such voxels"
        )
    return run


def _list_files(mapper: LesionMapper) -> list[str]:
    suffixes = [_MAP_SUFFIX, _STABILITY_SUFFIX] if mapper.with_stability else [_MAP_SUFFIX]
    names = [f"{name}{suffix}" for name in mapper.feature_names for suffix in suffixes]
    return [*names, MASK_NAME, *([TABLE_NAME] if mapper.with_stability else [])]


def _describe_run(mapper: LesionMapper) -> dict[str, Any]:
    settings = mapper.settings.model_dump(
        mode="json", include=_STORED_SETTINGS, exclude={"extraction": {"features"}}
    )
    return {"version": __version__, "settings": settings}


def _rank_features(names: list[str], agreements: list[VoxelAgreement]) -> pd.DataFrame:
    import pandas as pd

    table = pd.DataFrame(agreements).rename(columns={"stratum_fraction": "boundary_fraction"})
    table.insert(0, "feature", names)
    table.insert(0, "rank", table["icc"].rank(method="first", ascending=False).astype("Int64"))
    return table.sort_values("rank", kind="stable", ignore_index=True)


def _write_mask_and_table(run: MapRun, directory: Path) -> None:
    write_volume(run.mask, directory / MASK_NAME)
    if run.table is not None:
        run.table.to_csv(directory / TABLE_NAME, index=False, lineterminator="\n")
