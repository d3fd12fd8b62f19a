"""A fit of `laplace`, `sghmc`, `ivon`, `swag` and `boosting`, against a peer's at equal settings.

python -m benchmarks.baselines [--rounds 3] [--data-dir data]

CPU time on one thread, with 1x50 and a fixed σ. The rows are concrete's first split if its file is
in the data folder, and otherwise synthetic ones of the same shape.
"""

import argparse
import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ngboost import NGBRegressor
from torch import nn
from torch.optim.swa_utils import AveragedModel

from benchmarks.peers import import_peer
from benchmarks.timing import print_table, three_digits
from bnnbench.core.specs import Architecture, Params, RunSpec, Sigma, Training, UciDataset
from bnnbench.core.splits import Split
from bnnbench.datasets import uci
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for

CONCRETE = UciDataset("concrete")
STEPS, BATCH_SIZE, WIDTH, SIGMA, TREES = 1000, 128, 50, 0.3, 300
SNAPSHOT_STEPS, LONG_ROWS = 50, 500_000
_STRUCTURES = {
    "full": ("all", "full"),
    "kronecker": ("all", "kron"),
    "last-layer": ("last_layer", "kron"),
}


def training_rows(data_dir: Path) -> tuple[str, Split]:
    if (path := uci.uci_path(CONCRETE.name, data_dir)).is_file():
        data = uci.prepare(uci.load_uci(CONCRETE.name, path), CONCRETE, 0)
        x, y = data.splits["train"]
        return "concrete", Split(x, data.target.encode(y))
    size = uci.size(CONCRETE)
    x = np.random.default_rng(0).normal(size=(size.train_rows, size.inputs + 1))
    return "rows like concrete's", Split(x[:, 1:], np.sin(x[:, 1:]).mean(axis=1) + SIGMA * x[:, 0])


def ours(rows: Split, method: str, params: dict, engine: str) -> None:
    spec = RunSpec(
        CONCRETE,
        Architecture(1, WIDTH),
        Sigma(SIGMA),
        method=method,
        training=Training(engine=engine),
        params=Params(params),
    )
    runner_for(spec).fit(*rows, FitContext(spec=spec, inputs=rows.x.shape[1]))


