"""Writes that happen whole or not at all, and locks that die with their process."""

import fcntl
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from bnnbench.core.errors import StoreError

logger = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes | memoryview | str) -> None:
    partial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror}. Free some space or fix the folder's "
            "permissions, then run the same command again."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _open(path: Path) -> IO[bytes]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("ab")
    except OSError as error:
        raise StoreError(
            f"cannot create {path}: {error.strerror}. Free some space or fix the folder's "
            "permissions, then run the same command again."
        ) from None


def try_lock(path: Path) -> IO[bytes] | None:
    """The open file that holds the lock, or None if another process has it."""
    file = _open(path)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    except OSError as error:  # some cluster file systems are mounted without locks
        logger.warning("Cannot lock %s (%s); run one command at a time here.", path, error.strerror)
    return file


@contextmanager
def locked(path: Path, waiting_message: str | None = None) -> Iterator[None]:
    file = try_lock(path)
    if file is None:
        if waiting_message:
            logger.warning(waiting_message)
        file = _open(path)
        fcntl.flock(file, fcntl.LOCK_EX)
    with file:
        yield


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    file = try_lock(path)
    if file:
        file.close()
    return file is None
