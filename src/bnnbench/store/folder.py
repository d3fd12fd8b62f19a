"""Where everything lives under `results_dir`."""

import re
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

COMPARISON = "compare"  # the study of a comparison that is given no name
RESERVED_NAMES = (
    *("datasets", "runs", "probes", "scores", "checkpoints", "logs"),
    *("tables.tex", "report.html"),
)
# A readable name, the seed, and the digests of the settings and of the code.
RUN_STEM = re.compile(r".+-seed\d+-(?P<settings>[0-9a-f]{10})-(?P<code>[0-9a-f]{10})")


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

    @property
    def ledger(self) -> Path:
        """The files with fixed names that bnnbench wrote, which are all that it may replace."""
        return self.root / ".written.json"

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

    def receipt(self, stem: str, rule: str = "train") -> Path:
        """The file that a training rule declares as its output, since Snakemake deletes outputs."""
        return self.state / "receipts" / rule / f"{stem}.stamp"

    def run_lock(self, stem: str) -> Path:
        return self.state / "locks" / f"{stem}.lock"

    def progress(self, stem: str) -> Path:
        return self.state / "progress" / f"{stem}.json"

    def plan(self, name: str) -> Path:
        return self.state / "plans" / f"{name}.jsonl"

    def record(self, study: str, origin: str) -> Path:
        """The runs that a study used when one config last built it, which `clean` keeps."""
        return self.root / ".studies" / study / f"{origin}.txt"

    def reads(self, name: str) -> Path:
        """The records of which of the user's files a run, a dataset or some scores came from."""
        return self.root / ".reads" / name

    def exhibits(self, study: str) -> Path:
        """Copies of a study's tables and figures, for `snakemake --report`."""
        return self.state / "exhibits" / study

    def section(self, study: str, suffix: str) -> Path:
        """A study's part of the document or the page."""
        return self.state / "sections" / f"{study}.{suffix}"

    def stamp(self, stage: str, digest: str) -> Path:
        return self.state / "stamps" / stage / f"{digest}.stamp"

    def stamps_of(self, study: str) -> list[Path]:
        """Return the stamps of a study's stages, and those of the documents that hold it."""
        homes = (self.state / "stamps" / name for name in (study, ".document"))
        return [stamp for home in homes for stamp in home.rglob("*.stamp")]

    def earlier(self, study: str) -> Path:
        """The folder of the comparisons that a later one replaced, with a subfolder for each."""
        return self.study(study) / "earlier"

    def study(self, name: str) -> Path:
        return self.root / name

    def frame(self, digest: str) -> Path:
        """The path at which a frame that was given from Python is saved."""
        return self.root / "datasets" / digest / "table.parquet"

    def model(self, study: str, number: int) -> Path:
        """The winner of a comparison on its first target, its second, and so on."""
        return self.study(study) / ("model.nc" if number == 1 else f"model-{number}.nc")

    def models(self, study: str) -> list[Path]:
        """Return the files of the winners that a comparison has stored."""
        return list(takewhile(Path.exists, (self.model(study, number) for number in count(1))))
