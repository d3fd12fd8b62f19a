"""Fetching a file, and checking it against its checksum."""

import hashlib
import time
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from bnnbench.core.errors import UserError
from bnnbench.core.files import write_atomically
from bnnbench.core.wording import count

UCI_FOLDER = "uci"
_MD5_DIGITS = 32
_PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class DownloadError(UserError):
    """A file could not be fetched, or is not the one that was expected."""


def uci_path(name: str, data_dir: Path) -> Path:
    return data_dir / UCI_FOLDER / f"{name}.txt"


def download(
    url: str,
    path: Path,
    checksum: str | None,
    attempts: int = 4,
    timeout: float = 30,
    pause: float = 1,
) -> None:
    """Write `path` whole and verified, or not at all.

    The checksum is a SHA-256 or an MD5. An attempt ends after `timeout` seconds of silence, and the
    `pause` between attempts doubles.
    """
    algorithm = "MD5" if len(checksum or "") == _MD5_DIGITS else "SHA-256"
    for attempt in range(1, attempts + 1):
        try:
            with urlopen(url, timeout=timeout) as response:
                content = response.read()
        except HTTPError as error:
            error.close()
            cause = f"the server answered {error.code} {error.reason}"
            if (
                error.code < HTTPStatus.INTERNAL_SERVER_ERROR
                and error.code not in _PASSING_REFUSALS
            ):
                break
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        else:
            found = hashlib.new(algorithm.replace("-", ""), content).hexdigest()
            if checksum in (found, None):
                write_atomically(path, content)
                return
            cause = f"what arrived has the {algorithm} {found}, not {checksum}"
        if attempt < attempts:
            time.sleep(pause * 2 ** (attempt - 1))
    raise DownloadError(
        f"cannot download {url} after {count(attempt, 'attempt')}: {cause}. Check the connection, "
        f"or fetch it on another machine and put it at {path}."
    )


def ensure_file(url: str, path: Path, sha256: str) -> None:
    """Download the file unless it is there. One that differs may be the user's, so it is kept."""
    if not path.exists():
        download(url, path, sha256)
        return
    try:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DownloadError(f"{path} cannot be read: {error.strerror}.") from None
    if found != sha256:
        raise DownloadError(
            f"{path} has the SHA-256 {found}, not {sha256}. Delete it to download it again, or "
            f"replace it with {url}."
        )
