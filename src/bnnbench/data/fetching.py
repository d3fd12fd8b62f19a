"""The public files that belong under `data_dir`, each in a folder named after its source."""

from pathlib import Path

from bnnbench.data.download import download
from bnnbench.data.labelled.makers import MAKERS, makers_files

UCI_FOLDER = "uci"
FOLDERS = (UCI_FOLDER, *MAKERS)


def files_of(name: str, data_dir: Path) -> list[Path]:
    """`name` is a UCI set, or a set of images or text."""
    if name in MAKERS:
        return makers_files(name, data_dir)
    return [data_dir / UCI_FOLDER / f"{name}.txt"]


def fetch(file: Path) -> None:
    """Download one of those files, unless it is there."""
    if file.parent.name == UCI_FOLDER:
        from bnnbench.data.uci import fetch_uci  # slow to import, and planning does without

        fetch_uci(file.stem, file.parents[1])
    elif not file.exists():
        maker = MAKERS[file.parent.name]
        download(maker.address + file.name, file, maker.checksums[file.name])
