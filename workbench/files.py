"""Writes a user's file so that a crash or a full disk leaves the old one whole."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path

# In the package once it is installed, and beside it in a checkout.
TUTORIALS = tuple(parent / "notebooks" for parent in Path(__file__).resolve().parents[:2])


def can_write(path: Path) -> bool:
    """For a refusal ahead of long work."""
    return not path.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)


def write(path: str | os.PathLike[str], data: str | bytes) -> None:
    """Replaces the file that `path` names or links to, in one step. Text is UTF-8. An `OSError` names `path`.

    What cannot be replaced is written in place: a pipe, a device, a mounted file, or one in a read-only directory.
    """
    content = data.encode(errors="replace") if isinstance(data, str) else data
    target = Path(os.path.realpath(path))
    try:
        in_place = os.path.exists(path) and not (target.is_file() and os.access(target, os.W_OK))
        if in_place or target.is_symlink() or not _replaced(target, content):  # Only a loop resolves to a link.
            Path(path).write_bytes(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replaced(target: Path, content: bytes) -> bool:
    draft = target.with_name(f".workbench-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            # There may be no old file, and some file systems have no modes or owners.
            with contextlib.suppress(OSError):
                old = target.stat()
                draft.chmod(stat.S_IMODE(old.st_mode))
                os.chown(draft, old.st_uid, old.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
            return False
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    return True
