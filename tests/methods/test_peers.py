"""The foundation models run with small random weights, which tests the adapters and no more."""

import os
import sys
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import bnnbench
from bnnbench.cli import main
from bnnbench.core.errors import ConfigError, StoreError, UserError
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.splits import Split
from bnnbench.methods.registry import METHODS
from tests.helpers import linear_data, make_spec
from tests.methods.contract import CORE_METHODS, fit, heavy_imports, predict, restore
from tests.stages import make_plan

PEERS, PRETRAINED = [name for name in METHODS if name not in CORE_METHODS], ["tabicl", "tabpfn"]
TRAIN, NEW = linear_data(rows=40), linear_data(rows=6, seed=1).x
FASHION = LabelledDataset("fashion")  # it only names eight classes here
LABELLED = Split(TRAIN.x, np.array([0, 2, 5])[np.digitize(TRAIN.y, [0, 1])])


def random_state(model):
    """Draw every matrix anew. Some start at 0, which would hide the inputs."""
    for weights in model.parameters():
        if weights.ndim > 1:
            weights.data.normal_(std=2 / weights.shape[-1] ** 0.5)
    return model.state_dict()


def tabicl_weights(classes):
    from tabicl._model.tabicl import TabICL

    config = {"max_classes": 10 * classes, "embed_dim": 16, "col_num_inds": 4}
    for part in ("col", "row", "icl"):
        config |= {f"{part}_num_blocks": 1, f"{part}_nhead": 2}
    return {"config": config, "state_dict": random_state(TabICL(**config))}


def tabpfn_weights(classes):
    from tabpfn.architectures import tabpfn_v3_5 as architecture

    sizes = {"embed_dim": 16, "nlayers": 1, "icl_num_heads": 2, "feat_agg_num_cls_tokens": 2}
    for part in ("dist_embed", "feat_agg"):
        sizes |= {f"{part}_num_blocks": 1, f"{part}_num_heads": 2}
    config = architecture.TabPFNV3p5Config(max_num_classes=10, num_buckets=200, **sizes)
    state = random_state(architecture.get_architecture(config))
    return {"config": asdict(config), "state_dict": state, "architecture_name": "tabpfn_v3_5"}


@pytest.fixture
def params(tmp_path, monkeypatch):
    """Give a function from a method to its params for a quick run, in an empty working folder."""
    monkeypatch.setattr(os, "environ", os.environ | {"HF_HUB_OFFLINE": "1"})
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")

    def params_of(method, classes=False):
        pytest.importorskip(method)
        if method == "catboost":
            return {"trees": 20}
        import torch

        torch.manual_seed(0)
        build = {"tabicl": tabicl_weights, "tabpfn": tabpfn_weights}[method]
        torch.save(build(classes), tmp_path / "weights.ckpt")
        return {"checkpoint": str(tmp_path / "weights.ckpt")}

    yield params_of
    assert not list((tmp_path / "empty").iterdir())


def own_estimator(method, kind, spec, train):
    """Fit the library's estimator at its defaults, and so without a cache."""
    name = {"tabicl": "TabICL", "tabpfn": "TabPFN"}[method] + kind
    given = {"model_path": spec.params["checkpoint"], "random_state": spec.seed, "device": "cpu"}
    return getattr(sys.modules[method], name)(**given).fit(*train)


