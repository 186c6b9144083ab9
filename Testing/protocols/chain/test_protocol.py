"""The chain protocol on synthetic uniform lesions beside a much brighter region."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.protocols.chain.settings import ChainSettings
from RadiomicStabilityLib.protocols.selection import load_report_section
from Testing.helpers.cohorts import ignore_progress, write_rows
from Testing.helpers.protocol_studies import (
    read_csv_bytes,
    render_figures,
    run_study,
    write_image_and_mask,
)
from Testing.perturb.shapes import compute_radii

QUIET = {"protocol": "chain", "report": False, "progress": ignore_progress}
QUICK = {"features": ["firstorder", "shape_VoxelVolume"], "segment": 1, **QUIET}
MEAN, MAXIMUM = "original_firstorder_Mean", "original_firstorder_Maximum"
SHAPE, SPACING = (24, 24, 24), (2.0, 2.0, 2.0)
WALL = np.indices(SHAPE)[2] > 17


def write_cohort(directory, walled):
    rng, rows = np.random.default_rng(0), []
    for index in range(8):
        image = rng.normal(200 + 50 * index, 10, SHAPE) + 5000 * (WALL & walled)
        labels = np.where(WALL, 2, compute_radii(SHAPE, SPACING) < 13.5 + index / 50)
        rows.append(write_image_and_mask(directory, f"s{index}", image, labels, SPACING))
    return rows


def run_chain_study(directory, rows, out=None, **options):
    return run_study(write_rows(directory / "cohort.csv", rows), out, **QUICK | options)


def get_verdicts(result):
    return result.verdicts.set_index("feature")["verdict"]


@pytest.fixture(scope="module")
def plateaus(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("plateaus"), walled=False)


@pytest.fixture(scope="module")
def result(plateaus, tmp_path_factory):
    return run_chain_study(tmp_path_factory.mktemp("study"), plateaus)


def test_chain_default_has_40_ntvc_variants(result):
    values = result.variants.query("subject == 's0'")
    assert len(values.drop_duplicates(["shift_x", "shift_y", "shift_z", "volume_percent"])) == 40
    assert values["noise_seed"].is_unique
    assert values["contour_seed"].is_unique
    assert values["noise_level"].iloc[0] == pytest.approx(10, rel=0.1)


def test_chain_passes_only_mean_of_uniform_lesion(result):
    verdicts = get_verdicts(result)
    assert verdicts[MEAN] == "robust"
    assert verdicts["original_shape_VoxelVolume"] == "not_robust"
    assert verdicts["original_firstorder_Skewness"] == "not_robust"


def test_chain_icc_is_one_way_without_baseline(result):
    values = result.features.query("variant != 'original'").groupby("subject")[MAXIMUM]
    ratio = stats.f_oneway(*(group for _, group in values)).statistic
    row = result.stability.query("feature == @MAXIMUM")
    assert row["icc"].item() == pytest.approx((ratio - 1) / (ratio + 39))


def test_chain_writes_doses_and_reanalyzes_identically(result, tmp_path):
    doses = result.table("chain_doses").set_index("subject")
    assert doses["mean_dice"].tolist() == pytest.approx(
        result.variants.groupby("subject")["dice"].mean().tolist()
    )
    assert doses["supervoxels"].tolist() == pytest.approx((doses["volume_mm3"] / 8**3).tolist())
    assert render_figures(result) == ["chain_doses", "chain_classes"]
    again = rs.analyze(result, out=tmp_path, report=False, progress=ignore_progress)
    assert read_csv_bytes(again) == read_csv_bytes(result)


def test_chain_warns_of_lesions_with_few_supervoxels(result, plateaus, tmp_path):
    assert load_report_section(result).cautions == []
    # Each lesion has about 10,500 mm³, which is under 4 such supervoxels.
    coarse = run_chain_study(tmp_path, plateaus[:5], chain="C", draws=2, supervoxels={"mm3": 3000})
    (caution,) = load_report_section(coarse).cautions
    assert caution.startswith("5 lesions have only a few supervoxels")
    assert "s0" in caution


def test_chain_is_identical_with_two_workers(plateaus, tmp_path, shared_workers):
    serial, parallel = (
        run_chain_study(tmp_path, plateaus[:4], shift_voxels=[0.25], draws=1, **workers)
        for workers in ({}, {"workers": 2})
    )
    assert read_csv_bytes(serial) == read_csv_bytes(parallel)


def test_chain_respects_current_exclusion_region(tmp_path):
    rows = write_cohort(tmp_path, walled=True)

    def compute_verdict(**barrier):
        # With small supervoxels, growth covers over a fifth of some in the bright region.
        chain = {"chain": "VC", "draws": 1, "supervoxels": {"mm3": 200}}
        result = run_chain_study(tmp_path, rows, tmp_path / "out", **chain, **barrier)
        return get_verdicts(result)[MAXIMUM]

    assert compute_verdict() == "not_robust"
    assert compute_verdict(allowed_range=[None, 2000]) == "robust"
    assert compute_verdict(exclusion_segment=2) == "robust"
    for row in rows:  # The same segment, drawn somewhere else.
        labels = sitk.ReadImage(row["mask"])
        labels[18:, :, :] = 0
        labels[0, 0, 0] = 2
        sitk.WriteImage(labels, row["mask"])
    assert compute_verdict(exclusion_segment=2) == "not_robust"
    with pytest.raises(InputError, match="none of the 8 rows"):
        compute_verdict(exclusion_segment=3)


def test_chain_verdict_fails_on_real_rescans(plateaus, tmp_path):
    rescans = [
        other | {"subject": row["subject"], "session": "2"}
        for row, other in zip(plateaus, plateaus[::-1], strict=True)
    ]
    result = run_chain_study(
        tmp_path, [row | {"session": "1"} for row in plateaus] + rescans, chain="N", draws=3
    )
    assert result.verdicts.set_index("feature").loc[MEAN, "limiting_source"] == "session"
    pairs = result.table("chain_rescans").query("verdict_chain == 'robust'")
    assert pairs["verdict_session"].tolist() == ["not_robust"]
    assert "chain_rescans" in render_figures(result)


def test_chain_case_accepts_parameter_file(plateaus):
    params = {"imageType": {"LoG": {"sigma": [3]}}, "featureClass": {"firstorder": ["Mean"]}}
    image, mask = plateaus[0]["image"], plateaus[0]["mask"]
    result = rs.assess_case(image, mask, segment=1, params=params, chain="RV", **QUIET)
    assert len(result.features) == 31
    assert result.sensitivity["sd"].item() > 0


@pytest.mark.parametrize(
    ("chain", "count"),
    [("NTVC", 40), ("tvc", 40), ("R N V C", 30), ("N", 30), ("NT", 32), ("R", 6)],
)
def test_chain_variant_count(chain, count):
    assert len(ChainSettings(chain=chain).build_variants()) == count


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"chain": "NX"}, "letters R"),
        ({"chain": "N", "draws": 1}, "makes 1 variant"),
        ({"chain": "RTVC", "draws": 100}, "24,000 variant"),
        ({"chain": "R", "draws": 2}, "nothing at random"),
        ({"shift_voxels": [2, 3]}, "a shift in voxels"),
        ({"allowed_range": [5, 1]}, "low to high"),
        ({"exclusion_segment": 1}, "another segment"),
    ],
)
def test_chain_rejects_invalid_settings(plateaus, tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        run_chain_study(tmp_path, plateaus, **setting)
