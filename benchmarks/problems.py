"""The training problem that the mean-field benchmarks time."""

from bnnbench.core.specs import Architecture, RunSpec, Sigma, SyntheticDataset, Training
from bnnbench.datasets.synthetic import generate
from bnnbench.engines.mean_field.problem import MeanFieldProblem
from bnnbench.models.likelihoods import Gaussian

ARCHITECTURES = ["linear", "1x16", "2x32", "3x64", "3x256", "3x512"]
BATCH_SIZE = 512
INPUTS = 10


def make_problem(architecture: str, engine: str, particles: int, batches: int) -> MeanFieldProblem:
    """Take the thesis's settings. At its initial weights, `native` has least to skip."""
    dataset = SyntheticDataset("multisin", INPUTS, batches * BATCH_SIZE, 3.0, 0.5, n_test=1)
    training = Training(10_000, 1e-4, False, BATCH_SIZE, particles, engine=engine)
    spec = RunSpec(dataset, Architecture.parse(architecture), Sigma(), training=training)
    return MeanFieldProblem(*generate(dataset)["train"], spec, Gaussian(), protocol="thesis")