@pytest.mark.parametrize("method", PEERS)
def test_a_missing_library_is_named_with_its_fix(method, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setitem(sys.modules, method, None)
    fix = rf"pip install 'bnnbench\[{method}\]'"
    with pytest.raises(ConfigError, match=fix):
        make_plan(tmp_path, grid={"methods": method, "architectures": None, "sigmas": None})
    with pytest.raises(UserError, match=fix):
        fit(make_spec(method=method), TRAIN)


def test_the_adapters_are_imported_without_pytorch():
    assert not heavy_imports("import bnnbench.methods.pretrained")


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("method", PEERS)
def test_it_keeps_the_contract(method, classes, params, capsys):
    given = [f"{name}={value}" for name, value in params(method, classes).items()]
    main(["check", method, *["--classes"] * classes, "--params", *given])
    assert "restored from its state, it predicts alike" in capsys.readouterr().out


@pytest.mark.parametrize("method", PEERS)
def test_an_estimator_serves_counts_and_is_saved(method, params, tmp_path):
    y = np.arange(40.0) % 4
    model = bnnbench.Regressor(method, params(method)).fit(TRAIN.x, y)
    assert np.isin(model.predict_interval(NEW), y).all()
    model.model_.save(tmp_path / "run.nc")
    assert_allclose(bnnbench.load(tmp_path / "run.nc").predict(NEW)["mean"], model.predict(NEW))


@pytest.mark.parametrize("method", PEERS)
def test_a_constant_target_is_predicted(method, params):
    train = Split(TRAIN.x, np.full(40, 3.0))
    found = predict(fit(make_spec(method=method, **params(method)), train), *train)
    assert np.isfinite(found["log_density"]).all()
    assert_allclose(found["mean"], 3, atol=0.5 if method == "tabicl" else 1e-3)  # by its weights


@pytest.mark.parametrize("method", PRETRAINED)
def test_numbers_have_the_librarys_own_distribution(method, params):
    spec, levels = make_spec(method=method, **params(method)), [0.001, 0.05, 0.5, 0.9]
    found, own = (
        fit(spec, TRAIN).predict_chunk(NEW, 0),
        own_estimator(method, "Regressor", spec, TRAIN),
    )
    assert np.ptp(found.quantile(0.9)) > 0.02  # so that rows cannot be mistaken for each other
    assert_allclose(found.mean, own.predict(NEW), atol=1e-3)
    if method == "tabicl":
        expected = own.predict(NEW, output_type="quantiles", alphas=levels).T
    else:
        full = own.predict(NEW, output_type="full", quantiles=levels)
        expected, y = full["quantiles"], full["logits"].new_tensor(TRAIN.y[:6]).double()
        losses = full["criterion"](full["logits"].double(), y)
        assert_allclose(found.log_density(y.numpy()), -losses, atol=1e-3)
    assert_allclose(found.quantile(levels), expected, atol=2e-3)


@pytest.mark.parametrize("method", PRETRAINED)
def test_classes_have_the_librarys_own_probabilities_and_a_column_each(method, params):
    spec = make_spec(method=method, dataset=FASHION, **params(method, classes=True))
    found, expected = fit(spec, LABELLED).predict_chunk(NEW, 0).mean, np.zeros((6, 8))
    expected[:, [0, 2, 5]] = own_estimator(method, "Classifier", spec, LABELLED).predict_proba(NEW)
    assert_allclose(found, expected, atol=1e-5)


def test_tabicl_takes_more_classes_than_it_can_cache(params):
    model = bnnbench.Classifier("tabicl", params("tabicl", classes=True))
    assert model.fit(TRAIN.x, np.arange(40) % 12).predict_proba(NEW).shape == (6, 12)


@pytest.mark.parametrize(
    ("method", "shape"), [("tabicl", (100_001, 1)), ("tabicl", (2, 2001)), ("tabpfn", (50_001, 1))]
)
def test_a_table_past_the_limits_is_refused(method, shape, params):
    x = np.random.default_rng(0).normal(size=shape)
    with pytest.raises(UserError, match=r"^\w+ (is for|cannot take).*ignore_pretraining_limits"):
        fit(make_spec(method=method, **params(method)), Split(x, x[:, 0]))


@pytest.mark.parametrize("method", PRETRAINED)
def test_weights_that_cannot_be_had_are_explained(method, params, tmp_path, monkeypatch):
    def offline(*arguments, **keywords):
        raise OSError("no network")

    spec = make_spec(method=method, **params(method))
    (tmp_path / "weights.ckpt").write_text("no weights")
    with pytest.raises(UserError, match=r"could not read .*weights\.ckpt"):
        fit(spec, TRAIN)
    (tmp_path / "weights.ckpt").unlink()
    with pytest.raises(UserError, match="is not a file"):
        fit(spec, TRAIN)
    if method == "tabicl":
        monkeypatch.setattr("tabicl._sklearn.regressor.hf_hub_download", offline)
    else:
        monkeypatch.setattr("tabpfn.model_loading.download_model", offline)
        monkeypatch.setattr("tabpfn.model_loading.get_cache_dir", lambda: tmp_path)
    with pytest.raises(UserError, match=r"could not download.*`checkpoint`.*no network"):
        fit(make_spec(method=method), TRAIN)
    assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"


def test_catboosts_intervals_follow_the_noise_and_cover():
    pytest.importorskip("catboost")
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (2000, 3))
    noise = 0.2 * np.exp(1.2 * x[:, 2])
    y = x[:, 0] + noise * random.normal(size=len(x))
    runner = fit(make_spec(method="catboost"), Split(x[:1000], y[:1000]))
    found = runner.predict_chunk(x[1000:], 0)
    assert np.corrcoef(found.sd, noise[1000:])[0, 1] > 0.8
    assert np.mean(np.abs(found.cdf(y[1000:]) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.05)
    one_sd = -0.5 * np.log(2 * np.pi * np.e * np.mean(noise**2))  # around the true mean
    assert found.log_density(y[1000:]).mean() > one_sd + 0.1
    assert runner.summary()["trees_grown"] < 1000


def test_catboost_takes_a_class_that_is_only_held_out(params, monkeypatch):
    spec = make_spec(method="catboost", dataset=FASHION, **params("catboost"))
    order = LABELLED.y.argsort()
    parts = order[(LABELLED.y == 0).sum() :], order[::3]
    monkeypatch.setattr("bnnbench.methods.context.FitContext.hold_out", lambda *_: parts)
    found = fit(spec, LABELLED).predict_chunk(TRAIN.x, 0).mean
    assert found.shape == (40, 8) and set(found.argmax(axis=1)) == {2, 5}


def test_catboosts_state_is_repeatable_and_its_failures_are_explained(params):
    spec = make_spec(method="catboost", **params("catboost"))
    assert_equal(state := fit(spec, TRAIN).state(), fit(spec, TRAIN).state())
    with pytest.raises(StoreError, match="damaged"):
        restore(spec, state | {"model": state["model"][:100]}, 3)
    with pytest.raises(UserError, match=r"cannot fit.*constant"):
        fit(spec, Split(0 * TRAIN.x, TRAIN.y))
