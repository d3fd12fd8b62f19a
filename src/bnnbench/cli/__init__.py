"""The `bnnbench` command. Each subcommand is the `main` of a module, imported only when used."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnbench import __version__
from bnnbench.core.errors import UserError
from bnnbench.garbage import collect_rarely

# The stages that Snakemake's rules call, with the type of each required option.
_STAGES: dict[str, dict[str, type]] = {
    "fetch": {"file": Path},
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
    "probe": {
        "results": Path,
        "stem": str,
        "dataset": Path,
        "supplied": str,
        "data": Path,
        "device": str,
        "jobs-per-gpu": int,
        "threads": int,
        "output": Path,
    },
    "score": {"source": Path, "members": int, "output": Path},
    "aggregate": {"manifest": str, "results": Path, "stamp": Path},
    "report": {"manifest": str, "results": Path, "stamp": Path},
    "document": {"studies": str, "results": Path, "stamp": Path},
}


_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(module=f"bnnbench.cli.{name}")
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
    download = _add_command(commands, "download", "fetch public datasets into data_dir")
    download.add_argument("names", nargs="+", metavar="NAME", help="such as mnist or boston")
    for parser in (plan, status, clean, download):
        _add_settings(parser)


def _add_table_commands(commands: Any) -> None:
    compare = _add_command(commands, "compare", "rank several methods on a table of yours")
    compare.add_argument("path", type=Path, help="a CSV, TSV, text, xlsx or Parquet file")
    compare.add_argument("--target", help="the column to predict (default: the last)")
    columns: dict[str, Any] = _MANY | {"default": None, "metavar": "COLUMN"}
    compare.add_argument("--features", help="use only these columns", **columns)
    compare.add_argument("--drop", help="leave these columns out", **columns)
    compare.add_argument("--categorical", help="read these columns as categories", **columns)
    compare.add_argument("--missing", help="for missing features: median (default), drop or error")
    compare.add_argument("--test", metavar="FILE", help="test on this file's rows")
    compare.add_argument("--group", metavar="COLUMN", help="keep each group in one split")
    compare.add_argument("--gap", metavar="COLUMN", help="hold out this feature's middle third")
    compare.add_argument("--splits", type=int, default=5, help="how many (default: 5)")
    compare.add_argument("--results-dir", type=Path, default="results", metavar="FOLDER")
    compare.add_argument("--cores", default="all", help="as for snakemake (default: all)")
    compare.add_argument("--device", default="cpu", help="cpu (default), cuda or auto")
    predict = _add_command(commands, "predict", "predict the rows of a file with a stored run")
    predict.add_argument("run", type=Path, help="a file under results/runs")
    predict.add_argument("rows", type=Path, help="a table with the features")
    predict.add_argument("-o", "--output", type=Path, help="a CSV file (default: the terminal)")
    for parser in (compare, predict):
        parser.add_argument("--sheet", help="the sheet of a workbook")
        parser.add_argument("--decimal", choices=[".", ","], help="where the file leaves it open")
        parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="likewise")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bnnbench", description="Benchmarks of BNN uncertainty.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_pipeline_commands(commands)
    _add_table_commands(commands)
    for stage, options in _STAGES.items():
        job = commands.add_parser(stage, description=f"One job of the rule `{stage}`.")
        job.set_defaults(module=f"bnnbench.cli.jobs.{stage}")
        for option, kind in options.items():
            job.add_argument(f"--{option}", type=kind, required=True)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["run"]:  # its options are Snakemake's to parse
        options: dict[str, Any] = {"module": "bnnbench.cli.run", "options": arguments[1:]}
    else:
        options = vars(_parser().parse_args(arguments))
    collect_rarely()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("bnnbench").setLevel(logging.INFO)
    try:
        importlib.import_module(options.pop("module")).main(**options)
    except UserError as error:
        sys.exit(f"bnnbench: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
