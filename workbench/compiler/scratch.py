"""Where workers put temporary files. A worker that is killed cannot tidy up, so the directory is the parent's."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import shutil
import tempfile
import time
from pathlib import Path

_PREFIX = "workbench-compiler-"
_YOUNG_SECONDS = 60


@functools.cache
def _claim() -> tempfile.TemporaryDirectory[str]:
    delete_abandoned()
    made = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with contextlib.suppress(OSError):
        fcntl.flock(os.open(made.name, os.O_RDONLY), fcntl.LOCK_SH)  # Held until this process ends.
    return made


def directory() -> str:
    """Deleted at exit."""
    name = _claim().name
    os.makedirs(name, 0o700, exist_ok=True)  # A notebook can run until the system cleans /tmp.
    return name


def delete_abandoned() -> None:
    """Deletes the directories of killed processes: one precompiled header can be hundreds of megabytes."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(descriptor)
                # A new one may not have been locked yet.
                if status.st_uid == os.getuid() and time.time() - status.st_mtime > _YOUNG_SECONDS:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path)
            finally:
                os.close(descriptor)
