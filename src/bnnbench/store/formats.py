"""The kinds of stored file, their format versions, and what to say when one cannot be read."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bnnbench.core.errors import StoreError

_KIND = "bnnbench_file"
_WORKING_BYTES = 2**26  # more than HDF5 needs beside netCDF4's two copies of an array


class DamagedError(StoreError):
    """The file is bnnbench's and all its bytes could be read, but they make no sense."""


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    remedy: str = "Delete it and run the same command again, which rebuilds it."
    signature: bytes = b"\x89HDF"  # how such a file begins

    def attributes(self) -> dict[str, Any]:
        """Return the attributes by which a file states its kind and its format."""
        return {_KIND: self.kind, "format_version": self.version}

    def check(self, path: Path, attributes: Mapping[str, Any]) -> None:
        """Refuse a file of another kind, or of a newer format."""
        if (kind := attributes.get(_KIND)) != self.kind:
            raise self._foreign(path, f", but a {kind} file" if kind else "")
        if attributes["format_version"] > self.version:
            raise StoreError(
                f"{path} has format version {attributes['format_version']}, and this bnnbench "
                f"reads {self.kind} files up to version {self.version}. Upgrade bnnbench."
            )

    def _foreign(self, path: Path, detail: str = "") -> StoreError:
        return StoreError(f"{path} is not a bnnbench {self.kind} file{detail}. Check the path.")

    def _unparsed(self, path: Path, error: Exception) -> StoreError:
        content = path.read_bytes()  # raises what the system has against it, if anything
        if content and not content.startswith(self.signature):
            return self._foreign(path)
        if content and _KIND.encode() not in content:
            return self._foreign(path, ", or too little of it is left to tell")
        # HDF5 reports a lack of memory as it does damage, so ask for as much as a read can need.
        bytes(2 * len(content) + _WORKING_BYTES)
        cause = getattr(error, "strerror", error) if content else "it is empty"
        return DamagedError(f"{path} is damaged ({cause}). {self.remedy}")

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Turn a failure to read or parse `path` into a `StoreError` that names its cause."""
        try:
            try:
                yield
            except (OSError, RuntimeError, ValueError, KeyError, AttributeError) as error:
                if getattr(error, "errno", None) in errno.errorcode:  # NetCDF's are negative
                    raise
                raise self._unparsed(path, error) from None
        except FileNotFoundError:
            raise StoreError(f"{path} does not exist. Check the path, or build it first.") from None
        except IsADirectoryError:
            raise StoreError(f"{path} is a folder. Name a {self.kind} file instead.") from None
        except PermissionError:
            raise StoreError(f"{path} may not be read. Fix its permissions.") from None
        except OSError as error:
            advice = "Check the path and its disk, then try again."
            raise StoreError(f"{path} cannot be read ({error.strerror}). {advice}") from None
        except MemoryError:
            raise StoreError(
                f"{path} does not fit in memory. Free some, or ask for more."
            ) from None


DATASET = Format("dataset", 1)
RUN = Format("run", 3, "Copy it again from its source, or delete it to train that run again.")
CHECKPOINT = Format("checkpoint", 1, "The run starts again from the beginning.")
PROBE = Format("probe", 1)
SCORES = Format("scores", 1, signature=b"{")
METRICS = Format("metrics", 1)
