"""Digests of settings and of files. They go into output paths, which is what decides reruns."""

import hashlib
import json
from pathlib import Path
from typing import Any

DIGEST_LENGTH = 10
PACKAGE = Path(__file__).resolve().parents[1]


def _without_none(value: Any) -> Any:
    """Drop unset values, so that adding a setting keeps the digests of stored runs."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return value


def digest(*values: Any) -> str:
    """Return a digest of anything that JSON can hold. The order of keys does not count."""
    text = json.dumps([_without_none(value) for value in values], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def file_digest(path: Path) -> str:
    """Return a digest of the bytes that are there now."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def files_digest(*paths: str | Path) -> str:
    """Return a digest of these files' contents, in this order, whatever their names."""
    return digest(*(file_digest(Path(path)) for path in paths))
