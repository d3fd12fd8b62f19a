"""The fused engine against the torch engine. Each check runs under the interpreter or on a GPU."""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import LayerPrior, Prior
from bnnbench.engines.fused import hidden, layout
from bnnbench.engines.fused.engine import FusedMeanField, Launch
from bnnbench.engines.mean_field.torch_engine import TorchMeanField
from bnnbench.models.networks import affine
from tests.engines.fused import interpreter
from tests.helpers import linear_data, make_spec, mean_field_problem, spread_state
from tests.methods import contract

BY_LAYER = Prior(LayerPrior(4, 0.3, per_input=True), LayerPrior(0.5, 2), LayerPrior(0.2, 0))


def problem_of(architecture, sigma=None, protocol="thesis", rows=50, inputs=3, **training):
    training = {"engine": "fused", "particles": 3} | training
    spec = make_spec(architecture, sigma, prior=BY_LAYER, training=training)
    x, y = linear_data(rows, inputs)
    return mean_field_problem((np.asfortranarray(x), y), spec, protocol)


@triton.jit(do_not_specialize=["key"])
def _write_noise(out, key, rows: tl.constexpr):
    at = hidden.span(0, 128)[:, None] + hidden.span(1, 32)[None, :] * rows
    tl.store(out + at, hidden.normals(key, rows, 128, 32))


