"""The studies on the UCI sets, with made-up rows in place of those sets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bnnbench import Mixture, Normal
from bnnbench.config.load import load_settings
from bnnbench.datasets.download import uci_path
from bnnbench.datasets.uci import UCI_SETS
from bnnbench.papers import additions
from bnnbench.papers.leaderboard.fidelity import wasserstein
from bnnbench.papers.leaderboard.record import records
from bnnbench.planning.planner import make_plan
from bnnbench.report.figures.plot import Plot
from tests.stages import build_study

LINEAR = {"methods": "gp", "architectures": "linear", "sigmas": [0.1, 1]}


@pytest.fixture(autouse=True)
def without_checksums(monkeypatch):
    for name in ("energy", "yacht"):
        monkeypatch.setitem(UCI_SETS, name, replace(UCI_SETS[name], url=None, sha256=None))


def study(folder, name, grids, **more):
    """The target is the first input, with noise of SD 0.1."""
    for uci in ("energy", "yacht"):
        known, random = UCI_SETS[uci], np.random.default_rng(0)
        rows = random.normal(size=(known.rows, known.columns))
        rows[:, -1] = rows[:, 0] + 0.1 * rows[:, -1]
        uci_path(uci, folder).parent.mkdir(exist_ok=True)
        np.savetxt(uci_path(uci, folder), rows)
    places = {"results_dir": str(folder / "results"), "data_dir": str(folder)}
    settings = load_settings(places | {"run": [name], "studies": {name: grids}} | more)
    results = build_study(make_plan(settings), name)
    added = list(additions(results))
    return added, {(a.name, isinstance(a, Plot)): a for a in added if hasattr(a, "name")}


def test_the_record_is_the_lowest_of_every_source():
    assert [records()[name].nll for name in ("boston", "naval", "protein")] == [2.22, -10.05, 2.47]
    assert records().keys() >= UCI_SETS.keys() - {"song"}


def test_the_leaderboard_sets_each_record_under_its_dataset(tmp_path):
    grid = LINEAR | {"datasets": ["yacht", "energy"], "seeds": 2}
    added, items = study(tmp_path, "uci-leaderboard", grid)
    table = items["leaderboard", False]
    assert table.parts["Published"] == [("record", "0.10", "0.34", "–")]
    best = float(table.parts[""][0][1].split()[0].replace("−", "-"))
    assert best == pytest.approx(stats.norm(0, 0.1).entropy(), abs=0.2)
    (sentence,) = (each for each in added if isinstance(each, str))
    assert "0.1" in sentence.split("”")[0] and "on 2 of 2 sets: yacht and energy" in sentence
    assert [row[1:] for row in items["coverage", False].parts[""]][1] == ["1.000", "1.000"]
    assert len(items["nll-against-seconds", True].figure.axes) == 2


def test_the_distance_is_scipys_wasserstein():
    first = Mixture([[0.0], [3.0]], [[0.3], [1.0]], df=5)
    second = Normal([1.0], 0.2)
    levels = (np.arange(500) + 0.5) / 500
    expected = stats.wasserstein_distance(
        *(each.quantile(levels)[:, 0] for each in (first, second))
    )
    assert wasserstein(first, second) == pytest.approx([expected], rel=0.01)
    assert wasserstein(second, Normal([4.0], 0.2)) == pytest.approx([3], rel=0.01)


def test_fidelity_finds_an_exact_method_at_the_floor_and_another_model_far_off(tmp_path):
    short = {"params": {"chains": 2, "tuning_steps": 1000, "sampling_steps": 2000}}
    grid = LINEAR | {"datasets": "yacht", "seeds": 1, "evaluation": {"draws": 1000}}
    grids = [grid, grid | {"methods": ["reference", "second-reference"], "sigmas": 0.1}]
    methods = {"reference": short, "second-reference": short}
    added, items = study(tmp_path, "fidelity", grids, methods=methods)
    (tmp_path / "f.csv").write_text(added[0]["fidelity.csv"])
    exact, wide, floor = pd.read_csv(tmp_path / "f.csv").itertuples()
    assert 0 < floor.distance < 0.02 and exact.distance < 0.02
    assert exact.epistemic_sd_ratio == pytest.approx(1, abs=0.1)
    assert wide.distance == pytest.approx(9 * (2 / np.pi) ** 0.5, rel=0.05)
    assert ("fidelity", True) in items and ("epistemic-sd", False) in items
