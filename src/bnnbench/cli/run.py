"""`bnnbench run`: Snakemake on the packaged workflow, in the current folder."""

import argparse
import os
import re
import sys
from pathlib import Path

from bnnbench.config.load import user_settings
from bnnbench.core.errors import ConfigError
from bnnbench.launch.progress import QUIET_VARIABLE
from bnnbench.launch.snakemake import SLURM_PROFILE, snakemake_options

_HELP = f"""usage: bnnbench run [OPTION ...]

Run the pipeline in this folder, with the settings of bnnbench.yaml if there is one.

  --configfile FILE ...     other settings files
  --config KEY=VALUE ...    settings over the files', such as preset=thesis or run=[uci]
  --cores N                 how many to use (default: all)
  --resources gpu=1         how many jobs may use a GPU at once
  --profile {SLURM_PROFILE}
                            submit the jobs to Slurm
  --dry-run                 list the jobs, and run none
  --verbose                 show Snakemake's log in place of the progress

Any other option goes to Snakemake: see `snakemake --help`.
`bnnbench plan` estimates the time, and `bnnbench status` shows each run in progress."""

# Snakemake says these before its log can be moved to a file, and only --quiet=all, which would hide
# its errors too, stops them. So it starts behind a filter.
_BANNER = (
    "Using (workflow specific |profile|shell)|Assuming unrestricted|Building DAG|Group jobs"
    "|Provided (cores|resources|remote nodes)|Rules claiming"
)
_FILTERED = """
import logging, re, snakemake.cli as cli
is_kept = lambda text: not re.match({!r}, str(text))
logging.getLogger("snakemake.logging").addFilter(lambda record: is_kept(record.msg))
cli.print = lambda text="", *more, **keys: is_kept(text) and print(text, *more, **keys)
cli.main()
"""


def main(options: list[str]) -> None:
    """Replace this process with Snakemake, so that signals reach it."""
    is_config = False
    for option in options:  # Snakemake answers a dotted key with a traceback
        is_config = option in ("--config", "-C") or (is_config and not option.startswith("-"))
        if (is_config or option.startswith("--config=")) and re.match(r"(--config=)?\w+\.", option):
            raise ConfigError(f"--config {option}: Write nested keys as 'a={{b: 2}}', in quotes.")
    if {"-h", "--help"} & set(options):
        print(_HELP)
        return
    parser = argparse.ArgumentParser(prog="bnnbench run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", type=Path)
    # Snakemake reads them first, and answers a missing or a malformed one with a traceback.
    user_settings(parser.parse_known_args(options)[0].configfile or [], {})
    program = ["-m", "snakemake"]
    if "--verbose" not in options:
        is_dry = any(re.fullmatch(r"--dry-?run|-[a-zA-Z]*n[a-zA-Z]*", each) for each in options)
        program = ["-c", _FILTERED.format(_BANNER + "|Job stats" * (not is_dry))]
        os.environ[QUIET_VARIABLE] = "1"
        options = ["--quiet=host", *options]
    options = snakemake_options([option for option in options if option != "--verbose"])
    os.execv(sys.executable, [sys.executable, "-P", *program, *options])
