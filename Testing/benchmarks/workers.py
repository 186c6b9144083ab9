"""A study's time on one and two workers, when it is repeated, and on a very large image.

python -m Testing.benchmarks.workers
"""

import tempfile
from pathlib import Path

import numpy as np

from RadiomicStabilityLib.imaging.grid import Grid
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from RadiomicStabilityLib.imaging.write import write_volume
from Testing.benchmarks.commands import measure_command, measure_radstab
from Testing.helpers import requirements
from Testing.helpers.cohorts import RADSTAB, write_rows

REPEAT_COUNT = 3


def write_liver(directory):
    """A synthetic 512 x 512 x 1000 CT with a 1.6 liter mask, each a whole-size file."""
    grid = Grid(shape=(1000, 512, 512), spacing=(0.8, 0.8, 0.8))
    slab = np.random.default_rng(0).normal(60, 20, (50, 512, 512)).astype(np.int16)
    write_volume(Volume(np.tile(slab, (20, 1, 1)), grid), directory / "ct.nii")
    z, y, x = (axis.astype(np.float32) for axis in np.ogrid[:1000, :512, :512])
    mask_array = ((y - 250) / 85) ** 2 + ((x - 200) / 110) ** 2 < 1 - ((z - 500) / 80) ** 2
    write_volume(Mask(mask_array, grid), directory / "liver.nii.gz")
    rows = [{"subject": "liver", "image": "ct.nii", "mask": "liver.nii.gz"}]
    return write_rows(directory / "liver.csv", rows)


def main(scratch):
    lidc, sarcomas = (
        requirements.require_data(f"{name}/manifest.csv") for name in ("lidc-4raters", "sts-mr-t1")
    )
    measure_radstab("demo", "--out", scratch / "compiled")
    once = measure_radstab("run", lidc, "--out", scratch / "once")
    print(f"lidc-4raters: {once}")
    pairs = [
        [
            measure_radstab("run", sarcomas, "--out", scratch / f"{n}-{repeat}", "--workers", n)
            for n in "12"
        ]
        for repeat in range(REPEAT_COUNT)
    ]
    one_worker, two_workers = (
        sorted(costs)[REPEAT_COUNT // 2] for costs in zip(*pairs, strict=True)
    )
    ratios = ", ".join(f"{first.seconds / second.seconds:.2f}" for first, second in pairs)
    print(
        f"sts-mr-t1: {one_worker} on 1 worker; {two_workers} on 2, "
        f"{one_worker.seconds / two_workers.seconds:.2f}x as fast"
    )
    print(f"Those are medians. The ratio of each round: {ratios}")
    start_up = measure_command(
        [RADSTAB[0], "-c", "from RadiomicStabilityLib import run_study; import pandas"]
    )
    print(f"Start-up: {start_up}")
    for name, manifest, out, first in (
        ("lidc-4raters", lidc, "once", once),
        ("sts-mr-t1", sarcomas, "2-0", two_workers),
    ):
        repeated = measure_radstab("run", manifest, "--out", scratch / out)
        fraction = (repeated.seconds - start_up.seconds) / (first.seconds - start_up.seconds)
        print(f"{name} again: {repeated}, {fraction:.0%} of the time beyond start-up")
    # In a process of its own, since a child starts from its parent's peak memory.
    measure_command(
        [RADSTAB[0], "-c", f"from {__spec__.name} import *; write_liver(Path({str(scratch)!r}))"]
    )
    liver = measure_radstab("run", scratch / "liver.csv", "--out", scratch / "liver")
    print(f"A 512 x 512 x 1000 CT with a liver-sized mask: {liver}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
