"""Five batched 1x50 members against five plain PyTorch loops, one after another.

    python benchmarks/ensembles.py

The contenders take turns, so that a busy machine slows them alike. Times are CPU seconds on one
thread, for a table of Boston's shape.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from bnnbench.config.specs import Architecture, RunSpec, Sigma, SyntheticDataset, Training
from bnnbench.data.splits import Split
from bnnbench.data.synthetic import generate
from bnnbench.methods.ensembles.method import make_engine
from bnnbench.methods.ensembles.problem import Problem
from bnnbench.methods.interface import Context

MEMBERS, SIGMA, ROUNDS = 5, 0.5, 9
TRAINING = Training(epochs=10, learning_rate=0.01, decay=False, batch_size=64)
DATASET = SyntheticDataset("multisin", dimensions=13, n_train=455, bound=3, noise=SIGMA)
SPEC = RunSpec(DATASET, Architecture(1, 50), Sigma(SIGMA), method="anchored", members=MEMBERS)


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
    problem = Problem(*split, spec, np.array([SIGMA]), np.zeros(1))
    epochs = range(TRAINING.epochs)
    return lambda: make_engine(problem, problem.initial_state(), Context()).run(epochs)


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    torch.set_num_threads(1)
    split = generate(DATASET)["train"]
    contenders = {"plain loops": plain_loops(split)}
    contenders |= {engine: batched(split, engine) for engine in ("torch", "native")}
    for work in contenders.values():
        work()  # loads or compiles what it needs
    rounds = [[seconds(work) for work in contenders.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"{'':12}{'ms an epoch':>12}{'speed-up':>10}")
    for name, median in zip(contenders, medians, strict=True):
        print(f"{name:12}{1e3 * median / TRAINING.epochs:12.2f}{medians[0] / median:9.1f}×")


if __name__ == "__main__":
    main()
