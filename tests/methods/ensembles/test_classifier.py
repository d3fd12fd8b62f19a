"""The classification networks against PyTorch's own layers, and their training."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from scipy.special import log_softmax
from torch import nn

from bnnbench.core.specs import LabelledDataset, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.engines.ensembles import one_at_a_time
from bnnbench.engines.ensembles.problem import CLASSIFIER_SIGMA, Problem
from bnnbench.engines.ensembles.torch_engine import TorchEngine
from bnnbench.methods.ensembles import method
from bnnbench.methods.interface import Context, TrainingData
from bnnbench.models.networks import weight_count
from bnnbench.models.priors import prior_variances
from bnnbench.models.torch_networks import outputs
from tests.helpers import linear_data, make_spec, on_gpu
from tests.methods.contract import Recorder
from tests.methods.ensembles.cases import ensemble_spec

PRIOR = Prior(*[LayerPrior(2, 0.1, True)] * 3)
BENCHMARKS = {"convnet": "cifar10", "textnet": "imdb"}


def classifier_spec(architecture, **fields):
    dataset = LabelledDataset(BENCHMARKS.get(architecture, "fashion"))
    fields = {"method": "anchored", "members": 2, "prior": PRIOR} | fields
    return make_spec(architecture, dataset=dataset, **fields)


def rows_for(spec, count):
    random = np.random.default_rng(0)
    if spec.architecture.name == "textnet":
        return Split(random.integers(0, 50, (count, 256), np.int32), np.arange(count) % 2)
    inputs = 3072 if spec.architecture.name else 784
    return Split(random.random((count, inputs), np.float32), np.arange(count) % 8)


def problem_for(spec, count=6):
    return Problem(*rows_for(spec, count), spec, np.array([CLASSIFIER_SIGMA]), np.zeros(1))


def plain_convnet():
    layers, channels = [nn.Unflatten(1, (3, 32, 32))], 3
    for item in (64, 64, "pool", 128, 128, "pool", 256, 256, 256, "pool", 512, 512, 512):
        if item == "pool":
            layers.append(nn.MaxPool2d(2))
        else:
            layers += [nn.Conv2d(channels, item, 3, padding=1), nn.ReLU()]
            channels = item
    dense = [nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 8)]
    return nn.Sequential(*layers, nn.MaxPool2d(4), nn.Flatten(), *dense)


def plain_textnet(flat, tokens):
    words, offset, filters, biases, *dense = flat.split(
        [100_000, 20, 3000, 50, 10_000, 200, 400, 2]
    )
    embedded = nn.functional.embedding(tokens, words.view(5000, 20)) + offset
    h = nn.functional.conv1d(embedded.mT, filters.view(3, 20, 50).permute(2, 1, 0), biases)
    h = (h.relu().max(dim=2).values @ dense[0].view(50, 200) + dense[1]).relu()
    return h @ dense[2].view(200, 2) + dense[3]


def test_the_convnet_has_the_specified_layers_and_parameter_count():
    spec, plain = classifier_spec("convnet"), plain_convnet()
    assert weight_count(spec, 3072) == sum(p.numel() for p in plain.parameters()) == 8_702_280
    problem = problem_for(spec, 2)
    parameters, x = torch.tensor(problem.anchors()), torch.tensor(problem.x)
    with torch.no_grad():
        sizes = [tensor.numel() for tensor in plain.parameters()]
        for tensor, flat in zip(plain.parameters(), parameters[1].split(sizes), strict=True):
            tensor.copy_(flat.view(-1, len(tensor)).T.reshape(tensor.shape))
        found = outputs(spec, parameters, torch.stack([1 - x, x]))
        assert_allclose(found[1].T, plain(x), rtol=1e-3, atol=1e-4)


def test_the_textnet_and_its_gradient_match_a_plain_convolution():
    spec = classifier_spec("textnet", prior=replace(PRIOR, first=LayerPrior(1, 0.1)))
    problem = problem_for(spec)
    parameters = torch.tensor(problem.anchors(), dtype=torch.float64, requires_grad=True)
    x = torch.tensor(np.stack([problem.x, problem.x[::-1, ::-1]]))
    found = outputs(spec, parameters, x).mT
    expected = torch.stack([plain_textnet(*each) for each in zip(parameters, x, strict=True)])
    assert_allclose(found.detach(), expected.detach(), atol=1e-10)
    ours, theirs = (torch.autograd.grad(f.square().sum(), parameters)[0] for f in (found, expected))
    assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("name", ["anchored", "regularized", "unconstrained"])
def test_the_loss_is_cross_entropy_plus_the_penalty(name):
    spec = classifier_spec("linear", method=name)
    problem = problem_for(spec)
    state = problem.initial_state()
    expected = 0
    for flat, anchor in zip(state["parameters"], problem.anchors(), strict=True):
        logits = problem.x @ flat[:-8].reshape(784, 8) + flat[-8:]
        expected -= log_softmax(logits, axis=1)[np.arange(6), problem.y].sum()
        penalty = np.sum((flat - anchor) ** 2 / (2 * prior_variances(spec, 784)))
        expected += penalty * (name != "unconstrained")
        assert anchor.any() == (name == "anchored")
    assert TorchEngine(problem, state, Context()).run(range(1))[0] == pytest.approx(expected, 1e-5)


def fitted(spec, context=None):
    data = TrainingData(rows_for(spec, 100), rows_for(spec, 10))
    classifier, curves = method.fit_classifier(data, spec, context or Context())
    return classifier.arrays()["parameters"], curves


def test_a_smaller_ensemble_is_the_first_members_of_a_larger_one():
    small, large = (fitted(classifier_spec("2x8", members=n))[0] for n in (2, 4))
    assert_allclose(small, large[:2], atol=1e-4)
    assert np.abs(large[0] - large[1]).max() > 0.1


def test_one_member_at_a_time_ends_as_a_batch_does(monkeypatch):
    spec, dropout = classifier_spec("2x8"), ensemble_spec("dropout", "2x8", None, dropout_rate=None)

    def both():
        regression = method.fit(TrainingData(linear_data()), dropout, Context())
        return *fitted(spec), regression.posterior.arrays()["parameters"]

    batched = both()
    monkeypatch.setattr(one_at_a_time, "MOST_BATCHED_BYTES", 0)
    assert not one_at_a_time.fits_batched(problem_for(spec))
    parameters, curves, regression = both()
    assert_allclose(parameters, batched[0], atol=1e-4)
    assert_allclose(curves["loss"], batched[1]["loss"], rtol=1e-5)
    assert_allclose(regression, batched[2], atol=1e-4)


def test_an_engine_frees_its_tensors_without_the_cycle_collector():
    problem = problem_for(classifier_spec("2x8"))
    engine = TorchEngine(problem, problem.initial_state(), Context())
    engine.run(range(1))
    parameters = weakref.ref(engine.parameters)
    del engine
    assert parameters() is None


def test_only_large_ensembles_take_turns():
    assert one_at_a_time.fits_batched(problem_for(classifier_spec("3x100", members=10)))
    assert not one_at_a_time.fits_batched(problem_for(classifier_spec("convnet", members=5)))


RESUMED = [("2x8", 2**30), ("2x8", 0), ("textnet", 2**30)]


@pytest.mark.parametrize(
    ("network", "limit", "device"),
    [(*case, "cpu") for case in RESUMED]
    + [on_gpu(*case) for case in (*RESUMED, ("convnet", 2**30), ("convnet", 0))],
)
def test_a_resumed_classifier_ends_with_the_same_numbers(
    monkeypatch, caplog, network, limit, device
):
    monkeypatch.setattr(one_at_a_time, "MOST_BATCHED_BYTES", limit)
    spec, first = classifier_spec(network), Recorder()
    expected = fitted(spec, Context(device, monitor=first))
    assert_equal(fitted(spec, Context(device, monitor=Recorder(first.snapshots[0]))), expected)
    assert "eagerly" not in caplog.text


@pytest.mark.parametrize("network", ["2x8", "textnet", "convnet"])
def test_a_step_never_waits_for_the_device(network):
    problem = problem_for(classifier_spec(network, members=1))
    engine = TorchEngine(problem, problem.initial_state(), Context("meta"))
    engine.step()
    assert engine.parameters.is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("network", ["2x8", "textnet", "convnet"])
def test_cuda_classifies_as_the_cpu_does(network):
    spec = classifier_spec(network, training={"batch_size": 100, "learning_rate": 1e-4})
    cuda, cpu = (fitted(spec, Context(device))[1]["loss"] for device in ("cuda", "cpu"))
    assert_allclose(cuda, cpu, rtol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("network", ["2x8", "textnet", "convnet"])
def test_cuda_predicts_at_the_precision_of_the_cpu(network):
    spec = classifier_spec(network)
    arrays, x = (
        {"parameters": problem_for(spec).initial_state()["parameters"]},
        rows_for(spec, 20).x,
    )
    cuda, cpu = (
        method.restore_classifier(arrays, spec, Context(device)).log_probabilities(x)
        for device in ("cuda", "cpu")
    )
    assert np.linalg.norm(cuda - cpu) < 2e-5 * np.linalg.norm(cpu)
