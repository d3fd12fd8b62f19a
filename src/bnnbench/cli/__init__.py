"""The `bnnbench` command. Each subcommand is a function, which is imported only when it is used."""

import argparse
import atexit
import gc
import io
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnbench.core.errors import UserError
from bnnbench.core.version import __version__
from bnnbench.store.folder import COMPARISON

_ON_A_DEVICE = {"plan": Path, "name": str, "device": str, "jobs-per-gpu": int, "threads": int}
# What Snakemake's rules call: each job's module, and the type of each of its options.
_JOBS: dict[str, tuple[str, dict[str, Any]]] = {
    "fetch": ("dataset", {"file": Path}),
    "dataset": ("dataset", {"plan": Path, "name": str}),
    "train": ("train", _ON_A_DEVICE),
    "probe": ("probe", _ON_A_DEVICE | {"probing": str}),
    "score": ("score", {"plan": Path, "name": str, "source": Path, "members": int}),
    "aggregate": ("summaries", {"plan": Path, "name": str, "stamp": Path}),
    "report": ("summaries", {"plan": Path, "name": str, "stamp": Path}),
    "document": ("summaries", {"plan": Path, "stamp": Path}),
}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_GOALS = {
    "maximize": "look for the highest value",
    "minimize": "look for the lowest value",
    "learn": "choose the rows that would teach the model most",
}
_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def collect_rarely() -> None:
    """Collect garbage rarely: modules and a large DAG are millions of objects that all stay."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _add_command(
    commands: Any, name: str, summary: str, function: str = ""
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(function=function or f"{name}:main")
    return parser


def _add_settings(parser: argparse.ArgumentParser) -> None:
    """Add the options for settings that `snakemake` has."""
    parser.add_argument("--configfile", type=Path, metavar="FILE", help="settings files", **_MANY)
    parser.add_argument("--config", metavar="KEY=VALUE", help="settings, over the files'", **_MANY)


def _add_pipeline_commands(commands: Any) -> None:
    init = _add_command(
        commands, "init", "write a commented bnnbench.yaml in this folder", "project:init"
    )
    init.add_argument(
        "--examples", action="store_true", help="copy examples/ and experiments/ here instead"
    )
    _add_command(commands, "run", "run the pipeline in this folder; takes snakemake's options")
    plan = _add_command(
        commands, "plan", "list the runs that are done and to do, with their cost", "project:plan"
    )
    plan.add_argument("--cores", type=int, help="as for snakemake (default: all of this machine's)")
    status = _add_command(commands, "status", "show the runs in progress", "project:status")
    clean = _add_command(commands, "clean", "list stored runs that no study uses")
    clean.add_argument("--delete", action="store_true", help="delete them")
    clean.add_argument("--forget", metavar="STUDY", help="stop keeping the runs of these", **_MANY)
    download = _add_command(
        commands, "download", "fetch public datasets into data_dir", "project:download"
    )
    download.add_argument("names", nargs="+", metavar="NAME", help="such as mnist or boston")
    for parser in (plan, status, clean, download):
        _add_settings(parser)
    rank = _add_command(commands, "rank", "rank a method of yours among a study's baselines")
    rank.add_argument("methods", nargs="+", metavar="METHOD", help="such as ridge.py:Ridge")
    rank.add_argument("--study", default="density-suite", help="or arena, or uci-leaderboard")
    rank.add_argument("--data-dir", type=Path, metavar="FOLDER", help="(default: data)")
    rank.add_argument("--results-dir", type=Path, metavar="FOLDER", help="(default: results)")
    rank.add_argument("--cores", default="all", help="as for snakemake (default: all)")
    check = _add_command(commands, "check", "hold a method of yours to the contract, in seconds")
    check.add_argument("method", help="file.py:Name, package.module:Name or a built-in's name")
    check.add_argument("--params", metavar="KEY=VALUE", help="its arguments", **_MANY)
    check.add_argument("--classes", action="store_true", help="check it as a classifier")


def _add_table_commands(commands: Any) -> None:
    compare = _add_command(commands, "compare", "rank several methods on a table of yours")
    compare.add_argument(
        "path", type=Path, nargs="?", help="a table, such as a CSV file or a workbook"
    )
    compare.add_argument(
        "--target", metavar="COLUMN", help="to predict (default: the last)", **_MANY
    )
    compare.add_argument(
        "--task", choices=["regression", "classes"], help="(default: by the target)"
    )
    compare.add_argument(
        "--support",
        nargs="+",
        metavar="KIND",
        help="of a numeric target: auto (default), real, positive, count, or bounds such as 0 1",
    )
    compare.add_argument("--methods", metavar="NAME", help="such as auto or mine.py:Ridge", **_MANY)
    compare.add_argument("--effort", default="medium", help="low, medium (default) or high")
    compare.add_argument("--name", default=COMPARISON, help="of its folder in the results")
    columns: dict[str, Any] = _MANY | {"default": None, "metavar": "COLUMN"}
    compare.add_argument("--features", help="use only these columns", **columns)
    compare.add_argument("--drop", help="leave these columns out", **columns)
    compare.add_argument("--categorical", help="read these columns as categories", **columns)
    compare.add_argument("--missing", help="for missing features: median (default), drop or error")
    compare.add_argument("--missing-codes", help="such as -999", nargs="+", metavar="CODE")
    compare.add_argument("--not-missing", help="such as NA", nargs="+", metavar="CELL")
    compare.add_argument("--test", metavar="FILE", help="test on this file's rows")
    compare.add_argument("--group", metavar="COLUMN", help="keep each group in one split")
    compare.add_argument("--gap", metavar="COLUMN", help="hold out this feature's middle third")
    compare.add_argument("--time", metavar="COLUMN", help="train on the past, and test on the rest")
    compare.add_argument("--split", choices=["random"], help="even if rows depend on each other")
    compare.add_argument("--splits", type=int, help="how many (default: 5, or fewer if it is long)")
    compare.add_argument("--results-dir", type=Path, default="results", metavar="FOLDER")
    compare.add_argument("--cores", default="all", help="as for snakemake (default: all)")
    compare.add_argument("--device", default="cpu", help="cpu (default), cuda or auto")
    predict = _add_command(commands, "predict", "predict the rows of a file with a stored run")
    suggest = _add_command(commands, "suggest", "choose the rows of a file to measure next")
    for parser in (predict, suggest):
        parser.add_argument(
            "run", type=Path, help="the results of `compare`, or a file under their runs"
        )
        parser.add_argument("rows", type=Path, help="a table with the features")
        parser.add_argument("-o", "--output", type=Path, help="a CSV file (default: the terminal)")
        parser.add_argument(
            "--use", action="append", metavar="FILE", help="your code, if the run needs it"
        )
        parser.add_argument("--target", metavar="COLUMN", help="one of a comparison's targets")
    goals = suggest.add_mutually_exclusive_group(required=True)
    for goal, purpose in _GOALS.items():
        goals.add_argument(f"--{goal}", dest="goal", action="store_const", const=goal, help=purpose)
    suggest.add_argument("-n", type=int, default=1, help="how many rows (default: 1)")
    suggest.add_argument("--label", help="for classes: the one whose probability is the value")
    suggest.add_argument("--seed", type=int, default=0, help="of the draws (default: 0)")
    numbers: dict[str, Any] = _MANY | {"type": float}
    predict.add_argument(
        "--intervals", metavar="KIND", help="full, conformal, gaussian, or per_class for sets"
    )
    predict.add_argument(
        "--threshold", metavar="CLASS=P", help="answer this class from that probability up", **_MANY
    )
    predict.add_argument(
        "--costs", metavar="CLASS=COST", help="of missing a row of a class (default: 1)", **_MANY
    )
    predict.add_argument(
        "--levels", metavar="P", help="of intervals or sets, such as 0.9", **numbers
    )
    predict.add_argument("--quantiles", metavar="P", help="such as 0.05 0.5", **numbers)
    predict.add_argument("--above", metavar="Y", help="the chance of exceeding these", **numbers)
    for parser in (compare, predict, suggest):
        parser.add_argument("--sheet", help="the sheet of a workbook")
        parser.add_argument("--decimal", choices=[".", ","], help="where the file leaves it open")
        parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="likewise")
        parser.add_argument("--date-order", choices=["dmy", "mdy", "ymd"], help="likewise")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bnnbench", description="Benchmarks of BNN uncertainty.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_pipeline_commands(commands)
    _add_table_commands(commands)
    for name, (module, options) in _JOBS.items():
        job = commands.add_parser(name, description=f"One job of the rule `{name}`.")
        job.set_defaults(function=f"jobs.{module}:{name}")
        for option, kind in options.items():
            job.add_argument(f"--{option}", type=kind, required=True)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand. A failure that the user can act on ends with its message alone."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["run"]:  # its options are Snakemake's to parse
        options: dict[str, Any] = {"function": "run:main", "options": arguments[1:]}
    else:
        options = vars(_parser().parse_args(arguments))
    collect_rarely()
    # A notebook's backend may not be installed here, and the C locale has no σ or curly quotes.
    os.environ.update(MPLBACKEND="agg", PYTHONUTF8="1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    if options["function"] == "check:main":  # on its few rows, further threads would only spin
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("bnnbench").setLevel(logging.INFO)
    try:
        if "plan" in options:
            from bnnbench.planning.plan import Plan

            options["plan"] = Plan.read(options["plan"])
        pkgutil.resolve_name(f"bnnbench.cli.{options.pop('function')}")(**options)
    except UserError as error:
        sys.exit(f"bnnbench: error: {error}")
    except KeyboardInterrupt as stop:
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))
