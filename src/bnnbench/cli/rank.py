"""`bnnbench rank`: a method of the user's among the baselines of a built-in study."""

import json
from pathlib import Path

from bnnbench.cli import run
from bnnbench.launch.field import Field


def main(methods: list[str], study: str, cores: str, **folders: Path | None) -> None:
    """Run the study with these methods added, and with the baselines' shipped scores."""
    field = Field(methods, "low")
    settings = {"run": study, "baselines": "shipped", "add_methods": field.names}
    settings |= {"methods": {name: {"use": use} for name, use in field.own.items()}}  # type: ignore[dict-item]
    settings |= {name: str(path) for name, path in folders.items() if path}
    pairs = (f"{name}={json.dumps(value)}" for name, value in settings.items())
    run.main([f"--cores={cores}", "--config", *pairs])
