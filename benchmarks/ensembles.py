"""Five batched members against five plain PyTorch loops, one after another.

python -m benchmarks.ensembles

On one thread, for a table of Boston's shape.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch

from benchmarks.timing import counting, print_table, race, three_digits
from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, RunSpec, Sigma, SyntheticDataset, Training
from bnnbench.core.splits import Split
from bnnbench.datasets.synthetic import generate
from bnnbench.engines.choice import choose
from bnnbench.engines.ensembles import ENGINES
from bnnbench.methods.ensembles import Anchored

MEMBERS, SIGMA, ROUNDS = 5, 0.5, 9
TRAINING = Training(epochs=10, learning_rate=0.01, decay=False, batch_size=64)
DATASET = SyntheticDataset("multisin", dimensions=13, n_train=455, bound=3, noise=SIGMA)
NETWORKS = (("1x50", "relu"), ("3x64", "relu"), ("3x64", "silu"), ("3x256", "relu"))
_ACTIVATIONS = {"relu": torch.nn.ReLU, "silu": torch.nn.SiLU}


def plain_loops(split: Split, spec: RunSpec) -> Callable[[], object]:
    x, y = (torch.tensor(values, dtype=torch.float32) for values in split)
    widths = [x.shape[1], *spec.architecture.hidden]

    def train_one() -> None:
        network = torch.nn.Sequential()
        for shape in pairwise(widths):
            network.extend([torch.nn.Linear(*shape), _ACTIVATIONS[spec.activation]()])
        network.append(torch.nn.Linear(widths[-1], 1))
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


def batched(split: Split, spec: RunSpec, engine: str) -> Callable[[], object]:
    spec = replace(spec, training=replace(TRAINING, engine=engine))
    problem = Anchored(MEMBERS).problem(*split, spec)
    trainer, epochs = choose(ENGINES, spec, "cpu").load("trainer"), range(TRAINING.epochs)
    return lambda: trainer(problem, problem.initial_state(), Context()).run(epochs)


def row(split: Split, architecture: str, activation: str) -> list[str]:
    network = Architecture.parse(architecture)
    spec = RunSpec(DATASET, network, Sigma(SIGMA), method="anchored", activation=activation)
    work = {engine: batched(split, spec, engine) for engine in ("native", "torch")}
    work["plain loops"] = plain_loops(split, spec)
    contestants = {name: counting(each, TRAINING.epochs) for name, each in work.items()}
    seconds = race(contestants, ROUNDS, time.process_time)
    native, *others = seconds.values()
    return [three_digits(1e3 * native), *(three_digits(other / native) for other in others)]


def main() -> None:
    torch.set_num_threads(1)
    split = generate(DATASET)["train"]
    rows = {", ".join(network): row(split, *network) for network in NETWORKS}
    print_table(
        ["five members", "`native`, ms an epoch", "times faster than `torch`", "than plain loops"],
        rows,
    )


if __name__ == "__main__":
    main()
