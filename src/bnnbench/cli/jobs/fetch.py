"""The `fetch` rule."""

from pathlib import Path

from bnnbench.datasets.fetching import fetch


def main(file: Path) -> None:
    fetch(file)