class Peers:
    """The peers, used as in their own examples but with batches cut from tensors, for speed."""

    def __init__(self, rows: Split) -> None:
        self.rows = rows
        self.x, self.y = (torch.tensor(v, dtype=torch.float32) for v in (rows.x, rows.y[:, None]))
        self.decay = SIGMA**2 / len(self.y)  # the unit prior, beside half the mean squared error

    def _model(self) -> nn.Module:
        return nn.Sequential(nn.Linear(self.x.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def _batches(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for rows in torch.randint(len(self.y), (STEPS, BATCH_SIZE)):
            yield self.x[rows], self.y[rows]

    def _train(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> Iterator[int]:
        for step, (x, y) in enumerate(self._batches(), 1):
            optimiser.zero_grad()
            (nn.functional.mse_loss(model(x), y) / 2).backward()
            optimiser.step()
            yield step

    def _mode(self) -> nn.Module:
        model = self._model()
        list(
            self._train(model, torch.optim.Adam(model.parameters(), 0.01, weight_decay=self.decay))
        )
        return model

    def laplace(self, curvature: str) -> None:
        found = import_peer("laplace").Laplace(
            self._mode(), "regression", *_STRUCTURES[curvature], sigma_noise=SIGMA
        )
        data = torch.utils.data.TensorDataset(self.x, self.y)
        found.fit(torch.utils.data.DataLoader(data, batch_size=len(data)))
        found.optimize_prior_precision(pred_type="glm", method="marglik")

    def sghmc(self) -> None:
        model = self._mode()

        def log_posterior(weights: dict, batch: tuple) -> tuple[torch.Tensor, torch.Tensor]:
            f = torch.func.functional_call(model, weights, batch[0])
            misfit = nn.functional.mse_loss(f, batch[1]) / self.decay
            return -(misfit + sum(each.square().sum() for each in weights.values())) / 2, f

        sampler = import_peer("posteriors").sgmcmc.sghmc.build(log_posterior, lr=1e-4, alpha=100)
        state = sampler.init({name: each.detach() for name, each in model.named_parameters()})
        for batch in self._batches():
            state, _ = sampler.update(state, batch, inplace=True)

    def ivon(self) -> None:
        model = self._mode()
        optimiser = import_peer("ivon").IVON(
            model.parameters(), lr=0.03, ess=1 / self.decay, weight_decay=self.decay
        )
        for x, y in self._batches():
            with optimiser.sampled_params(train=True):
                optimiser.zero_grad()
                (nn.functional.mse_loss(model(x), y) / 2).backward()
            optimiser.step()

    def swag(self) -> None:
        """Fit the mean alone, since SWAG's authors publish no package."""
        model = self._mode()
        mean = AveragedModel(model)
        optimiser = torch.optim.SGD(model.parameters(), 0.001, 0.9, weight_decay=self.decay)
        for step in self._train(model, optimiser):
            if step % SNAPSHOT_STEPS == 0:
                mean.update_parameters(model)

    def boosting(self) -> None:
        """Fit one model, whose trees have 8 leaves as ours do. We fit one for each fold."""
        NGBRegressor(n_estimators=TREES, learning_rate=0.05, verbose=False).fit(*self.rows)


def cases(peers: Peers) -> Iterator[tuple[str, str, dict, str, Callable[[], None]]]:
    """Yield each row's name, our method and its params, and the peer's name and fit."""
    shared = {"batch_size": BATCH_SIZE}
    for curvature in _STRUCTURES:
        params = shared | {"steps": STEPS, "rounds": 1, "curvature": curvature}
        theirs = partial(peers.laplace, curvature)
        yield f"`laplace`, {curvature}", "laplace", params, "laplace-torch", theirs
    shared |= {"start_steps": STEPS}
    cycles = {"chains": 1, "warmup_cycles": 0, "cycles": 4, "cycle_steps": STEPS // 4}
    yield "`sghmc`", "sghmc", shared | cycles, "posteriors", peers.sghmc
    yield "`ivon`", "ivon", shared | {"steps": STEPS}, "ivon-opt", peers.ivon
    snapshots = {"snapshots": STEPS // SNAPSHOT_STEPS, "snapshot_steps": SNAPSHOT_STEPS}
    yield "`swag`", "swag", shared | snapshots, "PyTorch's SWA", peers.swag
    yield "`boosting`", "boosting", {"trees": TREES}, "NGBoost", peers.boosting


def cpu_seconds(fits: list[Callable[[], None]], rounds: int) -> list[float]:
    """Return the medians of fits that take turns, without a first turn that loads and compiles."""

    def seconds(fit: Callable[[], None]) -> float:
        started = time.process_time()
        fit()
        return time.process_time() - started

    turns = [[seconds(fit) for fit in fits] for _ in range(1 + rounds)]
    return [statistics.median(each) for each in zip(*turns[1:], strict=True)]


def long_table() -> list[str]:
    """Return the CPU seconds that `boosting` takes to fit Friedman's function, and to predict."""
    random = np.random.default_rng(0)
    x = random.uniform(size=(LONG_ROWS, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    spec, started = RunSpec(CONCRETE, method="boosting"), time.process_time()
    runner = runner_for(spec)
    runner.fit(x, random.normal(y - y.mean()) / y.std(), FitContext(spec=spec, inputs=10))
    fitted = time.process_time()
    for _ in runner.predict(x):
        pass
    return [three_digits(fitted - started), three_digits(time.process_time() - fitted)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data-dir", type=Path, default=Path("data"))
    options = parser.parse_args()
    title, rows = training_rows(options.data_dir)
    table = {}
    for name, method, params, peer, theirs in cases(Peers(rows)):
        engines = ["auto"] if method == "boosting" else ["auto", "torch"]
        fits = [theirs, *(partial(ours, rows, method, params, engine) for engine in engines)]
        rival, *own = cpu_seconds(fits, options.rounds)
        ratios = [three_digits(rival / each) for each in own]
        table[name] = [peer, three_digits(own[0]), *ratios, ""][:4]
    print_table([f"a fit of {title}", "peer", "seconds", "times faster", "with `torch`"], table)
    print_table(["seconds", "fit", "predict"], {f"`boosting`, {LONG_ROWS:,} rows": long_table()})


if __name__ == "__main__":
    main()
