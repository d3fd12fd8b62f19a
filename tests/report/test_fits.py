import numpy as np

from bnnbench.papers.pearce2020.convergence import toy_plots
from tests.report.studies import contents
from tests.stages import build_study, make_plan

BRIEF = {"training": {"epochs": 3}}


def test_the_illustrations_draw_the_training_rows(tmp_path):
    plan = make_plan(tmp_path, run="illustrations", override=BRIEF)
    items = {item.name: item for item in contents(build_study(plan, "illustrations"))}
    for name, panels, rows in (("fits-wave-sparse", 3, 40), ("fits-wave-dense", 2, 200)):
        drawn = [len(axes.lines[-1].get_xdata()) for axes in items[name].figure.axes]
        assert drawn == [rows] * panels


def test_the_toy_figures_draw_the_six_points_and_each_member(tmp_path):
    grid = {"datasets": "six-points", "methods": ["gp", "anchored"], "members": 3}
    methods, ensembles = toy_plots(build_study(make_plan(tmp_path, grid=grid, override=BRIEF)))
    assert [axes.get_title() for axes in methods.figure.axes] == ["gp, relu", "anchored, relu"]
    *members, mean, points = ensembles.figure.axes[0].lines
    np.testing.assert_allclose(points.get_xdata(), np.array([1, 4.5, 5.1, 6, 8, 9]) / 5 - 1)
    average = np.mean([line.get_ydata() for line in members], axis=0)
    np.testing.assert_allclose(average, mean.get_ydata(), atol=1e-4)
