"""Frozen descriptions of datasets and runs. Everything that decides a result is in here.

Jobs import this module on machines without Pydantic, so validation lives in `schema`.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron with `depth` hidden layers of `width` units and one output."""

    depth: int
    width: int

    @classmethod
    def parse(cls, name: str) -> Self:
        if name == "linear":
            return cls(0, 0)
        depth, width = name.split("x")
        return cls(int(depth), int(width))

    def __str__(self) -> str:
        return f"{self.depth}x{self.width}" if self.depth else "linear"

    def layer_shapes(self, inputs: int) -> list[tuple[int, int]]:
        """The shape of each layer's weights, with the biases as one more row."""
        hidden = [self.width] * self.depth
        return [(n + 1, m) for n, m in zip([inputs, *hidden], [*hidden, 1], strict=True)]

    def parameter_count(self, inputs: int) -> int:
        return sum(rows * columns for rows, columns in self.layer_shapes(inputs))


@dataclass(frozen=True)
class Sigma:
    """The likelihood's noise SD: inferred when `value` is None, else fixed."""

    value: float | None = None
    standardized: bool = False  # `value` is a multiple of the training targets' SD

    def __str__(self) -> str:
        if self.value is None:
            return "inferred"
        number = repr(self.value).removesuffix(".0")
        return f"{number} standardized" if self.standardized else number


@dataclass(frozen=True)
class Training:
    epochs: int = 500
    learning_rate: float = 5e-3
    decay: bool = True
    batch_size: int = 512
    particles: int = 1
    estimator: str = "lrt"
    engine: str = "auto"


@dataclass(frozen=True)
class Evaluation:
    draws: int = 100
    curve_draws: int = 10
    curve_every: int = 50
    curve_rows: int = 20_000


@dataclass(frozen=True)
class SyntheticDataset:
    function: str
    dimensions: int
    n_train: int
    bound: float
    noise: float
    n_test: int = 5000
    seed: int = 0


@dataclass(frozen=True)
class RunSpec:
    """One model, trained once with one seed."""

    dataset: SyntheticDataset
    architecture: Architecture
    sigma: Sigma
    seed: int = 0
    method: str = "mfvi"
    activation: str = "relu"
    protocol: str = "standard"
    training: Training = field(default_factory=Training)
    evaluation: Evaluation = field(default_factory=Evaluation)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, settings: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "dataset": SyntheticDataset(**settings["dataset"]),
            "architecture": Architecture(**settings["architecture"]),
            "sigma": Sigma(**settings["sigma"]),
            "training": Training(**settings["training"]),
            "evaluation": Evaluation(**settings["evaluation"]),
        }
        return cls(**settings | parts)
