"""The kinds of stored file, their format versions, and what to say when one cannot be read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bnnbench.core.errors import StoreError


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    remedy: str = "Delete it and run the same command again, which rebuilds it."

    def attributes(self) -> dict[str, Any]:
        return {"bnnbench_file": self.kind, "format_version": self.version}

    def check(self, path: Path, attributes: Mapping[str, Any]) -> None:
        if attributes.get("bnnbench_file") != self.kind:
            raise StoreError(f"{path} is not a bnnbench {self.kind} file. Check the path.")
        if attributes["format_version"] > self.version:
            raise StoreError(
                f"{path} has format version {attributes['format_version']}, and this bnnbench "
                f"reads {self.kind} files up to version {self.version}. Upgrade bnnbench."
            )

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise StoreError(f"{path} does not exist. Check the path, or build it first.") from None
        except PermissionError:
            raise StoreError(f"{path} may not be read. Fix its permissions.") from None
        except (OSError, RuntimeError, ValueError, KeyError, AttributeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"{path} is damaged ({cause}). {self.remedy}") from None


DATASET = Format("dataset", 1)
RUN = Format("run", 2, "Copy it again from its source, or delete it to train that run again.")
CHECKPOINT = Format("checkpoint", 1, "The run starts again from the beginning.")
PROBE = Format("probe", 1)
SCORES = Format("scores", 1)
METRICS = Format("metrics", 1)
