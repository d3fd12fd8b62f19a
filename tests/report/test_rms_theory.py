import numpy as np

from bnnbench.methods.ensembles.slices import likelihood_slices
from bnnbench.report.rms_theory import rms_items
from bnnbench.store.datasets import read_dataset
from tests.stages import build_study, make_plan


def test_a_linear_models_slices_are_its_exact_parabolas(tmp_path):
    grid = {"methods": "regularized", "members": 1, "architectures": "linear"}
    results = build_study(make_plan(tmp_path, grid=grid))
    (model,) = results.study.models
    stored = results.folder.dataset(model.dataset_stem)
    design = np.column_stack([read_dataset(stored)["train"].x, np.ones(200)])
    for cut in likelihood_slices(results.first_run(model, "posterior"), stored, 4):
        curvature = np.polyfit(cut.values, cut.log_likelihoods, 2)[0]
        expected = -np.sum(design[:, cut.weight] ** 2) / (2 * 0.5**2)
        np.testing.assert_allclose(curvature, expected, rtol=1e-3)

    _, table, slices = rms_items(results)
    posterior, _, from_prior = table.parts["Perfect correlation"]
    assert posterior[1:] == from_prior[1:] and len(slices.figure.axes) == 4
