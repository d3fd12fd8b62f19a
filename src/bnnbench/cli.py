"""The `bnnbench` command. Each subcommand is the `main` of a module, imported only when used."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnbench import __version__
from bnnbench.errors import UserError

# The stages that Snakemake's rules call, with the type of each required option.
_STAGES: dict[str, dict[str, type]] = {
    "dataset": {"spec": str, "output": Path},
    "train": {
        "spec": str,
        "dataset": Path,
        "results": Path,
        "stem": str,
        "device": str,
        "jobs-per-gpu": int,
        "threads": int,
        "checkpoint-seconds": float,
    },
    "score": {"results": Path, "stem": str, "output": Path},
    "aggregate": {"manifest": str, "results": Path, "stamp": Path},
    "report": {"manifest": str, "results": Path, "stamp": Path},
    "document": {"studies": str, "results": Path, "stamp": Path},
}


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    """A command that reads the same settings as `snakemake`."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(module=f"bnnbench.commands.{name}")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--configfile", type=Path, metavar="FILE", help="settings files", **many)
    parser.add_argument("--config", metavar="KEY=VALUE", help="settings, over the files'", **many)
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bnnbench", description="Benchmarks of BNN uncertainty.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    plan = _add_command(commands, "plan", "list the runs that are done and to do, with their cost")
    plan.add_argument("--cores", type=int, help="as for snakemake (default: all of this machine's)")
    _add_command(commands, "status", "show the runs in progress")
    clean = _add_command(commands, "clean", "list stored runs that these settings do not use")
    clean.add_argument("--delete", action="store_true", help="delete them")
    for stage, options in _STAGES.items():
        job = commands.add_parser(stage, description=f"One job of the rule `{stage}`.")
        job.set_defaults(module=f"bnnbench.jobs.{stage}")
        for option, kind in options.items():
            job.add_argument(f"--{option}", type=kind, required=True)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("bnnbench").setLevel(logging.INFO)
    try:
        importlib.import_module(options.pop("module")).main(**options)
    except UserError as error:
        sys.exit(f"bnnbench: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
