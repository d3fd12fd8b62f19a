"""Names and coordinates of a study's models."""

from collections import defaultdict
from dataclasses import asdict, replace
from typing import Any

from bnnbench.core.specs import Prior, Sampling, Sigma
from bnnbench.methods.registry import METHODS, OPTIONAL_SETTINGS
from bnnbench.planning.grids import Cell

# The thesis leaves the noise level out of its models' names.
_SHORT_DATASETS = {
    "sin10-s03": "sin10",
    "multisin10-s05": "multisin10",
    "multisin20-s05": "multisin20",
}
_ALWAYS = ("dataset", "method", "architecture", "sigma_spec")


def _sigma_code(sigma: Sigma) -> str:
    """0.03 is s003 and 3 is s3, as in the thesis; 1.5 is s1p5, so that it differs from 15."""
    if sigma.value is None:
        return "sl"
    number = str(Sigma(sigma.value)).replace("+", "")
    digits = number.replace(".", "" if number.startswith("0.") else "p")
    return f"sz{digits}" if sigma.standardized else f"s{digits}"


def base_name(cell: Cell) -> str:
    method = [] if cell.spec.method == "mfvi" else [cell.spec.method]
    dataset = _SHORT_DATASETS.get(cell.dataset, cell.dataset)
    last = f"m{cell.spec.members}" if cell.spec.classifies else _sigma_code(cell.spec.sigma)
    return "-".join([dataset, *method, str(cell.spec.architecture), last])


def _settings(cell: Cell) -> dict[str, Any]:
    spec = cell.spec
    read = METHODS[spec.method].settings
    settings = {
        "dataset": cell.dataset,
        "method": spec.method,
        "architecture": str(spec.architecture),
        "sigma_spec": "none" if spec.classifies else str(spec.sigma),
        "protocol": spec.protocol,
        "activation": spec.activation,
        "members": spec.members,
        "anchoring": spec.anchoring,
        "dropout_rate": str(spec.dropout_rate or "tuned"),
        "max_rows": spec.max_rows,
        "prior": str(spec.prior or Prior()),
    }
    unread = set(OPTIONAL_SETTINGS) - set(read)
    sections = {
        "training": replace(spec.training, decay_rate=spec.training.decay_rate or 1.0),
        "evaluation": spec.evaluation,
        "sampling": spec.sampling or Sampling(),
    }
    for name, section in sections.items():
        fields = asdict(section)  # type: ignore[call-overload]
        settings |= dict.fromkeys(fields) if name in unread else fields
    return {name: None if name in unread else value for name, value in settings.items()}


def _varying(rows: list[dict[str, Any]]) -> list[str]:
    return [key for key in rows[0] if len({row[key] for row in rows} - {None}) > 1]


def coordinates(cells: list[Cell]) -> list[dict[str, Any]]:
    """For each model, the four standard coordinates and every other setting that varies."""
    rows = [_settings(cell) for cell in cells]
    keys = dict.fromkeys([*_ALWAYS, *_varying(rows)])
    return [{key: row[key] for key in keys} for row in rows]


def model_names(cells: list[Cell]) -> list[str]:
    """The thesis's names, extended where needed by the settings that tell models apart."""
    names = [base_name(cell) for cell in cells]
    namesakes = defaultdict(list)
    for index, name in enumerate(names):
        namesakes[name].append(index)
    for indices in namesakes.values():
        rows = [_settings(cells[index]) for index in indices]
        for key in _varying(rows):
            for index, row in zip(indices, rows, strict=True):
                is_word = str(row[key])[0].isalpha() and isinstance(row[key], str)
                label = "" if is_word or key == "dataset" else f"{key}="
                names[index] += f"-{label}{row[key]}"
    return names
