"""What `laplace`, `sghmc`, `swag` and `ivon` all promise, and the loop under them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.core.errors import ConfigError, DivergedError
from bnnbench.core.specs import Evaluation, LabelledDataset, LayerPrior, Prior
from bnnbench.core.splits import Split
from bnnbench.engines.posterior import walk
from bnnbench.methods.minibatch import standard_draws
from bnnbench.methods.registry import built_in
from bnnbench.store.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from tests.helpers import linear_data, make_spec, on_gpu
from tests.methods import contract
from tests.methods.contract import fit, predict
from tests.models.modules import own
from tests.stages import make_plan

TRAIN = linear_data(rows=30, inputs=2)
# Enough for an easy problem.
SHORT = {
    "laplace": {"steps": 200, "rounds": 2},
    "sghmc": {"start_steps": 100, "warmup_cycles": 1, "cycles": 4, "cycle_steps": 25, "chains": 2},
    "swag": {"start_steps": 100, "snapshots": 10, "snapshot_steps": 5},
    "ivon": {"start_steps": 100, "steps": 100},
}
every_method = pytest.mark.parametrize("method", SHORT)


def brief(method, architecture="1x3", sigma=None, **fields):
    return make_spec(architecture, sigma, method=method, **built_in(method).brief | fields)


@pytest.mark.parametrize("count", [2, 15])
def test_no_row_comes_again_before_all_have_come(count):
    pool = np.arange(100, 110)
    rows = walk.batches(pool, 4, count, np.random.default_rng(0)).ravel()
    passes = np.split(rows, range(10, len(rows), 10))
    assert len(rows) == 4 * count and set(rows) <= set(pool)
    assert all(len(set(each)) == len(each) for each in passes)
    assert len({tuple(each) for each in passes}) == len(passes)


def test_standard_draws_have_exact_moments():
    assert_allclose(np.cov(standard_draws(0, 9, 5).T), np.eye(5), atol=1e-5)
    wide = standard_draws(0, 5, 9)
    assert_allclose([wide.mean(axis=0), wide.var(axis=0, ddof=1) - 1], 0, atol=1e-5)
    assert np.isfinite(standard_draws(0, 1, 3)).all()


@every_method
def test_defaults_learn_a_small_table_and_its_noise(method):
    random = np.random.default_rng(0)
    x = random.normal(size=(1200, 2))
    y = np.abs(x[:, 0]) + np.sin(2 * x[:, 1]) + 0.15 * random.normal(size=len(x))
    runner = fit(make_spec("1x16", method=method, evaluation=Evaluation()), Split(x[:200], y[:200]))
    # The truth has 0.48, and the best line −1.3.
    assert predict(runner, x[200:], y[200:])["log_density"].mean() > -0.5
    # SWAG's is an error on held-out rows, and so more than the noise.
    assert 0.11 < runner.summary()["sigma"] < (0.5 if method == "swag" else 0.24)


@every_method
@pytest.mark.parametrize("device", ["cpu", on_gpu()])
def test_it_classifies(method, device):
    random, labels = np.random.default_rng(0), np.arange(64) % 8
    x = (np.eye(8, 784)[labels] * 8 + 0.02 * random.normal(size=(64, 784))).astype(np.float32)
    spec = make_spec("linear", method=method, dataset=LabelledDataset("fashion"), **SHORT[method])
    runner = fit(spec, Split(x[:32], labels[:32]), device=device)
    found = runner.predict_chunk(x[32:], 0)
    assert (found.mean.argmax(axis=1) == labels[32:]).mean() > 0.9
    assert found.mutual_information.min() > 0 and "sigma" not in runner.summary()


@every_method
def test_a_users_network_ends_as_the_same_built_in_one_does(method):
    fields = {"activation": "tanh", "training": {"engine": "torch"}}
    theirs, ours = (
        predict(fit(brief(method, each, **fields), TRAIN), TRAIN.x)
        for each in (own("perceptron"), "6-4")
    )
    for name, expected in ours.items():
        assert_allclose(theirs[name], expected, rtol=0.01, atol=0.003)


@every_method
def test_a_fit_follows_its_seed_and_restores(method):
    contract.assert_follows_the_seed(brief(method), TRAIN)
    contract.assert_restores_exactly(brief(method), TRAIN)


@every_method
@pytest.mark.parametrize(
    ("engine", "device"), [("native", "cpu"), ("torch", "cpu"), on_gpu("torch")]
)
def test_a_fit_resumes_exactly_from_within_every_stage(method, engine, device, monkeypatch):
    monkeypatch.setattr(walk, "STRETCH", 15)
    spec = brief(method, training={"engine": engine})
    reports = contract.assert_resumes_exactly(spec, TRAIN, device=device)
    assert reports == list(range(len(reports)))[::-1]


@every_method
@pytest.mark.parametrize("sigma", [None, 0.5])
def test_a_checkpoint_survives_its_file(method, sigma, tmp_path):
    spec, recorder = brief(method, sigma=sigma), contract.Recorder()
    expected = fit(spec, TRAIN, monitor=recorder).state()
    for snapshot in recorder.snapshots[-2:]:
        write_checkpoint(tmp_path / "c.nc", Checkpoint(snapshot, 0, 0.0))
        monitor = contract.Recorder(read_checkpoint(tmp_path / "c.nc").arrays)
        assert_equal(fit(spec, TRAIN, monitor=monitor).state(), expected)


@every_method
@pytest.mark.parametrize("rows", [1, 40])
def test_a_constant_target_is_predicted(method, rows):
    train = Split(linear_data(rows).x, np.zeros(rows))
    found = predict(fit(make_spec("1x4", method=method), train), *train)
    assert np.isfinite(found["log_density"]).all()
    assert (np.abs(found["mean"]) < 3 * np.hypot(found["epistemic_sd"], found["noise_sd"])).all()


@every_method
def test_a_bias_that_does_not_exist_has_no_spread(method):
    spec = brief(method, "linear", 0.5, prior=Prior(output=LayerPrior(biases=0)))
    found = predict(fit(spec, TRAIN), np.array([[0.0, 0], [1, 1]]))
    assert found["mean"][0] == found["epistemic_sd"][0] == 0 < found["epistemic_sd"][1]


@every_method
def test_a_posterior_that_overflows_is_reported(method):
    with np.errstate(all="ignore"), pytest.raises(DivergedError, match="raise σ"):
        fit(brief(method, sigma=1e-30), TRAIN)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"methods": "ivon", "temperature": 0}, "greater than 0"),
        ({"methods": "sghmc", "friction": 1.5}, "friction = 1.5"),
        ({"methods": "sghmc", "cycles": 10**4, "cycle_steps": 10**6}, "Lower cycles"),
        ({"methods": "swag", "rank": 1}, "rank = 1"),
        ({"methods": "laplace", "steps": 3}, "too few to share among 6 rounds"),
        ({"methods": "laplace", "curvature": "diagonal"}, "kronecker"),
        ({"methods": "laplace", "prior_precision": -1}, "greater than 0"),
        ({"methods": "laplace", "training": {"epochs": 3}}, "means nothing to laplace"),
        (
            {"methods": "laplace", "curvature": "full", "datasets": "fashion", "sigmas": None}
            | {"architectures": "convnet"},
            "Use kronecker or last-layer",
        ),
    ],
)
def test_settings_that_it_cannot_run_are_refused_before_any_job(tmp_path, grid, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(tmp_path, grid=grid)


def test_a_perceptrons_draws_load_nothing_heavy():
    code = """
import numpy as np
from tests.helpers import make_spec
from tests.methods.contract import predict, restore
state = {"means": np.ones(3), "sds": np.ones(3), "deviations": np.eye(3), "sigma": np.array(1.0)}
for method in ("swag", "ivon", "sghmc"):
    runner = restore(make_spec("linear", method=method), state | {"weights": np.eye(3)}, 2)
    predict(runner, np.ones((5, 2)))
"""
    assert not contract.heavy_imports(code)
