"""Time the engine beside pictologics and pyradiomics, on one thread, each in its own process.

    python -m Testing.benchmarks.sweep --pictologics PYTHON --pyradiomics PYTHON

The sweep is 21 masks (the original, 14 shifts, 3 dilations and 3 erosions) at six bin counts,
without shape. A single extraction is one mask at 32 bins with shape. A study is 13 simulated
readers' masks on a noisy float image at three bin counts, with shape. Times are CPU medians.
pyradiomics' times are scaled from every fifth mask.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from Testing.helpers import requirements
from Testing.validation.compare_pyradiomics import read_case

CASES = {
    "S": ("pyradiomics-baseline/brain2_image.nrrd", "pyradiomics-baseline/brain2_label.nrrd"),
    "M": ("pyradiomics-baseline/brain1_image.nrrd", "pyradiomics-baseline/brain1_label.nrrd"),
    "L": (
        "ibsi1/ct_phantom_NONCOMMERCIAL/image.nii.gz",
        "ibsi1/ct_phantom_NONCOMMERCIAL/mask.nii.gz",
    ),
}
MARGIN = (4, 12, 12)
SHIFTS = [
    *((0, dy, dx) for dy, dx in product((-1, 0, 1), repeat=2) if dy or dx),
    *((0, 0, 2), (0, 0, -2), (0, 2, 0), (0, -2, 0), (1, 0, 0), (-1, 0, 0)),
]
# The work, whether it has MCC, and the peer that it is compared with.
ROWS = [
    ("sweep", False, "pictologics"),
    ("sweep", True, "pyradiomics"),
    ("single", False, "pictologics"),
    ("study", False, "pictologics"),
    ("study", True, "pyradiomics"),
]
# The speed of a shared machine drifts, so the extractors alternate.
REPEAT_COUNT = {"pictologics": 3, "pyradiomics": 1}
ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    ],
    "1",
)


def make_sweep_masks(mask_array):
    cross, square = ndimage.generate_binary_structure(2, 1)[None], np.ones((1, 3, 3), bool)
    steps = [(cross, 1), (square, 1), (cross, 2)]
    return [
        mask_array,
        *(ndimage.shift(mask_array, shift, order=0) for shift in SHIFTS),
        *(ndimage.binary_dilation(mask_array, *step) for step in steps),
        *(ndimage.binary_erosion(mask_array, *step) for step in steps),
    ]


def make_ragged_masks(mask_array, rng):
    """The mask, and 12 whose edge wanders by about a voxel."""
    blurred = ndimage.gaussian_filter(mask_array.astype(np.float32), (0.5, 1.5, 1.5))
    fields = (ndimage.gaussian_filter(rng.normal(size=mask_array.shape), 1) for _ in range(12))
    return [mask_array, *(blurred > 0.5 + 0.3 * np.tanh(field / field.std()) for field in fields)]


def write_inputs(size, directory):
    """One file of arrays for each kind of work."""
    image, mask = read_case(*map(requirements.require_data, CASES[size]))
    box = mask.box.pad_by(MARGIN) & image.box
    voxels, mask_array, rng = image.get_array(box), mask.get_array(box), np.random.default_rng(0)
    noisy = (voxels + rng.normal(0, 0.1 * voxels[mask_array].std(), box.shape)).astype(np.float32)
    works = {
        "sweep": (voxels, make_sweep_masks(mask_array), [8, 16, 32, 64, 128, 256], False),
        "single": (voxels, [mask_array], [32], True),
        "study": (noisy, make_ragged_masks(mask_array, rng), [32, 16, 64], True),
    }
    for work, parts in works.items():
        arrays = dict(zip(("image", "masks", "counts", "shape"), parts, strict=True))
        np.savez(directory / f"{work}.npz", spacing=image.grid.spacing, **arrays)


def start_extractor(extractor, python):
    """Start a process that times one work per line of its input."""
    command = [python, Path(__file__).with_name("extractors.py"), extractor]
    environment = os.environ | ONE_THREAD | {"PICTOLOGICS_DISABLE_WARMUP": "1"}
    if extractor in ("engine", "extract"):
        environment["PYTHONPATH"] = str(requirements.ROOT)
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)


def time_extractor(process, file, mcc):
    """CPU seconds for one file's work; NaN without a `process`."""
    if not process:
        return math.nan
    print(json.dumps([str(file), mcc]), file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise subprocess.CalledProcessError(process.wait(), process.args)
    return float(line)


def print_rows(size, processes):
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(size, Path(directory))
        for work, mcc, peer in ROWS:
            file = Path(directory) / f"{work}.npz"
            rounds = [
                [
                    time_extractor(processes.get(name), file, mcc)
                    for name in ("engine", "extract", peer)
                ]
                for _ in range(REPEAT_COUNT[peer])
            ]
            *builtin_seconds, peer_seconds = np.median(rounds, axis=0)
            cells = [size, work, "yes" if mcc else "no", peer, f"{1000 * peer_seconds:.2f}"]
            cells += [
                f"{1000 * seconds:.2f} ({peer_seconds / seconds:.1f}x)"
                for seconds in builtin_seconds
            ]
            print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pictologics", metavar="PYTHON", help="a Python that has pictologics")
    parser.add_argument("--pyradiomics", metavar="PYTHON", help="a Python that has pyradiomics")
    parser.add_argument("--sizes", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print(
        "| Size | Work | MCC | Peer | Peer, ms | Engine, ms | rs.extract, ms |\n" + "|---" * 7 + "|"
    )
    pythons = {peer: getattr(arguments, peer) for peer in REPEAT_COUNT}
    pythons |= {"engine": sys.executable, "extract": sys.executable}
    with ExitStack() as stack:
        processes = {
            extractor: stack.enter_context(start_extractor(extractor, python))
            for extractor, python in pythons.items()
            if python
        }
        for size in arguments.sizes:
            print_rows(size, processes)


if __name__ == "__main__":
    main()
