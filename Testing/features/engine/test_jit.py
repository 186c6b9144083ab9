import ast
import subprocess
import sys
from pathlib import Path

from numba.core import event

from RadiomicStabilityLib.features.engine import compute
from RadiomicStabilityLib.features.engine.kernels import jit
from RadiomicStabilityLib.features.options import Binning
from RadiomicStabilityLib.features.step_settings import Texture
from Testing.features.engine_cases import (
    extract_case,
    list_feature_names,
    make_case,
    make_textured_case,
)
from Testing.helpers import requirements

KERNELS = Path(jit.__file__).parent


def test_kernel_imports_are_covered_by_cache_checksum():
    imported = {
        requirements.ROOT / f"{node.module.replace('.', '/')}.py"
        for file in KERNELS.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("RadiomicStabilityLib")
    }
    assert imported == {(KERNELS / name).resolve() for name in jit.SHARED_SOURCES}


def test_default_features_load_no_ibsi_kernel():
    script = """
from RadiomicStabilityLib.features.engine import compute
from RadiomicStabilityLib.features.engine.kernels import convolution, ellipsoid, peak, texture
kernels = convolution.correlate_axis, ellipsoid.fit_enclosing_ellipsoid, peak.find_peaks
for arguments in (), (["peak_Local"],), (compute.FEATURES, ["convolution"]):
    compute.compile_kernels(*arguments)
    variants = texture.compute_zone_rows, texture.compute_glcm_rows
    print(*(len(kernel.signatures) for kernel in (*kernels, *variants)))
"""
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=requirements.ROOT, text=True)
    assert output.splitlines() == ["0 0 0 1 1", "0 0 1 1 1", "2 1 1 2 2"]


def test_compile_kernels_covers_all_signatures():
    compute.compile_kernels(textures=[Texture(weighting="infinity")])
    names = list_feature_names(
        "shape", "shape2D", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"
    )
    image, mask = make_textured_case(0, (3, 4, 5), 9)
    cases = [
        (image, mask),
        make_case(image.voxels.astype("f4"), spacing=(1, 2, 3)),
        make_case([[[1]]]),
    ]
    with event.install_recorder("numba:compile") as recorder:
        for case in cases:
            for space in "3d", "slices_merged", "slices_averaged", "slices_separate":
                extract_case(
                    case, names, Binning(width=2), space=space, slice_axis=2, voxel_array_shift=1
                )
            extract_case(case, names, Binning(count=3, quantizer="equal"), weighting="infinity")
    assert not recorder.buffer
