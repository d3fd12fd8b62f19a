import pytest

from bnnbench.config.load import load_settings
from bnnbench.papers import additions
from bnnbench.planning.planner import make_plan
from bnnbench.report.tables.table import TextTable
from tests.stages import build_study

pytestmark = pytest.mark.slow

SHORT = {"methods": "mclmc", "seeds": 1, "chains": 2, "start_steps": 500, "tuning_steps": 500}


def tables(folder, name, grids, **datasets):
    settings = {"results_dir": str(folder), "run": [name], "studies": {name: grids}}
    results = build_study(make_plan(load_settings(settings | {"datasets": datasets})), name)
    return {t.name: t for t in additions(results) if isinstance(t, TextTable)}


def numbers(row):
    return [float(cell.strip("†").replace("−", "-")) for cell in row]


def test_a_wrong_sigma_stands_beside_the_temperature_with_the_same_posterior(tmp_path):
    grid = SHORT | {"datasets": "multisin4-s05", "architectures": "linear", "sigmas": 0.5}
    grids = [grid | {"sigmas": [0.5, 50, "inferred"]}, grid | {"temperature": 10_000}]
    found = tables(tmp_path, "priors", grids, **{"multisin4-s05": {"n_test": 200}})
    _, wide, hot = map(numbers, found["cold"].parts[""])
    assert (wide[:3], hot[:3]) == ([50, 50, 1], [50, 0.5, 10_000])
    assert wide[3:6] == pytest.approx(hot[3:6], rel=0.15) and wide[7] > hot[7]
    # A line explains next to nothing here, so it cannot underfit more; and σ grows to cover it.
    assert [row[1:] for row in found["conclusions-counted"].parts[""]] == [("0 of 1", "1 of 1")]


def test_only_the_right_likelihood_loses_little(tmp_path):
    grid = SHORT | {"datasets": "noisy", "architectures": "1x16", "activation": "silu"}
    grid |= {"sigmas": "inferred", "sampling_steps": 500, "likelihood": ["gaussian", "student-t"]}
    noisy = {"noise": 3, "n_test": 1000, "noise_shape": ["gaussian", "contaminated"]}
    table = tables(tmp_path, "noise", grid, noisy=noisy)["noise"]
    gaussian, student = (numbers(row[1:]) for row in table.parts["Nats lost a test row"])
    assert table.header[1:] == ["gaussian", "contaminated"]
    assert 0 < gaussian[0] < 0.1 and gaussian[1] > 0.4 > 0.25 > student[1] > 0
