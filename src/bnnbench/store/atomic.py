"""Writes that either happen whole or leave the old file as it was."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from bnnbench.errors import StoreError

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
