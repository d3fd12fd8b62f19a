"""Bayesian optimisation: fit, choose a batch by `acquisition`, measure it, and fit again."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bnnbench.core.context import Context
from bnnbench.core.specs import OptimisationProblem, RunSpec, TableDataset
from bnnbench.datasets.kinds import Content
from bnnbench.datasets.problems import FIRST_ROWS, FUNCTIONS
from bnnbench.datasets.tables.names import positional_name
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.decisions.acquisition import choose
from bnnbench.distributions.storage import from_stored
from bnnbench.fitting.fit import fit
from bnnbench.targets.scoring import score

# After a round: the scores of its model on unmeasured rows, and then its batch's rows, flattened.
_PREDICTIVE = ("mixture_log_likelihood", "joint_log_likelihood")
COLUMNS = ("measurements", "regret", *_PREDICTIVE)
_CANDIDATES, _TESTED = 1000, 100  # of a function: anywhere, and as many again near its best rows
_LEADERS, _REACHES = 5, (0.02, 0.2)  # those rows, and the range of a step from them in the cube


class _Function:
    """A test function. A measured row is its inputs and then its value, of which less is better."""

    def __init__(self, name: str) -> None:
        self._function, self._inputs, self.least = FUNCTIONS[name]

    def _measured(self, u: np.ndarray) -> np.ndarray:
        return np.column_stack([u, self._function(u)])

    def first(self, random: np.random.Generator) -> np.ndarray:
        from scipy.stats import qmc

        return self._measured(qmc.Sobol(self._inputs, seed=random).random(16)[:FIRST_ROWS])

    def candidates(self, known: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return rows from anywhere in the cube, and then rows near the best measured ones.

        In that order, a method with no preference among the rows chooses at random.
        """
        leaders = random.choice(known[known[:, -1].argsort()[:_LEADERS], :-1], _CANDIDATES)
        reaches = np.exp(np.interp(random.random((_CANDIDATES, 1)), (0, 1), np.log(_REACHES)))
        near = (leaders + reaches * random.normal(size=leaders.shape)).clip(0, 1)
        return self._measured(np.vstack([random.random(near.shape), near]))


class _Pool:
    """A table's rows, as `_Function` has them. Each can be measured once."""

    def __init__(self, table: Table, sign: int) -> None:
        rows = np.column_stack([*(each.values for each in table.features), sign * table.y])
        self._rows, self.least = np.unique(rows, axis=0), rows[:, -1].min()

    def first(self, random: np.random.Generator) -> np.ndarray:
        return random.permutation(self._rows)[:FIRST_ROWS]

    def candidates(self, known: np.ndarray, random: np.random.Generator) -> np.ndarray:
        seen = set(map(bytes, known))
        return random.permutation(self._rows[[bytes(row) not in seen for row in self._rows]])


def _on_a_table(spec: RunSpec) -> RunSpec:
    candidates = spec.candidates and tuple(map(_on_a_table, spec.candidates))
    return replace(spec, dataset=TableDataset("", "", None), candidates=candidates, joint=True)


def _round(
    spec: RunSpec, known: np.ndarray, candidates: np.ndarray, count: int, context: Context
) -> tuple[list[float], np.ndarray]:
    """Return a model's scores on a few candidates, and the batch that it chooses among all.

    The candidates' values reach only those scores, which nothing is chosen by.
    """
    *columns, y = np.vstack([known, candidates[:_TESTED]]).T
    features = tuple(Feature(positional_name(i), "number", own) for i, own in enumerate(columns))
    is_test = np.arange(len(y)) >= len(known)
    table = Table("y", y, features, {"files": [], "columns": []}, is_test=is_test)
    model = fit(_on_a_table(spec), table, context)
    tested, metrics = model.run.predictions["in_domain"], model.run.target.built_in_metrics()
    scores = score(from_stored(tested), tested["y"], {name: metrics[name] for name in _PREDICTIVE})
    new = [replace(each, values=own) for each, own in zip(features, candidates.T, strict=False)]
    inputs = model.encoding.encode(new)  # type: ignore[attr-defined]
    chosen, _ = choose(model, inputs, count, "minimize", seed=spec.seed + len(known))
    return [scores.get(name, np.nan) for name in _PREDICTIVE], candidates[chosen]


def steps(spec: RunSpec, content: Content, done: np.ndarray, context: Context) -> Iterator[list]:
    """Yield `COLUMNS` and the batch of each round that is not yet `done`."""
    problem: OptimisationProblem = spec.dataset  # type: ignore[assignment]
    sign = -1 if problem.maximises else 1
    source = _Pool(content, sign) if isinstance(content, Table) else _Function(problem.problem)
    known = source.first(np.random.default_rng([spec.seed]))
    known = np.vstack([known, *(row[len(COLUMNS) :].reshape(problem.batch, -1) for row in done)])
    for number in range(len(done), problem.rounds):
        candidates = source.candidates(known, np.random.default_rng([spec.seed, 1, number]))
        scores, batch = _round(spec, known, candidates, problem.batch, context)
        known = np.vstack([known, batch])
        yield [len(known), known[:, -1].min() - source.least, *scores, *batch.ravel()]


def summary(found: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the last regret, and the median of the rounds' predictive scores."""
    medians = {name: float(np.median(found[name])) for name in _PREDICTIVE}
    return {"regret": float(found["regret"][-1])} | medians
