"""Images are scored and shown as any other classes are, with their further sets of inputs."""

import numpy as np
import pytest
from scipy import special

from bnnbench.report.tables.table import TextTable
from bnnbench.report.text.verdicts import verdict_on
from bnnbench.store.runs import read_probe
from tests.datasets.labelled.files import write_idx
from tests.report.studies import contents
from tests.stages import build_study, make_plan


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    grid = {"datasets": "fashion", "methods": "unconstrained", "members": [2, 3], "sigmas": None}
    grid |= {"architectures": "3x100", "training": {"epochs": 1}}
    datasets = {"fashion": {"source": str(write_idx(folder / "images", train=60, test=20))}}
    places = {"data_dir": str(folder / "data")}
    return build_study(make_plan(folder / "results", datasets=datasets, grid=grid, **places))


def test_a_smaller_ensemble_is_scored_by_its_own_members(results):
    for model, members in zip(results.models, (2, 3), strict=True):
        tested = read_probe(results.folder.probe(model.probe(model.runs[0])))["in_domain"]
        logs = tested["log_probabilities"][:members, np.arange(len(tested["y"])), tested["y"]]
        losses = np.log(members) - special.logsumexp(logs.astype(float), axis=0)
        found = model.estimate("nll")
        assert found.mean == pytest.approx(losses.mean())
        assert found.standard_error == pytest.approx(losses.std(ddof=1) / len(losses) ** 0.5)


def test_they_get_the_tables_of_classes_and_the_published_rows(results):
    tables = [item for item in contents(results) if isinstance(item, TextTable)]
    by_name = {table.name.removesuffix("-fashion"): table for table in tables}
    assert len(by_name) == len(tables) and by_name["ranking"].header[3:5] == ["NLL", "Accuracy"]
    assert list(by_name["classes"].parts) == ["Validation", "In domain"]
    assert list(by_name["confidence"].parts) == ["Ours", "Pearce et al. (2020)"]
    assert by_name["confidence"].parts["Ours"][0].count("not available") == 2
    assert list(by_name["detection"].parts) == ["Predictive entropy", "Mutual information"]
    verdict = verdict_on(results.models)
    assert "has the best test NLL" in verdict and "is confident least often" in verdict
