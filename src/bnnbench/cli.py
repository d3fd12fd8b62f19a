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
    "download": {"name": str, "data": Path},
    "dataset": {"spec": str, "data": Path, "output": Path},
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


_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(module=f"bnnbench.commands.{name}")
    return parser


def _add_settings(parser: argparse.ArgumentParser) -> None:
    """The same options as `snakemake` has."""
    parser.add_argument("--configfile", type=Path, metavar="FILE", help="settings files", **_MANY)
    parser.add_argument("--config", metavar="KEY=VALUE", help="settings, over the files'", **_MANY)


def _add_pipeline_commands(commands: Any) -> None:
    _add_command(commands, "init", "write a commented bnnbench.yaml in this folder")
    _add_command(commands, "run", "run the pipeline in this folder; takes snakemake's options")
    plan = _add_command(commands, "plan", "list the runs that are done and to do, with their cost")
    plan.add_argument("--cores", type=int, help="as for snakemake (default: all of this machine's)")
    status = _add_command(commands, "status", "show the runs in progress")
    clean = _add_command(commands, "clean", "list stored runs that these settings do not use")
    clean.add_argument("--delete", action="store_true", help="delete them")
    for parser in (plan, status, clean):
        _add_settings(parser)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bnnbench", description="Benchmarks of BNN uncertainty.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_pipeline_commands(commands)
    for stage, options in _STAGES.items():
        job = commands.add_parser(stage, description=f"One job of the rule `{stage}`.")
        job.set_defaults(module=f"bnnbench.jobs.{stage}")
        for option, kind in options.items():
            job.add_argument(f"--{option}", type=kind, required=True)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["run"]:  # its options are Snakemake's to parse
        options: dict[str, Any] = {"module": "bnnbench.commands.run", "options": arguments[1:]}
    else:
        options = vars(_parser().parse_args(arguments))
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("bnnbench").setLevel(logging.INFO)
    try:
        importlib.import_module(options.pop("module")).main(**options)
    except UserError as error:
        sys.exit(f"bnnbench: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
