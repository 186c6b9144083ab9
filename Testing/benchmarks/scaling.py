"""How time and peak memory grow when one dimension of the job is ten times as large.

python -m Testing.benchmarks.scaling [WORD ...]   runs the rows whose title has one of the words

Each job runs in this process, on one worker, with its report. An untimed small job comes first, so
imports and compilation do not lower the ratios. Memory is the peak above the idle process's.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import SimpleITK as sitk

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.study.inputs.feature_table import read_feature_table
from Testing.benchmarks.commands import matches_words, measure_call
from Testing.benchmarks.inputs import write_feature_table, write_manifest
from Testing.helpers.cohorts import ignore_progress

OPTIONS = {"workers": 1, "progress": ignore_progress, "report": True}
PARSING_SHAPES = ((50_000, 20), (200, 2000), (200, 20_000))
PARSING_REPEAT_COUNT = 5
FOCUS_VOXEL_COUNT = 368
MAX_EXTENT = 300
MARGIN_VOXELS = 20
FILTER_PARAMS = {
    "imageType": {"Original": {}, "LoG": {"sigma": [1.0, 2.0, 3.0, 4.0, 5.0]}, "Wavelet": {}},
    "setting": {"resampledPixelSpacing": [1.2] * 3, "padDistance": 10, "binWidth": 25},
}


class Dimension(NamedTuple):
    prepare_job: Callable
    """Writes the input for a directory and a size, and returns a call that takes `out`."""
    sizes: tuple[int, int, int]
    """Of the warm-up, the usual job and the large job."""


def prepare_study(directory, subject_count, **options):
    manifest = write_manifest(directory, "lidc-4raters/manifest.csv", subject_count)
    return partial(rs.run_study, manifest, **OPTIONS, **options)


def prepare_filtered_study(directory, feature_count):
    """Each LoG image adds 93 features to the original image's 107."""
    sigmas = [1 + index / 10 for index in range((feature_count - 107) // 93)]
    image_types = {"Original": {}} | ({"LoG": {"sigma": sigmas}} if sigmas else {})
    subject_count = 2 if len(sigmas) == 1 else 10
    return prepare_study(directory, subject_count, params={"imageType": image_types})


def prepare_analysis(directory, row_count, feature_count):
    table = write_feature_table(directory, row_count, feature_count)
    return partial(rs.analyze, table, "subject", "rater", **OPTIONS)


def make_ball(voxel_count):
    """Return a cube in which the `voxel_count` voxels nearest to the center are 1."""
    side = 2 * int(np.ceil((voxel_count * 3 / (4 * np.pi)) ** (1 / 3)))
    distances = sum((axis - (side - 1) / 2) ** 2 for axis in np.ogrid[:side, :side, :side])
    ball = np.zeros(side**3, np.uint8)
    ball[np.argsort(distances.ravel(), kind="stable")[:voxel_count]] = 1
    return ball.reshape(distances.shape)


def prepare_case(directory, mask_array, **options):
    """Write `mask_array` and a synthetic CT with 1 mm voxels."""
    mask_array = np.pad(mask_array, MARGIN_VOXELS)
    noise = np.random.default_rng(0).integers(-30, 30, mask_array.shape, np.int16)
    files = [directory / "image.nrrd", directory / "mask.nrrd"]
    for array, file in zip((noise + np.int16(100) * mask_array, mask_array), files, strict=True):
        sitk.WriteImage(sitk.GetImageFromArray(array), file)
    return partial(rs.assess_case, *files, **OPTIONS, **options)


def prepare_multifocal_case(directory, extent, **options):
    """The mask has one focus in each corner of a cube of `extent` voxels.

    The image has the same size at every extent, so that only the mask's extent varies.
    """
    focus, mask_array = make_ball(FOCUS_VOXEL_COUNT), np.zeros((extent,) * 3, np.uint8)
    for corner in product([slice(len(focus)), slice(-len(focus), None)], repeat=3):
        mask_array[corner] = focus
    mask_array = np.pad(mask_array, (MAX_EXTENT - extent) // 2)
    return prepare_case(directory, mask_array, **options)


DIMENSIONS = {
    "subjects, a study of lidc-4raters": Dimension(prepare_study, (3, 20, 200)),
    "features, a study of 10 subjects": Dimension(prepare_filtered_study, (200, 107, 1130)),
    "table rows, 20 features": Dimension(
        partial(prepare_analysis, feature_count=20), (20, 5000, 50_000)
    ),
    "table columns, 200 rows": Dimension(
        lambda directory, count: prepare_analysis(directory, 200, count), (20, 600, 6000)
    ),
    "voxels, one case": Dimension(
        lambda directory, count: prepare_case(directory, make_ball(count)), (500, 50_000, 500_000)
    ),
    "mask extent, one case of 2,944 voxels": Dimension(
        prepare_multifocal_case, (22, 30, MAX_EXTENT)
    ),
    "mask extent, with resampling, LoG and wavelets": Dimension(
        partial(prepare_multifocal_case, params=FILTER_PARAMS), (22, 30, MAX_EXTENT)
    ),
}


def measure_job(dimension, size):
    with tempfile.TemporaryDirectory() as directory:
        job = dimension.prepare_job(Path(directory), size)
        return measure_call(partial(job, out=Path(directory) / "result"))


def print_growth(title, dimension):
    _, usual, large = (measure_job(dimension, size) for size in dimension.sizes)
    cells = [title, "{1:,} and {2:,}".format(*dimension.sizes)]
    for first, second, precision in (
        (usual.cpu_seconds, large.cpu_seconds, 1),
        (usual.gigabytes * 1000, large.gigabytes * 1000, 0),
    ):
        cells += [f"{first:.{precision}f} and {second:.{precision}f}", f"{second / first:.1f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_parsing(row_count, feature_count):
    with tempfile.TemporaryDirectory() as directory:
        file = write_feature_table(Path(directory), row_count, feature_count)
        readers = [
            partial(read_feature_table, file, "subject", "rater", [], "rater"),
            partial(pd.read_csv, file),
        ]
        rounds = [
            [measure_call(reader).cpu_seconds for reader in readers]
            for _ in range(PARSING_REPEAT_COUNT)
        ]
    seconds, pandas_seconds = np.median(rounds, axis=0)
    print(
        f"| {row_count:,} x {feature_count:,} | {seconds:.2f} | {pandas_seconds:.2f} "
        f"| {seconds / pandas_seconds:.1f} |",
        flush=True,
    )


def main(words):
    # Parsing is first, as in a user's process: earlier large arrays change the allocator's costs.
    if matches_words("parsing", words):
        print("| Parsing | CPU seconds | `pandas.read_csv` | Ratio |\n|---|---|---|---|")
        for shape in PARSING_SHAPES:
            print_parsing(*shape)
    print("\n| Dimension | Sizes | CPU seconds | Ratio | MB | Ratio |\n|---|---|---|---|---|---|")
    for title, dimension in DIMENSIONS.items():
        if matches_words(title, words):
            print_growth(title, dimension)


if __name__ == "__main__":
    main(sys.argv[1:])
