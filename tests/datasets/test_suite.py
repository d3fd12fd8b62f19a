"""The density suite, TabArena's folds, and OpenML's tables, which come from a local server."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from sklearn.model_selection import train_test_split

from bnnbench.core.errors import ConfigError, TableError
from bnnbench.datasets import kinds, suite
from bnnbench.datasets.download import DownloadError
from tests.project import ROOT
from tests.stages import build_study, make_plan

SHARED = ROOT.parent / "shared" / "data"
needs_copies = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared/data")
ROWS = 60
SIZES = np.arange(ROWS) * 7 % ROWS / 10
_LINES = (
    f"{i},{v},{'uv'[i % 2]},{'no' if v < 3 else 'yes'},{2 * v + i % 2}" for i, v in enumerate(SIZES)
)
TABLE = """@relation t
@attribute id numeric
@attribute size numeric
@attribute kind {u,v}
@attribute big {no,yes}
@attribute price numeric
@data
""" + "\n".join(_LINES)
SPLITS = """@relation s
@attribute type {TRAIN,TEST}
@attribute rowid numeric
@attribute repeat numeric
@attribute fold numeric
@data
""" + "\n".join(
    f"{'TEST' if row // (1 + repeat) % 3 == fold else 'TRAIN'},{row},{repeat},{fold}"
    for repeat in range(2)
    for fold in range(3)
    for row in range(ROWS)
)


def xml(root, body):
    return f'<oml:{root} xmlns:oml="http://openml.org/openml">{body}</oml:{root}>'


def tags(**values):
    return "".join(f"<oml:{name}>{value}</oml:{name}>" for name, value in values.items())


def reply(path, home):
    *_, kind, number = path.split("?")[0].split("/")
    if kind == "files":
        return {"table": TABLE, "splits": SPLITS}[number]
    if kind == "data" and number != "404":
        facts = tags(id=number, name="t", version=1, format="ARFF", url=f"{home}/files/table")
        facts += tags(default_target_attribute="price", row_id_attribute="id")
        return xml("data_set_description", facts)
    if kind == "features":
        types = {
            "id": "numeric",
            "size": "numeric",
            "kind": "nominal",
            "big": "nominal",
            "price": "numeric",
        }
        each = (
            tags(index=i, name=n, data_type=t, number_of_missing_values=0)
            + (tags(nominal_value="no") + tags(nominal_value="yes")) * (t == "nominal")
            for i, (n, t) in enumerate(types.items())
        )
        return xml("data_features", "".join(tags(feature=own) for own in each))
    if kind == "task":
        source = tags(data_set=tags(data_set_id=7, target_feature="big"))
        folds = tags(id=1, type="crossvalidation", data_splits_url=f"{home}/files/splits")
        folds += '<oml:parameter name="number_folds">3</oml:parameter>' * 2
        inputs = f'<oml:input name="source_data">{source}</oml:input>'
        inputs += (
            f'<oml:input name="estimation_procedure">{tags(estimation_procedure=folds)}</oml:input>'
        )
        kind = tags(task_id=number, task_type_id=1, task_type="Supervised Classification")
        return xml("task", kind + inputs)
    return None


class OpenML(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        text = reply(self.path, f"http://127.0.0.1:{self.server.server_port}")
        self.send_response(200 if text else 412)
        self.end_headers()
        self.wfile.write((text or xml("error", tags(code=111, message="Unknown dataset"))).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    import openml

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenML) as server:
        server.requests = 0
        monkeypatch.setattr(openml.config, "server", f"http://127.0.0.1:{server.server_port}/api")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def planned(folder, entry, seeds=1, **more):
    grid = {
        "datasets": "t",
        "methods": "boosting",
        "architectures": None,
        "sigmas": None,
        "seeds": seeds,
    }
    settings = {"data_dir": str(folder / "data"), "datasets": {"t": entry}, "grid": grid} | more
    return make_plan(folder / "results", **settings)


def test_any_dataset_is_a_table_and_is_fetched_once(server, tmp_path):
    (model,) = build_study(planned(tmp_path, {"openml": 7, "drop": "big"})).models
    features = model.first_run().encoding["features"]
    assert {each["name"]: each["kind"] for each in features} == {
        "size": "number",
        "kind": "category",
    }
    assert model.first_run().target.name == "price" and model.mean("rmse") < 1
    before = server.requests
    planned(tmp_path, {"openml": 7})
    assert server.requests == before


def test_a_tasks_splits_are_the_seeds(server, tmp_path):
    (model,) = build_study(planned(tmp_path, {"openml_task": 9}, seeds=[1, 5])).models
    tested = [stored["table_row"] for stored in model.predictions()]
    rows = np.arange(ROWS)
    assert_equal(tested, [rows[rows % 3 == 1], rows[rows // 2 % 3 == 2]])
    assert model.target.classes == ("no", "yes") and model.mean("accuracy") > 0.85
    with pytest.raises(TableError, match=r"no split for seed 6\. Use seeds below 6"):
        build_study(planned(tmp_path, {"openml_task": 9}, seeds=[6]))


def test_a_built_in_table_is_fetched_by_its_job_and_not_by_the_plan(server, tmp_path):
    plan = planned(tmp_path, {"suite": "density", "table": "abalone", "rows": 40})
    assert server.requests == 0
    (stored,) = build_study(plan).models[0].predictions()
    prices = (2 * SIZES + np.arange(ROWS) % 2)[np.random.RandomState(42).permutation(ROWS)[:40]]
    assert sorted(stored["y"]) == pytest.approx(sorted(train_test_split(prices, random_state=0)[1]))
    assert (tmp_path / "data" / "openml" / "data-183.parquet").exists()


def test_an_unknown_number_or_table_is_named(server, tmp_path):
    with pytest.raises(DownloadError, match=r"cannot get data 404 from OpenML: .*Unknown dataset"):
        planned(tmp_path, {"openml": 404})
    with pytest.raises(ConfigError, match=r"table = 'abalon': Did you mean .abalone"):
        planned(tmp_path, {"suite": "density", "table": "abalon"})


@needs_copies
def test_a_local_copy_has_the_published_rows_and_folds():
    spec = suite.built_in("arena", "fish_toxicity", None)
    assert kinds.downloads(spec, SHARED) == []
    rows = suite.prepare(kinds.build(spec, SHARED), spec, 0).rows
    folds = pd.read_csv(SHARED / "suite" / "folds" / "fish_toxicity.csv.gz").repeat0
    assert_equal(
        rows, {"train": np.flatnonzero(folds > 0), "in_domain": np.flatnonzero(folds == 0)}
    )
