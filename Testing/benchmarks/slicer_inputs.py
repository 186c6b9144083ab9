"""The small and large inputs that the Slicer module's actions are timed on."""

from RadiomicStabilityLib.utils.yaml_file import format_yaml
from Testing.benchmarks.commands import measure_radstab
from Testing.helpers import requirements
from Testing.helpers.cohorts import read_rows, write_rows

PATIENTS = {
    "small": tuple(f"lidc-4raters/LIDC-IDRI-0003/{part}.nii.gz" for part in ("image", "mask_r1")),
    "large": tuple(f"ibsi1/ct_phantom_NONCOMMERCIAL/{part}.nii.gz" for part in ("image", "mask")),
}
COHORTS = {"small": "lidc-4raters", "large": "sts-mr-t1"}
_FILTERS = ("Original", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")


def write_manifest(cohort, directory, copies=1, subject_count=None):
    """Write the first `subject_count` subjects to `directory`: the module writes beside them."""
    rows = read_rows(requirements.require_data(f"{cohort}/manifest.csv"))
    subjects = list(dict.fromkeys(row["subject"] for row in rows))[:subject_count]
    rows = [row for row in rows if row["subject"] in subjects]
    rows = [row | {"subject": f"{row['subject']}-{n}"} for n in range(copies) for row in rows]
    return write_rows(directory / f"{cohort}-{len(rows)}.csv", rows)


def make_many_subjects_result(out):
    """A result of 1,200 subjects: lidc-4raters ten times over."""
    measure_radstab("run", write_manifest(COHORTS["small"], out.parent, 10), "--out", out)


def make_many_features_result(out):
    """A result of 1,967 features: lidc-4raters on 21 image types."""
    types = {name: {} for name in _FILTERS} | {"LoG": {"sigma": [1, 1.5, 2, 2.5, 3, 3.5, 4]}}
    (params := out.with_suffix(".yaml")).write_text(format_yaml({"imageType": types}))
    options = ["--params", params, "--bin-count", "32,16,64", "--out", out]
    measure_radstab("run", write_manifest(COHORTS["small"], out.parent), *options)
