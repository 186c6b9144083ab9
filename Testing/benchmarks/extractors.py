"""Run by sweep.py in each extractor's own Python: print the CPU seconds of each requested work.

Every extractor starts from the same arrays in memory, and crops them within the timed part. Each
does once per mask what ignores binning, where it can. This file may import only NumPy at the top.
"""

import json
import logging
import statistics
import sys
import time
from contextlib import redirect_stdout
from functools import cache

import numpy as np

BUDGET_SECONDS = 0.3
PYRADIOMICS_MASK_STEP = 5  # All masks would take minutes, so its time is scaled from a sample.


def _find_box(mask):
    slices = np.flatnonzero(mask.any(axis=(1, 2)))
    shadow = mask[slices[0] : slices[-1] + 1].any(axis=0)
    spans = slices, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return tuple(slice(span[0], span[-1] + 1) for span in spans)


def prepare_engine(image, spacing, counts, shape, mcc):
    from RadiomicStabilityLib.features.catalog import DEFAULT_NAMES
    from RadiomicStabilityLib.features.engine.compute import compute_features
    from RadiomicStabilityLib.features.options import Binning
    from RadiomicStabilityLib.features.step_settings import EngineOptions
    from RadiomicStabilityLib.imaging.grid import Grid
    from RadiomicStabilityLib.imaging.volume import Mask, Volume

    grid = Grid(shape=image.shape, spacing=spacing)
    names = [name for name in DEFAULT_NAMES if shape or not name.startswith("shape_")]
    names = [name for name in names if mcc or name != "glcm_MCC"]
    binnings = [Binning(count=count) for count in counts]

    def run(masks):
        regions = [Mask.from_array(mask, grid) for mask in masks]
        return compute_features(Volume(image, grid), regions, binnings, names, EngineOptions())

    return run


def prepare_extract(image, spacing, counts, shape, mcc):
    """`rs.extract`, from its own kind of input, uncropped SimpleITK images, to the DataFrame."""
    import SimpleITK as sitk

    import RadiomicStabilityLib as rs
    from RadiomicStabilityLib.features.catalog import DEFAULT_NAMES

    names = [name for name in DEFAULT_NAMES if shape or not name.startswith("shape_")]
    names = [name for name in names if mcc or name != "glcm_MCC"]

    images = []

    def run(masks):
        if not images:  # in the first, untimed run
            images.extend(map(sitk.GetImageFromArray, (image, *(m.view(np.uint8) for m in masks))))
            for itk_mask in images:
                itk_mask.SetSpacing(spacing[::-1])
        return rs.extract(images[0], images[1:], counts, features=names)

    return run


def prepare_pictologics(image, spacing, counts, shape, mcc):
    """Its functions, its fastest way; with shape, its pipeline.

    GLDZM is not a default feature, and is left out. Its morphology has more features, and no
    switch.
    """
    from pictologics import Image, RadiomicsPipeline, features
    from pictologics.preprocessing import discretise_image

    families = ["glcm", "glrlm", "glszm", "ngtdm", "ngldm"]
    image = image.astype(np.float64)
    pipeline = RadiomicsPipeline(load_standard=False)
    for count in counts:
        requested = ["histogram", *families]
        if count == counts[0]:
            requested = ["intensity", "morphology", *requested]
        steps = [
            {"step": "discretise", "params": {"method": "FBN", "n_bins": count}},
            {"step": "extract_features", "params": {"families": requested}},
        ]
        pipeline.add_config(str(count), steps)

    def with_pipeline(voxels, mask_array):
        pair = (
            Image(array, spacing, (0.0, 0.0, 0.0)) for array in (voxels, mask_array.view(np.uint8))
        )
        results = pipeline.run(*pair, config_names=[str(count) for count in counts])
        # It logs a failure and goes on, which must not be timed as a success.
        assert not np.isnan(
            results[str(counts[0])]["volume_RNU0"] + results[str(counts[0])]["contrast_ACUI"]
        )

    def with_functions(voxels, mask_array):
        values = voxels[mask_array]
        low, high = values.min(), values.max()
        features.calculate_intensity_features(values)
        for count in counts:
            levels = discretise_image(voxels, "FBN", n_bins=count, min_val=low, max_val=high)
            features.calculate_intensity_histogram_features(levels[mask_array], count)
            features.calculate_all_texture_features(
                levels, mask_array.view(np.uint8), count, families=families
            )

    def run(masks):
        for mask in masks:
            box = _find_box(mask)
            (with_pipeline if shape else with_functions)(image[box].copy(), mask[box].copy())

    return run


def prepare_pyradiomics(image, spacing, counts, shape, mcc):
    """computeFeatures on cropped images, which skips checks and diagnostics. Always with MCC."""
    import radiomics.featureextractor
    import SimpleITK as sitk

    radiomics.setVerbosity(logging.ERROR)
    extractor = radiomics.featureextractor.RadiomicsFeatureExtractor()

    def run(masks):
        for mask in masks:
            box = _find_box(mask)
            pair = [sitk.GetImageFromArray(a) for a in (image[box], mask[box].view(np.uint8))]
            for part in pair:
                part.SetSpacing(spacing[::-1])
            if shape:
                radiomics.getFeatureClasses()["shape"](*pair).execute()
            for count in counts:
                extractor.computeFeatures(*pair, "original", binCount=count)

    return run


@cache
def load_work(extractor, file, mcc):
    """Return the warmed-up function, the masks to time it on, and their fraction of all masks."""
    work = np.load(file)
    masks = list(work["masks"])
    prepare = globals()[f"prepare_{extractor}"]
    spacing, counts = tuple(work["spacing"].tolist()), work["counts"].tolist()
    run = prepare(work["image"], spacing, counts, bool(work["shape"]), mcc)
    if extractor == "pyradiomics":
        run(masks[:1])
        sample = masks[::PYRADIOMICS_MASK_STEP]
        return run, sample, len(sample) / len(masks)
    run(masks)  # The compiled extractors may need another kernel for any mask.
    return run, masks, 1


def time_work(extractor, file, mcc):
    run, masks, fraction = load_work(extractor, file, mcc)
    times = []
    while sum(times) < BUDGET_SECONDS:
        start = time.process_time()
        run(masks)
        times.append(time.process_time() - start)
    return statistics.median(times) / fraction


def main(extractor):
    for request in sys.stdin:
        with redirect_stdout(sys.stderr):
            seconds = time_work(extractor, *json.loads(request))
        print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
