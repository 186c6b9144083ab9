"""Inputs of any size for the benchmarks, written without importing a large library."""

import csv
import random

from Testing.helpers import requirements
from Testing.helpers.cohorts import read_rows, write_rows


def write_manifest(directory, name, subject_count):
    """Write the first `subject_count` subjects of manifest `name`, repeating them as needed."""
    rows_by_subject = {}
    for row in read_rows(requirements.require_data(name)):
        rows_by_subject.setdefault(row["subject"], []).append(row)
    subjects = list(rows_by_subject.values())
    rows = [
        row | {"subject": f"{row['subject']}-{index // len(subjects)}"}
        for index in range(subject_count)
        for row in subjects[index % len(subjects)]
    ]
    return write_rows(directory / f"{subject_count}-{name.replace('/', '-')}", rows)


def write_feature_table(directory, row_count, feature_count):
    """Write a synthetic table with two raters per subject, and ICCs from 0.8 to 1."""
    rng = random.Random(0)
    error_sds = [rng.uniform(0, 5) for _ in range(feature_count)]
    file = directory / f"table-{row_count}-{feature_count}.csv"
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["subject", "rater", *(f"feature_{n}" for n in range(feature_count))])
        for index in range(row_count // 2):
            means = [rng.gauss(100, 10) for _ in error_sds]
            writer.writerows(
                [f"subject_{index}", rater, *map(rng.gauss, means, error_sds)] for rater in "AB"
            )
    return file


def write_diffusion_image(directory, side):
    """Write a synthetic NIfTI file of `side` x `side` x 30 voxels at 4 b-values."""
    import nibabel
    import numpy as np

    b_values = np.array([0, 100, 400, 800])
    coefficients = np.random.default_rng(0).uniform(5e-4, 2e-3, (side, side, 30, 1))
    signals = (1000 * np.exp(-coefficients * b_values)).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(signals, np.eye(4)), file := directory / f"dwi-{side}.nii")
    np.savetxt(file.with_suffix(".bval"), [b_values], "%d")
    return file
