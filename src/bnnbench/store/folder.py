"""Where everything lives under `results_dir`."""

from dataclasses import dataclass
from pathlib import Path

RESERVED_NAMES = (
    *("datasets", "runs", "probes", "scores", "checkpoints", "logs"),
    *("tables.tex", "report.html"),
)


@dataclass(frozen=True)
class ResultsFolder:
    """Runs and datasets are named by their *stem*: a readable name, then digests."""

    root: Path

    @property
    def state(self) -> Path:
        """Bookkeeping that can be deleted whenever no job is running."""
        return self.root / ".state"

    @property
    def document(self) -> Path:
        return self.root / "tables.tex"

    @property
    def page(self) -> Path:
        return self.root / "report.html"

    @property
    def invocation_lock(self) -> Path:
        return self.state / "invocation.lock"

    def dataset(self, stem: str) -> Path:
        return self.root / "datasets" / f"{stem}.nc"

    def run(self, stem: str) -> Path:
        return self.root / "runs" / f"{stem}.nc"

    def probe(self, stem: str) -> Path:
        return self.root / "probes" / f"{stem}.nc"

    def scores(self, stem: str, code_digest: str) -> Path:
        return self.root / "scores" / f"{stem}-{code_digest}.json"

    def checkpoint(self, stem: str) -> Path:
        return self.root / "checkpoints" / f"{stem}.nc"

    def log(self, stem: str) -> Path:
        return self.root / "logs" / f"{stem}.log"

    def receipt(self, stem: str) -> Path:
        """What `train` declares as its output, since Snakemake deletes declared outputs."""
        return self.state / "trained" / f"{stem}.stamp"

    def run_lock(self, stem: str) -> Path:
        return self.state / "locks" / f"{stem}.lock"

    def progress(self, stem: str) -> Path:
        return self.state / "progress" / f"{stem}.json"

    def manifest(self, digest: str) -> Path:
        return self.state / "manifests" / f"{digest}.json"

    def section(self, study: str, suffix: str) -> Path:
        """A study's part of the document or the page."""
        return self.state / "sections" / f"{study}.{suffix}"

    def stamp(self, stage: str, digest: str) -> Path:
        return self.state / "stamps" / stage / f"{digest}.stamp"

    def study(self, name: str) -> Path:
        return self.root / name
