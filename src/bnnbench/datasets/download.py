"""Fetching a file, and checking it against its checksum."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

from bnnbench.core.errors import UserError
from bnnbench.core.files import write_atomically
from bnnbench.core.wording import count

UCI_FOLDER = "uci"
_MD5_DIGITS = 32


class DownloadError(UserError):
    """A file could not be fetched, or is not the one that was expected."""


def uci_path(name: str, data_dir: Path) -> Path:
    """Return where a UCI set's file belongs, whether or not it is there."""
    return data_dir / UCI_FOLDER / f"{name}.txt"


def download(
    url: str,
    path: Path,
    checksum: str | None,
    attempts: int = 4,
    timeout: float = 30,
) -> None:
    """Write `path` whole and verified, or not at all.

    The checksum is a SHA-256 or an MD5. An attempt ends after `timeout` seconds of silence.
    """
    import pooch  # type: ignore[import-untyped]  # slow to import

    pooch.get_logger().setLevel("WARNING")
    registry = {path.name: f"md5:{checksum}" if len(checksum or "") == _MD5_DIGITS else checksum}
    # A file that the server compressed on the way would be unpacked, and fail its checksum.
    downloader = pooch.HTTPDownloader(timeout=timeout, headers={"Accept-Encoding": "identity"})
    try:
        # Not straight to `path`: pooch's files are not synced, and only their owner may read them.
        with TemporaryDirectory() as folder:
            source = pooch.Pooch(folder, "", registry, {path.name: url}, attempts - 1)
            write_atomically(
                path, Path(source.fetch(path.name, downloader=downloader)).read_bytes()
            )
    except (OSError, ValueError) as error:
        cause: BaseException = error
        while cause.__context__:  # requests wraps it in several layers
            cause = cause.__context__
        raise DownloadError(
            f"cannot download {url} after {count(attempts, 'attempt')}: {str(cause).rstrip('.')}. "
            f"Check the connection, or fetch it on another machine and put it at {path}."
        ) from None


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
            f"{path} has the SHA-256 {found}, not {sha256}. Move it away to download it again, "
            f"or replace it with {url}."
        )
