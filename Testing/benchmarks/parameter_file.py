"""A whole study with a pyradiomics parameter file, against pyradiomics doing its extractions.

    python -m Testing.benchmarks.parameter_file PARAMS MANIFEST [--subjects N] [--every N]

Both run on one thread, on Python 3.11. The study's CPU time is that of the `radstab run` process,
with start-up, perturbations, statistics and the report. pyradiomics gets images and masks in
memory. It measures every Nth mask, and its time is scaled up.
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.read import read_image
from RadiomicStabilityLib.imaging.volume import Mask
from Testing.benchmarks.commands import measure_radstab


def write_subset(manifest, subject_count, file):
    """Write the rows of the last `subject_count` subjects."""
    rows = pd.read_csv(manifest)
    for column in ("image", "mask"):
        rows[column] = [manifest.resolve().parent / name for name in rows[column]]
    rows[rows.subject.isin(rows.subject.unique()[-subject_count:])].to_csv(file, index=False)
    return file


def measure_study_seconds(manifest, params, out):
    start = os.times()
    measure_radstab("run", manifest, "--params", params, "--workers", 1, "--out", out)
    return sum(np.subtract(os.times(), start)[2:4])


def compare_with_pyradiomics(result, params, every):
    """Return pyradiomics' mean CPU seconds per mask, and the relative error of each value."""
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    extractor = RadiomicsFeatureExtractor(str(params), additionalInfo=False)
    seconds, errors = [], []
    for _, row in result.features.iloc[every // 2 :: every].iterrows():
        image = read_image(result.image_path(row.subject, row.lesion))
        contours = result.contours(row.subject, row.lesion)
        # Only masks are stored. A perturbed image or another rater costs what the baseline does.
        is_comparable = row.variant.startswith("contour")
        mask = contours[row.variant] if is_comparable else next(iter(contours.values()))
        arguments = to_itk(image), to_itk(Mask(mask.get_array(image.box), image.grid))
        start = time.process_time()
        expected = pd.Series(extractor.execute(*arguments), dtype=float)
        seconds.append(time.process_time() - start)
        if is_comparable:
            differences = (row[expected.index].astype(float) - expected).abs()
            errors.append(differences / (expected.abs() + 1e-3))
    return np.mean(seconds), pd.concat(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("params", type=Path)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--subjects", type=int, default=0)
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        manifest = write_subset(options.manifest, options.subjects, directory / "cohort.csv")
        image, mask = pd.read_csv(manifest).loc[0, ["image", "mask"]]
        measure_radstab("extract", image, mask, "--params", options.params)  # This compiles.
        seconds = measure_study_seconds(manifest, options.params, directory / "out")
        result = rs.load_result(directory / "out")
        mask_seconds, errors = compare_with_pyradiomics(result, options.params, options.every)
        mask_count = len(result.features)
    peer_seconds = mask_seconds * mask_count
    print(
        f"{mask_count} masks: {seconds:.1f} s; pyradiomics {peer_seconds:.0f} s; "
        f"{peer_seconds / seconds:.1f}x. Of {len(errors)} values, {(~(errors <= 1e-6)).sum()} "
        f"differ by over 1e-6 and {(~(errors <= 1e-4)).sum()} by over 1e-4"
    )
    if (differing := errors[~(errors <= 1e-4)]).size:
        print(differing.sort_values().tail().to_string())


if __name__ == "__main__":
    main()
