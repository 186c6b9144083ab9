"""Imposes Windows' rules on every Python process that has this directory on PYTHONPATH.

WINDOWS_RULES lists the rules, by default all:

- `paths`: a path has at most 259 characters, and a new directory at most 247.
- `files`: a file that this process has open cannot be replaced, renamed or removed, and neither can
  its directory.
- `spawn`: no process is forked from a running interpreter.
"""

import errno
import os
import sys
from contextlib import suppress

MAX_PATH_LENGTH, MAX_DIRECTORY_LENGTH = 259, 247
RULES = os.environ.get("WINDOWS_RULES", "paths,files,spawn").split(",")
# By audit event: the index of each path argument, and of the descriptor that it is relative to.
_PATH_ARGUMENTS = {
    "open": {0: None},
    "os.mkdir": {0: 2},
    "os.scandir": {0: None},
    "os.remove": {0: 1},
    "os.rename": {0: 2, 1: 3},
}


def _read_descriptor_path(descriptor):
    return os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115


def _is_open(path):
    """Return whether this process has `path` open, or a file under it."""
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            if f"{_read_descriptor_path(descriptor)}/".startswith(f"{path}/"):
                return True
    return False


def _check_event(event, arguments):
    if event == "os.fork" and "spawn" in RULES:
        raise OSError(errno.ENOSYS, "Windows cannot fork")
    for path_index, descriptor_index in _PATH_ARGUMENTS.get(event, {}).items():
        if not isinstance(arguments[path_index], str | bytes | os.PathLike):
            continue
        descriptor = arguments[descriptor_index] if descriptor_index else -1
        parent = _read_descriptor_path(descriptor) if descriptor >= 0 else ""
        path = os.path.join(parent, os.fsdecode(arguments[path_index]))  # noqa: PTH118
        path = os.path.abspath(path)  # noqa: PTH100
        max_length = MAX_DIRECTORY_LENGTH if event == "os.mkdir" else MAX_PATH_LENGTH
        if "paths" in RULES and len(path) > max_length:
            raise FileNotFoundError(errno.ENOENT, "The path is too long for Windows", path)
        is_change = event in ("os.remove", "os.rename")
        if is_change and "files" in RULES and _is_open(path) and not _is_temporary():
            raise PermissionError(errno.EACCES, "The file is open", path)


def _is_temporary():
    """Whether the caller unlinks an open file only on POSIX, as tempfile and filelock do."""
    return any(
        sys._getframe(depth).f_globals["__name__"] in ("tempfile", "filelock._unix")
        for depth in (2, 3)
    )


def _refuse_forkserver():
    raise OSError(errno.ENOSYS, "Windows has no fork server")


sys.addaudithook(_check_event)
if "spawn" in RULES:
    from multiprocessing import forkserver

    forkserver.ensure_running = _refuse_forkserver
