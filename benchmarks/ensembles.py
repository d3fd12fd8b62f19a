"""Five batched 1x50 members against five plain PyTorch loops, one after another.

python -m benchmarks.ensembles

On one thread, for a table of Boston's shape.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from benchmarks.timing import counting, print_table, race, three_digits
from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, RunSpec, Sigma, SyntheticDataset, Training
from bnnbench.core.splits import Split
from bnnbench.datasets.synthetic import generate
from bnnbench.engines.choice import choose
from bnnbench.engines.ensembles import ENGINES
from bnnbench.engines.ensembles.problem import Problem
from bnnbench.methods.ensembles import Anchored

MEMBERS, SIGMA, ROUNDS = 5, 0.5, 9
TRAINING = Training(epochs=10, learning_rate=0.01, decay=False, batch_size=64)
DATASET = SyntheticDataset("multisin", dimensions=13, n_train=455, bound=3, noise=SIGMA)
SPEC = RunSpec(DATASET, Architecture(1, 50), Sigma(SIGMA), method="anchored")


def plain_loops(split: Split) -> Callable[[], object]:
    x, y = (torch.tensor(values, dtype=torch.float32) for values in split)
    width = SPEC.architecture.width

    def train_one() -> None:
        network = torch.nn.Sequential(
            torch.nn.Linear(x.shape[1], width), torch.nn.ReLU(), torch.nn.Linear(width, 1)
        )
        anchored = [(weights, torch.randn_like(weights)) for weights in network.parameters()]
        optimizer = torch.optim.Adam(network.parameters(), TRAINING.learning_rate)
        for _ in range(TRAINING.epochs):
            for rows in torch.randperm(len(y)).split(TRAINING.batch_size):
                misfit = torch.nn.functional.mse_loss(network(x[rows]).squeeze(1), y[rows])
                penalty = sum((weights - anchor).square().sum() for weights, anchor in anchored)
                optimizer.zero_grad()
                (misfit + SIGMA**2 / len(y) * penalty).backward()
                optimizer.step()

    def train_all() -> None:
        for _ in range(MEMBERS):
            train_one()

    return train_all


def batched(split: Split, engine: str) -> Callable[[], object]:
    spec = replace(SPEC, training=replace(TRAINING, engine=engine))
    problem = Problem(*split, spec, Anchored(MEMBERS).recipe(spec), np.array([SIGMA]), np.zeros(1))
    trainer, epochs = choose(ENGINES, spec, "cpu").load("trainer"), range(TRAINING.epochs)
    return lambda: trainer(problem, problem.initial_state(), Context()).run(epochs)


def main() -> None:
    torch.set_num_threads(1)
    split = generate(DATASET)["train"]
    contenders = {"plain loops": plain_loops(split)}
    contenders |= {engine: batched(split, engine) for engine in ("torch", "native")}
    seconds = race(
        {name: counting(work, TRAINING.epochs) for name, work in contenders.items()}, ROUNDS
    )
    rows = {
        name: [three_digits(1e3 * value), three_digits(seconds["plain loops"] / value)]
        for name, value in seconds.items()
    }
    print_table(["five 1x50 members", "ms an epoch", "speed-up"], rows)


if __name__ == "__main__":
    main()
