"""A large lesion uses the cores that no other lesion does, and its values do not depend on that."""

import threading

import numpy as np
import pytest

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.features.engine import compute
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.study.execution.executors import ProcessExecutor, SerialExecutor
from Testing.features.lesions import make_block_mask, make_noise, make_volume

FILTERED_PARAMS = {
    "imageType": {"Original": {}, "LoG": {"sigma": [1.0, 3.0]}, "Wavelet": {}},
    "setting": {"resampledPixelSpacing": [1, 1, 1], "binWidth": 25},
}


@pytest.fixture
def engine_threads(monkeypatch):
    thread_ids, compute_statistics = set(), compute.compute_statistics

    def record_thread(*arguments):
        thread_ids.add(threading.get_ident())
        return compute_statistics(*arguments)

    monkeypatch.setattr(compute, "compute_statistics", record_thread)
    return thread_ids


def assess_block(out, side, **options):
    voxels = make_noise(400, 90, (20, 50, 50)).astype(np.int16)
    image = make_volume(voxels, spacing=(2.5, 0.8, 0.8))
    mask = make_block_mask(image, np.s_[4:16, 8 : 8 + side, 8 : 8 + side])
    mask_image = to_itk(make_volume(mask.get_array(image.box), spacing=image.grid.spacing))
    settings = {"perturbations": {"readers": 3, "rescan_draws": 2, "noise_draws": 2}}
    rs.assess_case(to_itk(image), mask_image, out, settings=settings, report=False, **options)
    return {file.name: file.read_bytes() for file in out.glob("*.csv")}


@pytest.mark.parametrize("options", [{}, {"params": FILTERED_PARAMS}])
def test_tables_do_not_depend_on_thread_count(tmp_path, engine_threads, options):
    expected = assess_block(tmp_path / "one", 32, workers=1, **options)
    assert engine_threads == {threading.get_ident()}
    assert "features.csv" in expected
    assert assess_block(tmp_path / "three", 32, workers=3, **options) == expected
    assert len(engine_threads) > 2


def test_small_lesion_uses_no_threads(tmp_path, engine_threads):
    assess_block(tmp_path, 8, workers=3)
    assert engine_threads == {threading.get_ident()}


def test_custom_extractor_is_called_from_one_thread(tmp_path):
    thread_ids = set()

    def record_thread(image, mask):
        thread_ids.add(threading.get_ident())
        return {"width": image.GetWidth()}

    assess_block(tmp_path, 32, workers=3, extractors=[record_thread])
    assert thread_ids == {threading.get_ident()}


def test_cores_are_divided_among_running_tasks():
    assert [ProcessExecutor(8).count_threads(count) for count in (1, 3, 8, 100)] == [8, 2, 1, 1]
    assert SerialExecutor(8).count_threads(100) == 8
    assert SerialExecutor().count_threads(1) == 1
