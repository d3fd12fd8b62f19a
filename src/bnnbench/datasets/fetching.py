"""The public files that belong under `data_dir`, each in a folder named after its source."""

from pathlib import Path

from bnnbench.datasets.download import UCI_FOLDER, download, uci_path
from bnnbench.datasets.labelled.makers import MAKERS, makers_files

FOLDERS = (UCI_FOLDER, *MAKERS)


def files_of(name: str, data_dir: Path) -> list[Path]:
    """`name` is a UCI set, or a set of images or text."""
    if name in MAKERS:
        return makers_files(name, data_dir)
    return [uci_path(name, data_dir)]


def fetch(file: Path) -> None:
    """Download one of those files, unless it is there."""
    if file.parent.name == UCI_FOLDER:
        from bnnbench.datasets.uci import fetch_uci  # slow to import

        fetch_uci(file.stem, file.parents[1])
    elif not file.exists():
        maker = MAKERS[file.parent.name]
        download(maker.address + file.name, file, maker.checksums[file.name])
