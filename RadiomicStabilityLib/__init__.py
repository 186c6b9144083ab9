"""Find out which radiomic features are stable under changes of contour, noise and binning.

The public API consists of the names in `__all__`, their documented members, and the names that the
manual imports from submodules: `imaging.read`, `imaging.write`, `imaging.adc`, `perturb.base`,
`perturb.recipe`, `perturb.surfaces`, `outcome.model`, `outcome.roc`, `outcome.sampling` and
`stats.reliability`. Everything else is internal and can change in any release.

Invalid input raises `InputError`. The traceback of an unexpected exception that fails one lesion or
the report is sent to the `RadiomicStabilityLib` logger.
"""

from typing import TYPE_CHECKING

from RadiomicStabilityLib import api
from RadiomicStabilityLib.errors import InputError, InputWarning
from RadiomicStabilityLib.utils.lazy_exports import build_lazy_getattr
from RadiomicStabilityLib.version import __version__

if TYPE_CHECKING:
    from RadiomicStabilityLib.api import *  # noqa: F403

__all__ = ["InputError", "InputWarning", "__version__"]
__all__ += api.__all__

# Lazy, so that `radstab --help` and Slicer's contour preview import no large library.
__getattr__ = build_lazy_getattr(
    __name__,
    {
        "api": api.__all__,
        # Internal names that the Slicer module imports.
        "features.catalog": ["DEFAULT_NAMES"],
        "features.names": ["FeatureName"],
        "features.options": ["Binning"],
        "study.analysis.sensitivity": ["has_ratio_scale"],
        "study.cohort": ["DEFAULT_LESION_ID", "LESION_KEY_COLUMNS"],
        "study.execution.workers": ["start_forkserver"],
        "study.inputs.phantom": ["format_subject_name", "generate_synthetic_lesion"],
        "study.inputs.single_case": ["DEFAULT_SUBJECT_ID"],
        "study.storage.csv_tables": ["write_table"],
        "utils.number_list": ["parse_number_list"],
        "utils.paths": ["find_unused_path"],
        "utils.temporary_directory": ["TemporaryResultDirectory"],
        "utils.threads": ["map_in_threads", "use_threads"],
        "workflows.add_case": ["add_case"],
    },
)


def __dir__() -> list[str]:
    return __all__
