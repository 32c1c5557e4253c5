"""Replace a file in one step, by a draft that is written beside it.

A writer holds a lock on its draft, which the system lifts if the writer dies. That tells a
forsaken draft from one in use. Windows needs no lock, as it cannot delete an open file.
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

if _POSIX := sys.platform != "win32":
    import fcntl

_ACL = "system.posix_acl_access"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` if the block ends well, and is removed if not."""
    target = Path(path).resolve()
    # By a digest, as the target's name may be as long as a name can be.
    prefix = f".lsde-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"
    for other in target.parent.glob(f"{prefix}*.tmp"):
        _remove_if_forsaken(other)
    before = target.stat() if _POSIX and target.exists() else None
    # Whoever opens a file can go on reading it, so it must be private from the start.
    opener = partial(os.open, mode=before.st_mode & 0o600 if before else 0o666)
    while True:
        draft = target.with_name(f"{prefix}{uuid.uuid4().hex}.tmp")
        try:
            with open(draft, "xb", opener=opener) as file:
                if _POSIX:
                    with suppress(OSError):  # where there are no locks, nothing is removed either
                        fcntl.flock(file, fcntl.LOCK_EX)
                if not draft.exists():  # another save came upon it before the lock
                    continue
                if before:
                    _pass_on_access(target, before, file.fileno())
                yield file
                file.flush()
                os.fsync(file.fileno())
                if not _POSIX:
                    file.close()
                draft.replace(target)
                return
        finally:
            draft.unlink(missing_ok=True)


def _remove_if_forsaken(draft: Path) -> None:
    with suppress(OSError):  # it is in use, or gone, or not ours to remove
        if not _POSIX:
            return draft.unlink()
        with draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def _pass_on_access(target: Path, before: os.stat_result, draft: int) -> None:
    """Each step may be refused, which must never leave the draft open to more readers."""
    mode = stat.S_IMODE(before.st_mode)
    with suppress(OSError):
        os.chown(draft, -1, before.st_gid)
    with suppress(OSError):
        if os.fstat(draft).st_gid != before.st_gid:  # the group's rights would go to other people
            common = mode & mode >> 3 & 0o7
            mode = mode & 0o700 | common << 3 | common
        elif sys.platform == "linux":
            _copy_access_list(target, draft)
        os.chmod(draft, mode)
    with suppress(OSError):
        os.chown(draft, before.st_uid, -1)


def _copy_access_list(target: Path, draft: int) -> None:
    """If the target has none, the draft loses the one that its folder gave it."""
    try:
        os.setxattr(draft, _ACL, os.getxattr(target, _ACL))
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        with suppress(OSError):
            os.removexattr(draft, _ACL)
