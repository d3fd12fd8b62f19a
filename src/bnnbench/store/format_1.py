"""What a results folder of format 1 (commit 2f90c86) has in place of today's files.

Its run files have the layout of format 2, with fewer arrays and settings.
"""

import json
import os
from pathlib import Path

from bnnbench.store.folder import ResultsFolder

_STUDY_FILES = ("metrics.nc", "metrics.csv", "comparison.csv", "config.yaml")


def ledger(folder: ResultsFolder) -> dict[str, str]:
    """Return the ledger that the folder would have had.

    Its stamps list the files of each report. The others may be replaced, but are never removed.
    """
    found: dict[Path, str] = {}
    for metrics in folder.root.glob("*/metrics.nc"):
        if b"bnnbench_file" in metrics.read_bytes():
            home = metrics.parent
            files = [*(home / name for name in _STUDY_FILES), folder.document, folder.page]
            found |= dict.fromkeys([*files, *home.glob("tables/*"), *home.glob("figures/*")], "")
    for stamp in folder.state.glob("stamps/*/report/*.stamp"):
        listed = (stamp.parent / name for name in stamp.read_text().splitlines())
        found |= {Path(os.path.normpath(path)): f"{stamp.parts[-3]}/report" for path in listed}
    return {
        os.path.relpath(path, folder.root): stage for path, stage in found.items() if path.exists()
    }


def records(folder: ResultsFolder) -> list[tuple[str, Path, list[str]]]:
    """Return each study's name, the manifest that lists its runs, and those runs."""
    studies = {p: json.loads(p.read_bytes()) for p in folder.state.glob("manifests/*.json")}
    return [
        (study["name"], path, [stem for m in study["models"] for stem in m["runs"].values()])
        for path, study in studies.items()
    ]
