"""Which candidates to measure next, as a table."""

import warnings
from typing import Any, get_args

import numpy as np
import pandas as pd

from bnnbench.core.errors import UserError
from bnnbench.core.wording import choices, count
from bnnbench.datasets.tables.frames import as_pandas
from bnnbench.decisions.acquisition import Goal, choose

MOST_SUGGESTED = 1000


def _position(model: Any, goal: str, label: Any) -> int | None:
    """Return the position of the class whose probability is to be high or low, if there is one."""
    known = [*model.run.target.classes]
    if goal not in get_args(Goal):
        raise UserError(f"goal = {goal!r}: {choices(goal, get_args(Goal))}")
    if label is None and (goal == "learn" or known == []):
        return None
    if label is None:
        raise UserError(
            f"{model.target!r} has classes. Name the one whose probability is to {goal}, with "
            f"`label` or --label. {choices('', known)}"
        )
    if (spelt := [name for name in known if name.lower() == str(label).lower()]) == []:
        fix = choices(label, known) if known else f"{model.target!r} has numbers. Leave it out."
        raise UserError(f"label = {label!r}: {fix}")
    return known.index(str(label) if str(label) in known else spelt[0])


def chosen_rows(
    model: Any, candidates: Any, n: int, goal: Any, label: Any, seed: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the chosen candidates' positions, and their `rank` and `acquisition`."""
    position = _position(model, goal, label)
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= MOST_SUGGESTED:
        raise UserError(f"n = {n!r}: Give a whole number of rows, from 1 to {MOST_SUGGESTED:,}.")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31:
        raise UserError(f"seed = {seed!r}: Give a whole number from 0.")
    if n > len(inputs := model.inputs(candidates)):
        raise UserError(f"n = {n}, but there are only {count(len(inputs), 'candidate')}. Lower it.")
    with np.errstate(all="ignore"):
        rows, values = choose(model, inputs, int(n), goal, position, seed)
    return rows, {"rank": np.arange(1, n + 1), "acquisition": values}


def suggestions(
    model: Any, candidates: Any, n: int, goal: str, label: Any, seed: int
) -> pd.DataFrame:
    """Return the chosen rows of a frame or an array, with their ranks and predictions."""
    rows, own = chosen_rows(model, candidates, n, goal, label, seed)
    frame = candidates if isinstance(candidates, pd.DataFrame) else as_pandas(candidates)
    chosen = pd.DataFrame(candidates).iloc[rows] if frame is None else frame.iloc[rows]
    with warnings.catch_warnings(action="ignore"):  # all the candidates have had their warning
        result = model.predict(chosen.to_numpy() if frame is None else chosen)
    columns = own | model.as_columns(result) | {"notice": result["notice"].values}
    return chosen.assign(**apart_from(list(chosen.columns), columns))


def apart_from(taken: list[Any], columns: dict[str, Any]) -> dict[str, Any]:
    """Put `predicted_` before the names of all these columns if a table has any of them already."""
    prefix = ""
    while any(prefix + name in taken for name in columns):
        prefix += "predicted_"
    return {prefix + name: values for name, values in columns.items()}
