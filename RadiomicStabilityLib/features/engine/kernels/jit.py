"""Decorators that compile and cache the kernels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from RadiomicStabilityLib.utils.jit import (
    compute_checksum,
    int64,
    jit_cached,
    jit_helper,
    jit_inline,
    uint64,
)

__all__ = ["int64", "jit_helper", "jit_inline", "jit_kernel", "uint64"]

# numba's cache notices edits to a kernel's own file only. These are the files that kernels take
# code or field order from, and their checksum is made part of each cache file's name.
SHARED_SOURCES = (
    "jit.py",
    "common.py",
    "glcm.py",
    "glcm_matrix.py",
    "glcm_mcc.py",
    "gldm.py",
    "gldzm.py",
    "glrlm.py",
    "glszm.py",
    "ngtdm.py",
    "size_matrix.py",
    "../../families/sums.py",
    "../../../utils/jit.py",
    "../../../utils/simd.py",
    "../../../utils/float_simd.py",
)
_CHECKSUM = compute_checksum(Path(__file__).parent / name for name in SHARED_SOURCES)


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    return jit_cached(function, _CHECKSUM, nogil=True, no_cfunc_wrapper=True)
