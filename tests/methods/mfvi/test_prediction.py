"""Predictions with the last layers in closed form, against plain samples of the weights."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from bnnbench.core.specs import Evaluation, SyntheticDataset
from bnnbench.datasets.synthetic import generate
from bnnbench.methods.interface import Context, TrainingData
from bnnbench.methods.mfvi import method
from bnnbench.methods.prediction import predict
from tests.helpers import make_spec, on_gpu

DATASET = SyntheticDataset("multisin", 10, 10_000, 3.0, 0.5)
ROWS, SAMPLES, QUICK_DRAWS = 1500, 10_000, 100


@pytest.fixture(scope="module")
def trained():
    training = {"epochs": 100, "batch_size": 512, "learning_rate": 0.01}
    spec = make_spec(
        "3x64",
        dataset=DATASET,
        protocol="thesis",
        training=training,
        evaluation=Evaluation(2, 2, 100, 2),
    )
    splits = generate(DATASET)
    x, y = (values[:ROWS] for values in splits["in_domain"])
    return method.fit(TrainingData(splits["train"]), spec, Context()).posterior, x, y


@pytest.fixture(scope="module")
def plainly_sampled(trained):
    posterior, x, y = trained
    random, (mean, log_sd) = np.random.default_rng(0), posterior.parameters
    shapes = posterior.spec.architecture.layer_shapes(10)
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    outputs, sigmas = np.empty((SAMPLES, ROWS), np.float32), np.empty((SAMPLES, 1))
    for index in range(SAMPLES):
        drawn = mean + np.exp(log_sd) * random.standard_normal(len(mean), np.float32)
        *layers, log_sigma = np.split(drawn, ends)
        h = x.astype(np.float32)
        for depth, (layer, shape) in enumerate(zip(layers, shapes, strict=True)):
            weights = layer.reshape(shape)
            h = (np.maximum(h, 0) if depth else h) @ weights[:-1] + weights[-1]
        outputs[index], sigmas[index] = h[:, 0], np.exp(log_sigma)
    log_density = special.logsumexp(stats.norm.logpdf(y, outputs, sigmas), axis=0) - np.log(SAMPLES)
    sd = np.sqrt(outputs.var(axis=0) + np.mean(sigmas**2))
    return scores(y, outputs.mean(axis=0), sd, log_density)


def scores(y, mean, sd, log_density):
    return {
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
        "log_likelihood": stats.norm.logpdf(y, mean, sd).mean(),
        "mixture_log_likelihood": log_density.mean(),
        "predictive_sd": sd.mean(),
    }


@pytest.mark.parametrize(
    ("engine", "device"), [("native", "cpu"), ("torch", "cpu"), on_gpu("torch")]
)
def test_quick_draws_are_within_a_percent_of_many_weight_samples(
    trained, plainly_sampled, engine, device
):
    posterior, x, y = trained
    spec = make_spec("3x64", dataset=DATASET, training={"engine": engine})
    found = predict(method.restore(posterior.arrays(), spec, Context(device)), x, QUICK_DRAWS, y)
    assert found["epistemic_sd"].mean() > 0.3 * found["noise_sd"].mean()  # else it proves little
    sd = np.hypot(found["epistemic_sd"], found["noise_sd"])
    ours = scores(y, found["mean"], sd, found["log_density"])
    assert ours == pytest.approx(plainly_sampled, rel=0.01)


def test_memory_does_not_grow_with_rows_times_draws(trained):
    posterior, x, _ = trained
    peaks = []
    for rows in (x[:512], np.tile(x, (4, 1))):
        tracemalloc.start()
        predict(posterior, rows, 100)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
