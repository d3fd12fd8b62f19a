"""Starting Snakemake on the packaged workflow, in the current folder."""

import os
import re
import sys
from pathlib import Path

from bnnbench.cli.progress import DISPLAY_VARIABLE
from bnnbench.config.load import WORKFLOW_ROOT
from bnnbench.core.errors import ConfigError

_SLURM_PROFILE = "workflow/profiles/slurm"
_SAYS_HOW_MANY_JOBS = ("-c", "--cores", "-j", "--jobs", "--profile", "--executor", "-e")
_HELP = f"""usage: bnnbench run [OPTION ...]

Run the pipeline in this folder, with the settings of bnnbench.yaml if there is one.

  --configfile FILE ...     other settings files
  --config KEY=VALUE ...    settings over the files', such as preset=thesis or run=[uci]
  --cores N                 how many to use (default: all)
  --resources gpu=1         how many jobs may use a GPU at once
  --profile {_SLURM_PROFILE}
                            submit the jobs to Slurm
  --dry-run                 list the jobs, and run none
  --verbose                 show Snakemake's log in place of the progress

Any other option goes to Snakemake: see `snakemake --help`.
`bnnbench plan` estimates the time, and `bnnbench status` shows each run in progress."""


def snakemake_command(options: list[str]) -> list[str]:
    """With all cores unless told otherwise. Snakemake also gets a cache that it can write."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = cache if os.path.lexists(cache) else cache.parent
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").resolve())
    if not Path(_SLURM_PROFILE).is_dir():
        packaged = str(WORKFLOW_ROOT / _SLURM_PROFILE)
        swaps = {f"{flag}{_SLURM_PROFILE}": f"{flag}{packaged}" for flag in ("", "--profile=")}
        options = [swaps.get(option.rstrip("/"), option) for option in options]
    if not any(option.startswith(_SAYS_HOW_MANY_JOBS) for option in options):
        options = [*options, "--cores=all"]
    snakefile = f"--snakefile={WORKFLOW_ROOT / 'Snakefile'}"
    return [sys.executable, "-P", "-m", "snakemake", snakefile, *options]


def main(options: list[str]) -> None:
    """`bnnbench run` becomes Snakemake, so that signals reach it."""
    is_config = False
    for option in options:  # Snakemake answers a dotted key with a traceback
        is_config = option in ("--config", "-C") or (is_config and not option.startswith("-"))
        if (is_config or option.startswith("--config=")) and re.match(r"(--config=)?\w+\.", option):
            raise ConfigError(f"--config {option}: Write nested keys as 'a={{b: 2}}', in quotes.")
    if {"-h", "--help"} & set(options):
        print(_HELP)
        return
    if "--verbose" not in options:
        os.environ[DISPLAY_VARIABLE] = "quiet"
        options = ["--quiet=host", *options]  # its banner comes before the log can be moved
    os.execv(sys.executable, snakemake_command([o for o in options if o != "--verbose"]))
