"""Whether a method's mean, masses and whole distribution can be trusted on real targets.

python -m benchmarks.targets synthetic
python -m benchmarks.targets FOLDER [TABLE ...] [--method boosting]

FOLDER has an index.csv with the columns name, target and categorical, and tables/NAME.csv.gz.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bnnbench

TRAINING_ROWS, MOST_TEST_ROWS, SYNTHETIC_ROWS = 1000, 1000, 2000
Truth = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def _signal(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * x[:, 0]) + 0.5 * x[:, 1]


def _two_modes(x: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    share, low, high = special.expit(x[:, 2]), stats.norm(_signal(x), 0.3), stats.norm(3, 0.6)
    y = np.where(random.random(len(x)) < share, *(d.rvs(len(x), random) for d in (low, high)))
    return y, np.log(share * low.pdf(y) + (1 - share) * high.pdf(y))


def _counts(x: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    truth = stats.nbinom(2, 2 / (2 + np.exp(1 + _signal(x))))
    return (y := truth.rvs(random_state=random)), truth.logpmf(y)


def _zeros_and_costs(x: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    share, costs = special.expit(1.5 * x[:, 2]), stats.lognorm(0.8, scale=np.exp(_signal(x)))
    y = (random.random(len(x)) < share) * costs.rvs(random_state=random)
    return y, np.where(y > 0, np.log(share) + costs.logpdf(y), np.log1p(-share))


TRUTHS: dict[str, Truth] = {"mixture": _two_modes, "counts": _counts, "hurdle": _zeros_and_costs}


def synthetic(method: str) -> Iterator[str]:
    """Yield how far each fit's log-likelihood falls short of the truth's, on new rows."""
    for name, truth in TRUTHS.items():
        random = np.random.default_rng(0)
        x, new = (random.normal(size=(rows, 4)) for rows in (SYNTHETIC_ROWS, 2 * SYNTHETIC_ROWS))
        model = bnnbench.Regressor(method).fit(x, truth(x, random)[0])
        y, logs = truth(new, random)
        short = logs - model.predict_distribution(new).log_density(y)
        yield f"| {name} | {short.mean():.3f} ({stats.sem(short):.3f}) | {_weights(model)} |"


def _weights(model: bnnbench.Regressor) -> str:
    return " ".join(f"{w:.2f}" for w in model.model_.run.posterior.get("weights", ()))


def _off(predicted: np.ndarray, observed: np.ndarray) -> str:
    z = (predicted - observed).mean() / stats.sem(predicted - observed)
    return f"{predicted.mean():.4g} for {observed.mean():.4g} ({z:+.1f})"


def real(method: str, folder: Path, names: list[str]) -> Iterator[str]:
    """Yield each table's mean and share at a bound, with their errors in SEs, and a PIT's p."""
    index = pd.read_csv(folder / "index.csv", index_col="name", keep_default_na=False)
    for name in names:
        table = pd.read_csv(folder / "tables" / f"{name}.csv.gz").sample(frac=1, random_state=0)
        labelled = filter(None, index.categorical[name].split(";"))
        table = table.astype(dict.fromkeys(labelled, "category"))
        y, count = table.pop(index.target[name]).to_numpy(), min(TRAINING_ROWS, len(table) * 3 // 4)
        started, test = time.process_time(), slice(count, count + MOST_TEST_ROWS)
        model = bnnbench.Regressor(method).fit(table[:count], y[:count])
        found, y, (low, high, _) = model.predict_distribution(table[test]), y[test], model.support_
        ends = [end for end in (low, high) if (y == end).any()]
        shares = _off(sum(map(found.mass, ends)), np.isin(y, ends)) if ends else ""
        pit = found.cdf(y) - np.random.default_rng(0).random(len(y)) * found.mass(y)
        spread = np.sqrt(np.mean(found.sd**2) / np.mean((y - found.mean) ** 2))
        cells = [name, model.support_.described(), _off(found.mean, y), shares, f"{spread:.2f}"]
        cells.append(f"{stats.kstest(pit, 'uniform').pvalue:.3f}")
        cells.append(f"{-found.log_density(y).mean():.3f}")
        yield f"| {' | '.join(cells)} | {_weights(model)} | {time.process_time() - started:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--method", default="auto")
    given = parser.parse_args()
    if given.folder == "synthetic":
        print("| truth | nats short (SE) | weights |")
        lines = synthetic(given.method)
    else:
        print("| table | support | mean | at a bound | SD / RMSE | PIT's p | NLL | weights | s |")
        lines = real(given.method, Path(given.folder), given.tables)
    for line in lines:
        print(line, flush=True)


if __name__ == "__main__":
    main()
