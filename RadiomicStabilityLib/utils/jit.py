"""The compilation options and the disk cache of numba functions."""

import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

# Casts. With an unsigned index, numba omits the check for a negative index.
uint64: Any = numba.uint64
int64: Any = numba.int64

# Unused wrappers only cost compile time.
_HELPER_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}


class _UserCacheImpl(caching.CompileResultCacheImpl):
    """Prefers the user's cache directory. A path beside the source can exceed Windows' limit."""

    _locator_classes = [  # noqa: RUF012
        caching.UserProvidedCacheLocator,
        caching.UserWideCacheLocator,
        caching.InTreeCacheLocator,
    ]


class _OptionalCache(caching.FunctionCache):
    """Treats a cache file that cannot be read or written as a cache miss."""

    _impl_class = _UserCacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compute_checksum(source_files: Iterable[Path]) -> str:
    """Return a suffix for the names of cache files that changes with any of `source_files`."""
    return f"_{zlib.crc32(b''.join(file.read_bytes() for file in source_files)):08x}"


def jit_cached(function: Callable[..., Any], checksum: str = "", **options: Any) -> Any:
    """Compile `function` on first use and cache it on disk. Division by zero follows NumPy.

    numba notices edits to the function's own file only; `checksum` covers those of its callees.
    """
    function.__qualname__ += checksum
    dispatcher: Any = numba.njit(function, error_model="numpy", **options)
    # If no cache directory is writable, each process compiles.
    with suppress(RuntimeError):
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


def jit_helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return numba.njit(function, **_HELPER_OPTIONS)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a helper of an inner loop, which must neither allocate nor return an array.

    Otherwise numba may update the atomic reference count of each array argument in every call.
    """
    options: dict[str, Any] = _HELPER_OPTIONS | {"forceinline": True, "_nrt": False}
    return numba.njit(function, **options)
