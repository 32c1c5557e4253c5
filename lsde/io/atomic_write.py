"""Replace a file atomically: write a temporary file beside it, and rename that.

A writer holds a lock on its temporary file, which the system lifts if the writer dies. That tells
an abandoned file from one in use. Windows needs no lock, as it cannot delete an open file.
"""

import errno
import hashlib
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

_POSIX = sys.platform != "win32"
if _POSIX:
    import fcntl

_ACCESS_LIST = "system.posix_acl_access"  # the extended attribute in which Linux keeps a file's ACL
_DEFAULT_MODE = 0o666  # as for any new file; the umask then narrows it
_OWNER_READ_WRITE = stat.S_IRUSR | stat.S_IWUSR


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` if the block ends well, and is removed if not.

    It gets the permissions of the file that it replaces, and if allowed its owner and group.
    """
    target = Path(path).resolve()
    # A digest stands for the target's name, which may be as long as a name can be.
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    prefix = f".lsde-{digest}-"
    for leftover in target.parent.glob(f"{prefix}*.tmp"):
        _remove_if_abandoned(leftover)
    old_status = target.stat() if _POSIX and target.exists() else None
    # Whoever opens a file can go on reading it, so it must be private from the start.
    mode = _DEFAULT_MODE if old_status is None else old_status.st_mode & _OWNER_READ_WRITE
    while True:
        temporary = target.with_name(f"{prefix}{uuid.uuid4().hex}.tmp")
        try:
            with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
                _lock(file)
                if not temporary.exists():  # another save took it for abandoned before the lock
                    continue
                if old_status is not None:
                    _copy_ownership_and_permissions(target, old_status, file.fileno())
                yield file
                file.flush()
                os.fsync(file.fileno())
                if not _POSIX:  # Windows cannot rename an open file
                    file.close()
                temporary.replace(target)
                return
        finally:
            temporary.unlink(missing_ok=True)


def _lock(file: BinaryIO) -> None:
    """Mark a temporary file as in use until it is closed."""
    if _POSIX:
        with suppress(OSError):  # where there are no locks, nothing is removed either
            fcntl.flock(file, fcntl.LOCK_EX)


def _remove_if_abandoned(temporary: Path) -> None:
    """Remove a temporary file, unless its writer is still at work."""
    with suppress(OSError):  # it is in use, or gone, or not ours to remove
        if _POSIX:
            with temporary.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                temporary.unlink()
        else:
            temporary.unlink()


def _copy_ownership_and_permissions(target: Path, status: os.stat_result, descriptor: int) -> None:
    """Give an open file the group, permissions and owner of the target, which has this status.

    Each step may be refused, which must never leave the file open to more readers than the target.
    """
    mode = stat.S_IMODE(status.st_mode)
    with suppress(OSError):
        os.chown(descriptor, -1, status.st_gid)
    with suppress(OSError):
        if os.fstat(descriptor).st_gid != status.st_gid:
            mode = _mode_for_another_group(mode)
        elif sys.platform == "linux":
            _copy_access_list(target, descriptor)
        os.chmod(descriptor, mode)
    with suppress(OSError):
        os.chown(descriptor, status.st_uid, -1)


def _mode_for_another_group(mode: int) -> int:
    """Give the group and all others only the rights that both had, as other people now get them."""
    group_rights = (mode & stat.S_IRWXG) >> 3
    common_rights = group_rights & (mode & stat.S_IRWXO)
    return (mode & stat.S_IRWXU) | (common_rights << 3) | common_rights


def _copy_access_list(target: Path, descriptor: int) -> None:
    """Give an open file the target's ACL. If that has none, drop any that the folder gave it."""
    try:
        os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        with suppress(OSError):
            os.removexattr(descriptor, _ACCESS_LIST)
