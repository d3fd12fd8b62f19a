"""The `download` rule."""

from pathlib import Path

from bnnbench.data.uci import fetch_uci


def main(name: str, data: Path) -> None:
    fetch_uci(name, data)
