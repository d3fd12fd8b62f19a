"""Which optional inputs a classifier is probed with, and the digest that this gives its probes."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from bnnbench.config.dataset_schema import LabelledSettings
from bnnbench.config.digests import code_digest, digest
from bnnbench.datasets.labelled.exposures import optional_sets
from bnnbench.datasets.labelled.makers import MAKERS, is_present
from bnnbench.store.folder import ResultsFolder


@dataclass(frozen=True)
class Probing:
    digest: str
    supplied: dict[str, str | None]  # the path of the user's own copy, or None for the maker's


def choose_probing(
    key: str, dataset: LabelledSettings, data_dir: Path, folder: ResultsFolder, stems: list[str]
) -> Probing:
    """A maker's set counts if it is in `data_dir`, or if these runs were already probed with it.

    So results that are copied to a machine without the data keep their columns.
    """
    own = dataset.own_copies(key)
    public = [name for name in optional_sets(dataset.benchmark) if name in MAKERS.keys() - own]
    here = [name for name in public if is_present(name, data_dir)]
    absent = [name for name in public if name not in here]

    def probing(makers: list[str]) -> Probing:
        contents = dict.fromkeys(makers, "maker") | {name: c.content for name, c in own.items()}
        paths = dict.fromkeys(makers) | {name: copy.path for name, copy in own.items()}
        return Probing(digest(contents, code_digest("bnnbench.cli.jobs.probe")), paths)

    for size in range(len(absent), 0, -1):
        for more in combinations(absent, size):
            wider = probing([*here, *more])
            if all(folder.probe(f"{stem}-{wider.digest}").exists() for stem in stems):
                return wider
    return probing(here)
