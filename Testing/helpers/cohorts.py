"""Small synthetic cohorts and shortcuts for tests that run whole studies."""

import csv
import os
import subprocess
import sys

import RadiomicStabilityLib as rs
from Testing.helpers.requirements import ROOT

QUICK = {
    "perturbations": {"readers": 3, "rescan_draws": 2, "noise_draws": 2},
    "bin_counts": [16, 8],
}
TABLES = ("features", "variants", "stability", "verdicts", "selected", "problems")
RADSTAB = [sys.executable, "-m", "RadiomicStabilityLib"]
ENVIRONMENT = os.environ | {
    # The inherited entries may include Testing/windows_rules.
    "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
}


def ignore_progress(stage, done, total):
    pass


def read_rows(manifest):
    """A manifest's rows, with its files' paths made absolute."""
    with manifest.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    return [
        row | {key: str(manifest.parent / row[key]) for key in ("image", "mask")} for row in rows
    ]


def write_rows(file, rows):
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return file


def run_test_study(manifest, out=None, **options):
    """A quick standard study."""
    return rs.run_study(
        manifest, out, **{"report": False, "progress": ignore_progress, **QUICK, **options}
    )


def read_table_bytes(directory):
    return {name: (directory / f"{name}.csv").read_bytes() for name in TABLES}


def run_radstab(*arguments, **keywords):
    """The command, in a process of its own."""
    command = [*RADSTAB, *map(str, arguments)]
    return subprocess.run(
        command, env=ENVIRONMENT, capture_output=True, text=True, check=False, **keywords
    )
