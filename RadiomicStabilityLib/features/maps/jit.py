"""The decorator of the window kernels, which call the engine's kernels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import event

from RadiomicStabilityLib.features.engine import kernels
from RadiomicStabilityLib.features.engine.kernels.jit import jit_kernel
from RadiomicStabilityLib.utils.jit import compute_checksum

# A cached kernel contains the code of its callees, and numba does not notice edits to their files.
_CHECKSUM = compute_checksum(sorted(Path(kernels.__file__).parent.glob("*.py")))


def jit_window_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, and cache it until any kernel of the engine changes."""
    function.__qualname__ += _CHECKSUM
    return jit_kernel(function)


class CompilationListener(event.Listener):
    """Calls `callback` once, when numba first compiles a kernel instead of loading it."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback: Callable[[], None] | None = callback

    def on_start(self, _: Any) -> None:
        callback, self._callback = self._callback, None
        if callback:
            callback()

    def on_end(self, _: Any) -> None:
        pass
