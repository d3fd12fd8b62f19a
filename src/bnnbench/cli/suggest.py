"""`bnnbench suggest`: the rows of a file that are best measured next."""

from typing import Any

from bnnbench.api.served import ServedModel
from bnnbench.api.suggestions import chosen_rows
from bnnbench.cli import predict
from bnnbench.core.errors import UserError
from bnnbench.core.wording import listing


def main(goal: str, n: int, label: str | None, seed: int, **options: Any) -> None:
    """Write what `predict` would for the chosen rows, best first, with their ranks."""

    def choose(models: list[ServedModel], candidates: Any) -> Any:
        if models[1:]:
            targets = listing((repr(model.target) for model in models), "or")
            raise UserError(f"The comparison has several targets. Give --target {targets}.")
        return chosen_rows(models[0], candidates, n, goal, label, seed)

    predict.main(choose=choose, **options)
