"""Writes that happen whole or not at all, and locks that die with their process."""

import fcntl
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from bnnbench.core.errors import StoreError

logger = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"
_devices_without_locks: set[int] = set()


def cache_folder() -> Path:
    """Return where this machine keeps what bnnbench works out about its own code."""
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(root or Path.home() / ".cache") / "bnnbench"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror}. Free some space or fix the folder's "
            "permissions, then run the same command again."
        ) from None


def write_atomically(path: Path, content: bytes | memoryview | str) -> None:
    """Write a file, with its folders. Even after a power cut, it is the old file or the new."""
    partial = path.parent / f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}"
    try:
        with _writing(path):
            with _open(partial) as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def _open(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")


def _flock(file: IO[bytes], operation: int, folder: Path) -> bool:
    """Lock a file. Return False if its file system has no locks, as some on clusters have not."""
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        raise
    except OSError as error:
        if (device := os.fstat(file.fileno()).st_dev) not in _devices_without_locks:
            _devices_without_locks.add(device)
            message = "Cannot lock files in %s (%s); run one command at a time here."
            logger.warning(message, folder, error.strerror)
        return False
    return True


def supports_locks(folder: Path) -> bool:
    """Whether locks in `folder`, which is made if need be, exclude anyone. If not, all succeed."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            return _flock(file, fcntl.LOCK_EX, folder)


def try_lock(path: Path) -> IO[bytes] | None:
    """Return the open file that holds the lock, or None if another process has it."""
    with _writing(path):
        file = _open(path)
    try:
        _flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB, path.parent)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def locked(path: Path, waiting_message: str | None = None) -> Iterator[None]:
    """Wait for the lock. Its file stays, or a waiter and a newcomer would each lock their own."""
    with _writing(path):
        file = _open(path)
    with file:
        try:
            _flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB, path.parent)
        except BlockingIOError:
            if waiting_message:
                logger.warning(waiting_message)
            _flock(file, fcntl.LOCK_EX, path.parent)
        yield


def is_locked(path: Path) -> bool:
    """Whether a process holds the lock. This creates nothing, and needs no right to write."""
    try:
        with path.open("rb") as file:
            _flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB, path.parent)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}. Fix its permissions.") from None
    return False
