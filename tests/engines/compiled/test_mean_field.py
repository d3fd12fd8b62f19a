"""The hand-derived backward pass against autograd, in float64, on the textbook formulas."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from bnnbench.core.context import Context
from bnnbench.engines.compiled.mean_field.engine import NativeMeanField
from bnnbench.engines.compiled.mean_field.layout import make_paired_net
from bnnbench.engines.compiled.random import TRAINING
from bnnbench.engines.mean_field.problem import ADAM_BETAS
from tests.engines.compiled.kernels import normals, permutation
from tests.helpers import linear_data, make_spec, mean_field_problem, spread_state


def native_noise(problem, step, rows, layer):
    """The (particle, row, unit) numbers that the native engine draws."""
    spec = problem.spec
    layout, particles = make_paired_net(problem.network), spec.training.particles
    noise = np.zeros((particles, rows, layout.blocks, layout.span))
    for tile, start in enumerate(range(0, rows, layout.tile)):
        count = min(layout.tile, rows - start)
        for particle, block in np.ndindex(particles, layout.blocks):
            stream = (spec.seed, TRAINING, step, tile * particles + particle)
            drawn = normals(count * layout.span, stream, layer * layout.blocks + block)
            noise[particle, start : start + count, block] = drawn.reshape(count, -1)
    return torch.tensor(noise.reshape(particles, rows, -1)[..., : spec.architecture.hidden[layer]])


def textbook_loss(problem, parameters, rows, step):
    shapes = problem.network.shapes
    sizes = [n * m for n, m in shapes]
    mean, sd = parameters[0, :-1], parameters[1, :-1].exp()
    layers = [
        (mu.view(shape), s.view(shape) ** 2)
        for mu, s, shape in zip(mean.split(sizes), sd.split(sizes), shapes, strict=True)
    ]
    h = torch.tensor(problem.x[rows])[None]
    h2 = h**2
    for index, (mu, v) in enumerate(layers[:-1]):
        m, s = h @ mu[:-1] + mu[-1], (h2 @ v[:-1] + v[-1]).sqrt()
        if index < len(layers) - 2:
            h = (m + s * native_noise(problem, step, len(rows), index)).relu()
            h2 = h**2
        else:
            cdf, pdf = Normal(0.0, 1.0).cdf(m / s), Normal(0.0, 1.0).log_prob(m / s).exp()
            h = m * cdf + s * pdf
            h2 = m * h + s**2 * cdf
    mu, v = (part[:, 0] for part in layers[-1])
    variance = h2 @ v[:-1] + (h2 - h**2) @ mu[:-1] ** 2 + v[-1]
    squares = (torch.tensor(problem.y[rows]) - h @ mu[:-1] - mu[-1]) ** 2 + variance
    w, u = problem.kl_weights()[step]
    loss = w * kl_divergence(Normal(mean, sd), Normal(0.0, 1.0)).sum()
    a, t = parameters[0, -1].detach(), 0
    if problem.infers_sigma:
        a, t = parameters[0, -1], parameters[1, -1].exp()
        loss += u * ((a + t**2 / 2).exp() - a - t.log() - 0.5 * math.log(2 * math.pi * math.e))
    nll = a + 0.5 * math.log(2 * math.pi) + 0.5 * (2 * t**2 - 2 * a).exp() * squares
    return loss + nll.mean(0).sum()


@pytest.mark.parametrize("sigma", [0.7, None])
@pytest.mark.parametrize(
    ("architecture", "inputs", "particles", "protocol"),
    [
        ("linear", 3, 1, "standard"),
        ("linear", 70, 1, "thesis"),
        ("1x16", 20, 3, "blundell"),
        ("1x50", 10, 1, "thesis"),
        ("2x5", 1, 1, "standard"),
        ("2x32", 10, 2, "thesis"),
        ("3x64", 10, 1, "standard"),
        ("4x130", 67, 3, "thesis"),
        ("64-32", 10, 1, "standard"),
        ("5-70-3", 4, 2, "thesis"),
        ("130-7-65", 67, 1, "standard"),
    ],
)
def test_native_epoch_equals_autograd_and_adam(architecture, inputs, particles, protocol, sigma):
    training = {"batch_size": 300, "particles": particles, "learning_rate": 1e-4, "decay": False}
    spec = make_spec(architecture, sigma, training=training, seed=5)
    problem = mean_field_problem(
        linear_data(337, inputs), spec, protocol
    )  # the last batch has 37 rows
    state = spread_state(problem)
    engine = NativeMeanField(problem, state, Context())
    (loss,) = engine.run(range(1))

    parameters = torch.tensor(state["parameters"], dtype=torch.float64, requires_grad=True)
    adam = torch.optim.Adam([parameters], lr=1e-4, betas=ADAM_BETAS)
    expected_loss = 0
    for step, rows in enumerate(np.split(permutation(337, 5, 0), [300])):
        adam.zero_grad()
        batch_loss = textbook_loss(problem, parameters, rows, step)
        batch_loss.backward()
        adam.step()
        expected_loss += batch_loss.item()

    assert loss == pytest.approx(expected_loss, rel=1e-5)
    # Adam's first moment is a weighted sum of the two batches' gradients.
    gradient, expected = engine.state()["first_moment"], adam.state[parameters]["exp_avg"].numpy()
    ends = np.cumsum([n * m for n, m in problem.network.shapes])
    for ours, theirs in zip(np.split(gradient, ends, 1), np.split(expected, ends, 1), strict=True):
        for row in range(2):
            assert np.linalg.norm(ours[row] - theirs[row]) <= 2e-4 * np.linalg.norm(theirs[row])
    moved = engine.state()["parameters"] - state["parameters"]
    expected_move = parameters.detach().numpy() - state["parameters"]
    assert np.median(np.abs(moved - expected_move)) < 1e-6