def noise_of(engine, batch, layer, width):
    """As (particles, batch size, units), from tiles of another shape than the engine's."""
    out = torch.empty(layout.padded(width), engine.rows, device=engine.device)
    key = engine.epoch_key.item() + batch + (layer << 32)
    Launch(
        _write_noise, (engine.rows // 128, triton.cdiv(width, 32)), {}, (out, key, engine.rows)
    )()
    used = out[:width, : engine.particles * engine.schedule.batch_size]
    return used.T.reshape(engine.particles, -1, width)


class Twin(TorchMeanField):
    """Autograd's steps, with the noise of a fused engine that has begun the same epoch."""

    def __init__(self, problem, fused):
        super().__init__(problem, spread_state(problem), Context(fused.device.type))
        self.fused, self.architecture = fused, problem.spec.architecture

    def compiled_step(self):
        return self.step

    def draw_noise(self, generator):
        layers = range(self.architecture.depth - 1)
        noise = [
            noise_of(self.fused, self.batch.item(), n, self.architecture.width) for n in layers
        ]
        if noise:
            self.noise.copy_(torch.stack(noise).ravel())


def engine_of(problem, device):
    return FusedMeanField(problem, spread_state(problem), Context(device))


def arithmetic(device, tf32=False):
    """The interpreter can do without TF32 altogether, which makes for a far sharper test."""
    if device == "cuda":
        return nullcontext()
    return (
        interpreter.tf32_products() if tf32 else mock.patch.object(hidden, "leading", lambda x: x)
    )


def errors(found, expected):
    """Relative, along the last dimension."""
    sizes = np.linalg.norm(expected, axis=-1)
    return np.linalg.norm(found - expected, axis=-1) / np.maximum(sizes, 1e-30)


def gradients(device, settings, programs=None, tf32=False):
    """Of one batch, layer by layer. They are read from Adam's first moment."""
    problem = problem_of(**{"batch_size": 10_000} | settings)
    with mock.patch.object(layout, "_PROGRAMS", programs or layout._PROGRAMS):
        fused = engine_of(problem, device)
    for layer in fused.layers:
        layer.partials.fill_(np.nan)  # all of it must be written
    if device == "cpu":
        fused.step = lambda: [interpreter.run_watched(launch) for launch in fused.launches]
    with arithmetic(device, tf32):
        loss = fused.run(range(1))
    twin, is_exact = Twin(problem, fused), device == "cpu" and not tf32
    assert_allclose(loss, twin.run(range(1)), rtol=1e-5 if is_exact else 3e-3)
    found, expected = (engine.state()["first_moment"] for engine in (fused, twin))
    ends = np.cumsum([rows * columns for rows, columns in problem.network.shapes])
    pairs = zip(np.split(found, ends, axis=1), np.split(expected, ends, axis=1), strict=True)
    # Under TF32 a unit next to zero may fall on the other side of the ReLU, which is a few percent
    # of a small network's gradient. Where that happens on a GPU cannot be foreseen.
    tolerance = 2e-5 if is_exact else 1e-2 if device == "cpu" else 0.1
    assert_allclose([errors(*pair) for pair in pairs], 0, atol=tolerance)


def forward_pass(device):
    """Under TF32 too, the means have the precision of float32."""
    problem = problem_of("70-37", inputs=20)
    engine = engine_of(problem, device)
    engine._start_epoch(0, torch.Generator(device))
    with arithmetic(device, tf32=True):
        for launch in [*engine.copying(), *engine.launches[:3]]:
            launch()
    x, sampled, last = (
        layer.inputs[:, : layer.fan_in - 1, :150].mT.cpu().numpy().astype(float)
        for layer in engine.layers
    )
    assert_equal(x[0], np.tile(problem.x[engine.order[0].cpu().numpy()], (3, 1)).astype("f4"))
    first, second, _ = problem.network.split(engine.state()["parameters"][:, :-1].astype(float))

    def moments(h, layer):
        return np.stack([affine(h, layer[0]), affine(h * h, np.exp(2 * layer[1]))])

    (m, v), noise = moments(x[0], first), noise_of(engine, 0, 0, 70).cpu().numpy().reshape(150, 70)
    expected = [np.maximum(m + noise * np.sqrt(v), 0), noise / (2 * np.sqrt(v))]
    assert_allclose(sampled, expected, rtol=2e-3, atol=5e-3)
    of_means, of_variances = errors(last, moments(sampled[0], second)).max(axis=1)
    assert of_means < 1e-5 and of_variances < 3e-3


def exact_products(device, settings):
    """TF32 multiplies small whole numbers exactly, so a single wrong operand shows."""
    engine = engine_of(problem_of(**{"batch_size": 10_000} | settings), device)
    *_, layer, above = engine.layers
    ins, outs, generator = layer.fan_in, layer.fan_out, torch.Generator().manual_seed(0)

    def filled(view):
        view.copy_(torch.randint(-3, 4, view.shape, generator=generator))
        return view.double()

    def launch(kernel):
        next(e for e in engine.launches if e.kernel is kernel and e.arguments[0] is layer.inputs)()

    def assert_same(found, *expected):
        assert_equal(found.cpu().numpy(), torch.stack(expected).cpu().numpy())

    h, slopes = filled(layer.inputs[:, :ins])
    high, low, variances = filled(layer.by_unit[:, :outs, :ins])
    launch(hidden.forward)
    assert_same(above.inputs[:, :outs], (high + low) @ h, variances @ (h * h))
    by_mean, by_variance = filled(above.inputs[:, :outs])
    launch(hidden.weight_gradients)
    assert_same(layer.partials.sum(0), h @ by_mean.T, (h * h) @ by_variance.T)
    means, variances = filled(layer.by_input[:, :ins, :outs])
    launch(hidden.backward)
    gradient = (h > 0) * (means @ by_mean + 2 * h * (variances @ by_variance))
    assert_same(layer.inputs[:, : ins - 1], gradient[:-1], (gradient * slopes)[:-1])


def noise(device):
    engine = engine_of(problem_of("3x64", rows=128, batch_size=64, particles=2), device)
    draws = []
    for seed, epoch, batch, layer in np.eye(5, 4, dtype=int).tolist():
        engine.seed = seed
        engine._start_epoch(epoch, torch.Generator(device))
        draws.append(noise_of(engine, batch, layer, 64).cpu().numpy().ravel())
    assert len(np.unique(draws)) > 0.99 * np.size(draws)  # no part of it is used twice
    assert stats.kstest(np.ravel(draws), "norm").statistic < 0.01
    neighbours = [np.roll(draws[0], shift) for shift in (1, 2, 3, 4, 64, 64 * 64)]
    for power in (1, 2):
        correlations = np.corrcoef(np.array(draws + neighbours) ** power)
        assert_allclose(correlations, np.eye(len(correlations)), atol=0.05)


def short_fit(device, settings, epochs):
    """The last batch is short, and the rate decays."""
    problem = problem_of(epochs=epochs, batch_size=20, learning_rate=0.02, **settings)
    fused = engine_of(problem, device)
    twin, start = Twin(problem, fused), fused.state()["parameters"]
    # Adam takes a whole step for a gradient of almost zero, whose sign TF32 may change.
    of_loss, of_state = (1e-5, 1e-4) if device == "cpu" else (1e-2, 0.25)
    for epoch in range(epochs):
        with arithmetic(device):
            loss = fused.run(range(epoch, epoch + 1))
        assert_allclose(loss, twin.run(range(epoch, epoch + 1)), rtol=of_loss)
    assert (fused.replay is not None) == (device == "cuda")
    found, expected = fused.state(), twin.state()
    for state in (found, expected):
        state["parameters"] -= start
    for name in expected:
        assert_allclose(errors(found[name], expected[name]), 0, atol=of_state, err_msg=name)


def resumption(device, settings):
    problem = problem_of(**settings)
    whole, first = engine_of(problem, device), engine_of(problem, device)
    losses, early = whole.run(range(2)), first.run(range(1))
    second = FusedMeanField(problem, first.state(), Context(device))
    assert_equal([*early, *second.run(range(1, 2))], losses)
    assert_equal(second.state(), whole.state())


def whole_method(device):
    problem = problem_of("2x8", epochs=2)
    spec, train = problem.spec, linear_data(50)
    runner = contract.fit(spec, train, device=device)
    assert np.isfinite(contract.predict(runner, train.x, train.y)["log_density"]).all()
    assert runner.summary()["weight_sd_min"] > 1e-3  # the absent bias is left out
    tiny_sigma = replace(spec, sigma=replace(spec.sigma, value=1e-30))
    with np.errstate(all="ignore"), pytest.raises(DivergedError, match="epoch 1"):
        contract.fit(tiny_sigma, train, device=device)


@triton.jit
def _fill(out, stride: tl.constexpr):
    tl.store(out + tl.program_id(0) * stride + tl.arange(0, 4), 1.0)


def watchfulness(device):
    out = torch.zeros(8)
    interpreter.run_watched(Launch(_fill, (2,), {}, (out, 4)))
    for stride, fault in ((5, "out of bounds"), (3, "has a race")):
        with pytest.raises(Exception, match=fault):
            interpreter.run_watched(Launch(_fill, (2,), {}, (out, stride)))
