"""Mean-field VI against the exact linear posterior, and against plain samples of the weights."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import special, stats

from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import (
    Evaluation,
    LayerPrior,
    Prior,
    SyntheticDataset,
)
from bnnbench.datasets.synthetic import generate
from bnnbench.models.networks import Network
from tests.helpers import (
    exact_linear_posterior,
    linear_data,
    make_spec,
    on_gpu,
)
from tests.methods import contract
from tests.methods.contract import fit, predict, restore

ENGINES = ["native", "torch", "pyro"]
DATA = TRAIN, VALIDATION = (
    linear_data(),
    linear_data(40, seed=1),
)  # the last batch has 22 of 64 rows
BY_LAYER = Prior(LayerPrior(4, 0.3, per_input=True), LayerPrior(0.5, 2), LayerPrior(0.2, 0))
DATASET = SyntheticDataset("multisin", 10, 10_000, 3.0, 0.5)
ROWS, SAMPLES, QUICK_DRAWS = 1500, 10_000, 100


@pytest.mark.parametrize(
    ("engine", "epochs", "tolerance"), [("native", 3000, 0.01), ("torch", 500, 0.03)]
)
def test_linear_fit_has_the_exact_means_and_conditional_variances(engine, epochs, tolerance):
    training = {"engine": engine, "epochs": epochs, "learning_rate": 0.02}
    spec = make_spec("linear", 4.0, training=training)  # so large that the prior matters
    posterior = fit(spec, TRAIN).state()
    mean, precision = exact_linear_posterior(TRAIN, 4.0)
    assert_allclose(posterior["mean"][:-1], mean, atol=tolerance)
    assert_allclose(np.exp(2 * posterior["log_sd"][:-1]), 1 / np.diag(precision), rtol=tolerance)


@pytest.mark.gpu
def test_the_gpu_finds_the_exact_linear_posterior():
    spec = make_spec("linear", 4.0, training={"epochs": 1000, "learning_rate": 0.02})
    posterior = fit(spec, TRAIN, device="cuda").state()
    mean, _ = exact_linear_posterior(TRAIN, 4.0)
    assert_allclose(posterior["mean"][:-1], mean, atol=0.03)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_bias_of_prior_variance_zero_stays_zero(engine):
    spec = make_spec(prior=BY_LAYER, training={"engine": engine})
    runner = fit(spec, *DATA)
    absent = Network.of(spec, 3).prior_variances() == 0
    assert runner.state()["mean"][:-1][absent].tolist() == [0]
    assert runner.summary()["weight_sd_min"] > 1e-3


@pytest.mark.parametrize("engine", ENGINES)
def test_it_resumes_restores_and_follows_its_seed(engine):
    spec = make_spec(training={"engine": engine})
    contract.assert_resumes_exactly(spec, *DATA)
    contract.assert_restores_exactly(spec, *DATA)
    contract.assert_follows_the_seed(spec, *DATA)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["torch", "pyro"])
def test_it_resumes_on_a_gpu(engine):
    spec = make_spec("3x16", training={"engine": engine, "particles": 3})
    contract.assert_resumes_exactly(spec, *DATA, device="cuda")


def test_threads_do_not_change_the_numbers():
    spec = make_spec("2x130", training={"particles": 6, "epochs": 2})
    one, three = (fit(spec, *DATA, threads=threads) for threads in (1, 3))
    assert_equal(three.state(), one.state())


@pytest.mark.parametrize("engine", ENGINES)
def test_training_stops_at_the_first_loss_that_is_not_finite(engine):
    with pytest.raises(DivergedError, match=r"epoch 1\. Lower training.learning_rate"):
        fit(make_spec(sigma=1e-30, training={"engine": engine}), *DATA)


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
    return fit(spec, splits["train"]).state(), x, y


@pytest.fixture(scope="module")
def plainly_sampled(trained):
    posterior, x, y = trained
    random, mean, log_sd = np.random.default_rng(0), posterior["mean"], posterior["log_sd"]
    shapes = make_spec("3x64").architecture.layer_shapes(10)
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


def restored(posterior, engine="auto", device="cpu"):
    evaluation = Evaluation(QUICK_DRAWS)
    spec = make_spec("3x64", dataset=DATASET, training={"engine": engine}, evaluation=evaluation)
    return restore(spec, posterior, DATASET.dimensions, device=device)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "device"), [("native", "cpu"), ("torch", "cpu"), on_gpu("torch")]
)
def test_quick_draws_are_within_a_percent_of_many_weight_samples(
    trained, plainly_sampled, engine, device
):
    posterior, x, y = trained
    found = predict(restored(posterior, engine, device), x, y)
    assert found["epistemic_sd"].mean() > 0.3 * found["noise_sd"].mean()  # else it proves little
    sd = np.hypot(found["epistemic_sd"], found["noise_sd"])
    ours = scores(y, found["mean"], sd, found["log_density"])
    assert ours == pytest.approx(plainly_sampled, rel=0.01)


def test_memory_does_not_grow_with_rows_times_draws(trained):
    posterior, x, _ = trained
    runner, peaks = restored(posterior), []
    for rows in (x[:512], np.tile(x, (4, 1))):
        tracemalloc.start()
        predict(runner, rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
