import numpy as np

from bnnbench.papers.pearce2020.rms_theory import rms_items
from tests.stages import build_study, make_plan


def test_a_linear_models_slices_are_its_exact_parabolas(tmp_path):
    grid = {"methods": "regularized", "members": 1, "architectures": "linear"}
    results = build_study(make_plan(tmp_path, grid=grid))
    (model,) = results.models
    design = np.column_stack([model.content().splits["train"].x, np.ones(200)])
    _, table, slices = rms_items(results)
    assert len(slices.figure.axes) == 4
    for axes in slices.figure.axes:
        values, likelihoods = axes.lines[0].get_data()
        values, likelihoods = values[likelihoods > 1e-9], likelihoods[likelihoods > 1e-9]
        weight = int(axes.get_xlabel().split()[-1])
        expected = -np.sum(design[:, weight] ** 2) / (2 * 0.5**2)
        np.testing.assert_allclose(np.polyfit(values, np.log(likelihoods), 2)[0], expected, 1e-3)
    posterior, _, from_prior = table.parts["Perfect correlation"]
    assert posterior[1:] == from_prior[1:]
