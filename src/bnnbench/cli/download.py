"""`bnnbench download`: fetch public datasets into `data_dir` ahead of a run."""

from pathlib import Path

from bnnbench.cli.settings import read_settings
from bnnbench.core.errors import UserError
from bnnbench.core.wording import choices
from bnnbench.datasets.fetching import fetch, files_of
from bnnbench.datasets.labelled.makers import MAKERS
from bnnbench.datasets.uci import UCI_SETS


def main(names: list[str], configfile: list[Path], config: list[str]) -> None:
    known = [*MAKERS, *UCI_SETS]
    for name in names:
        if name not in known:
            raise UserError(f"There is no dataset {name!r}. {choices(name, known)}")
    data_dir = Path(read_settings(configfile, config).data_dir).expanduser()
    for name in names:
        for file in files_of(name, data_dir):
            fetch(file)
            print(file)
