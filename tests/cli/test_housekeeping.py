"""`init`, `plan`, `status` and `clean`."""

import re
from pathlib import Path

import pytest
import yaml

from bnnbench.cli import main
from bnnbench.cli.jobs.monitor import JobMonitor
from bnnbench.core.files import locked
from tests.project import tiny
from tests.stages import make_plan, train_run

pytestmark = pytest.mark.slow


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Three seeds in the working folder's config, of which the first two are trained."""
    monkeypatch.chdir(tmp_path)
    Path("bnnbench.yaml").write_text(yaml.safe_dump(tiny(grid={"seeds": 3})))
    plan = make_plan("results", grid={"seeds": 3})
    for run in plan.pending[:2]:
        train_run(plan, run)
    return plan


def test_init_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["init"])
    assert yaml.safe_load(Path("bnnbench.yaml").read_text())["run"] == ["mine"]
    with pytest.raises(SystemExit, match="is already here"):
        main(["init"])


def test_plan_counts_the_runs_and_estimates_every_kind_of_method(plan, capsys):
    methods = "studies={mine: {methods: [mfvi, anchored, gp, metropolis]}}"
    main(["plan", "--cores=1", "--config", methods])
    output = capsys.readouterr().out
    assert re.search(r"small-2x8-s05 +2 +1 +[\d.]+ s", output)
    assert "12 runs: 2 done, 10 to do." in output and "on 1 core" in output


def test_status_shows_the_runs_that_hold_their_lock(plan, capsys):
    stem = plan.pending[2].stem
    monitor = JobMonitor(plan.folder, stem, 0, "epoch")
    for done in (1, 2):
        monitor.report(done, 5, 12.5, dict)
    with locked(plan.folder.run_lock(stem)):
        main(["status"])
    output = capsys.readouterr().out
    assert "2 of 3 runs finished; 1 in progress." in output
    assert re.search(f"{stem}: epoch 2 of 5, loss 12.5, .* left", output)
    main(["status"])
    assert f"{stem}: stopped, and will resume" in capsys.readouterr().out


def test_clean_lists_unused_runs_and_deletes_them_only_when_told(plan, capsys):
    kept, unused = (plan.folder.run(run.stem) for run in plan.pending[:2])
    command = ["clean", "--config", "override={seeds: 1}"]
    main(command)
    output = capsys.readouterr().out
    assert unused.stem in output and kept.stem not in output and unused.exists()
    main([*command, "--delete"])
    assert list(kept.parent.iterdir()) == [kept]


def test_clean_removes_only_what_it_lists_and_only_what_bnnbench_wrote(plan, capsys):
    runs, unused = plan.folder.run("").parent, plan.folder.run(plan.pending[1].stem)
    own = [
        runs / "my-best-model.nc",
        runs / "notes-seed0-0123456789-0123456789.nc",
        runs / ".a.partial",
    ]
    own[0].write_bytes(unused.read_bytes())
    for path in (*own[1:], partial := runs / ".0123456789ab.partial"):
        path.write_text("text")
    main(["clean", "--config", "override={seeds: 1}"])
    assert capsys.readouterr().out.splitlines()[:-1] == [unused.stem, str(partial)]
    main(["clean", "--config", "override={seeds: 1}", "--delete"])
    assert set(runs.iterdir()) == {*own, plan.folder.run(plan.pending[0].stem)}


def test_clean_refuses_while_the_users_code_cannot_be_loaded(plan):
    config = ["methods={m: {use: 'gone.py:M'}}", "studies={mine: {methods: m}}"]
    with pytest.raises(SystemExit, match=r"There is no file gone\.py"):
        main(["clean", "--delete", "--config", *config])
    assert len(list(plan.folder.run("").parent.iterdir())) == 2


def test_status_writes_nothing_so_that_it_works_in_a_read_only_folder(plan, monkeypatch, capsys):
    opening = Path.open

    def read_only(path, mode="r", *arguments, **keywords):
        assert mode.startswith("r")
        return opening(path, mode, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", read_only)
    main(["status"])
    assert "2 of 3 runs finished" in capsys.readouterr().out


def test_a_dotted_key_is_refused_with_the_form_that_works(plan):
    with pytest.raises(SystemExit, match=r"a=\{b: 2\}"):
        main(["status", "--config", "a.b=2"])
