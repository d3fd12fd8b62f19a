"""The `fetch` rule."""

from pathlib import Path

from bnnbench.data.fetching import fetch


def main(file: Path) -> None:
    fetch(file)
