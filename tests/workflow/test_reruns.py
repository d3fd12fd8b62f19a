"""What Snakemake does again after each kind of change."""

import os
import re
import shutil

import pytest

from bnnbench.cli import main
from tests.project import Project, job_counts, tiny

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built") / "with space", own_code=True)
    return project, project.run()


@pytest.fixture
def project(built, tmp_path):
    """A copy of a finished project, with its code."""
    copy = Project(tmp_path / "with space")
    shutil.copytree(built[0].folder, copy.folder, dirs_exist_ok=True)
    copy.code = copy.folder
    return copy


def test_one_command_builds_everything_and_says_where(built):
    project, output = built
    assert job_counts(output)["train"] == 1
    assert f"The results are in {project.results}" in output
    assert "preset=thesis" not in output  # that advice is for the built-in studies
    for name in ("metrics.csv", "tables/errors-small.tex", "figures/curves-small.pdf"):
        assert (project.results / "mine" / name).stat().st_size
    assert "small-2x8-s05" in (project.results / "tables.tex").read_text()


def test_a_second_call_does_nothing(project):
    assert "Nothing to be done" in project.run()


def test_touching_commenting_and_losing_snakemakes_state_do_nothing(project):
    project.edit("methods/epochs.py", "import time", "import time  # a comment")
    project.edit("methods/epochs.py", '"""Fitting with', '"""Reworded: fitting with')
    shutil.rmtree(project.folder / ".snakemake")
    for path in [*project.folder.rglob("*.py"), *project.results.glob("datasets/*")]:
        path.touch()
    assert project.jobs_to_do() == {}


def test_a_new_seed_or_sigma_trains_only_the_new_runs_and_going_back_trains_none(project):
    table = project.results / "mine/tables/errors-small.tex"
    first_runs, first_table = project.runs(), table.read_text()
    project.configure(grid={"seeds": 2, "sigmas": [0.5, 2]})
    assert job_counts(project.run())["train"] == 3
    all_runs = project.runs()
    assert (
        first_runs.items() < all_runs.items()
        and r"mfvi, \ensuremath{\sigma}=2" in table.read_text()
    )
    project.configure()
    assert "train" not in job_counts(project.run())
    assert (project.runs(), table.read_text()) == (all_runs, first_table)


def test_a_change_to_plotting_or_metrics_trains_nothing(project):
    project.edit("report/figures/plot.py", "WIDTH = 7.0", "WIDTH = 6.0")
    assert set(project.jobs_to_do()) == {"report_mine", "document", "all"}
    project.edit("metrics/intervals.py", "np.arange(1, 100) / 100", "np.arange(1, 10) / 10")
    assert set(project.jobs_to_do()) == {
        "score",
        "aggregate_mine",
        "report_mine",
        "document",
        "all",
    }


def test_a_change_to_the_trainer_retrains_unless_it_is_ignored(project):
    project.edit("methods/runner.py", "CHUNK_ROWS = 512", "CHUNK_ROWS = 256")
    output = project.run("--dry-run")
    assert job_counts(output)["train"] == 1
    notice = r"for that alone 1 stored run will be trained again\. Their training took [\d.]+ s"
    assert re.search(f"{notice}.*ignore_code_changes: true", output[: output.index("Job stats")])
    project.configure(ignore_code_changes=True)
    assert not {"train", "score"} & set(project.jobs_to_do())


def test_a_deleted_run_or_table_is_made_again(project):
    (project.results / "mine/tables/models.tex").unlink()
    assert set(project.jobs_to_do()) == {"report_mine", "document", "all"}
    next(project.results.glob("runs/*")).unlink()
    assert project.jobs_to_do()["train"] == 1


def test_forcing_every_rule_keeps_the_finished_runs(project):
    runs = project.runs()
    project.run("--forceall", "--until", "score")
    assert project.runs() == runs


def test_runs_copied_from_elsewhere_give_the_same_tables_without_training(built, tmp_path):
    laptop = Project(tmp_path)
    shutil.copytree(built[0].results / "runs", laptop.results / "runs", copy_function=shutil.copy)
    os.utime(next(laptop.results.glob("runs/*")), (1, 1))
    assert "train" not in job_counts(laptop.run())
    tables = (results / "tables.tex" for results in (laptop.results, built[0].results))
    assert next(tables).read_text() == next(tables).read_text()


def test_snakemakes_own_report_has_the_figures(project):
    project.run("--report", "snakemake.html")
    assert "curves-small.png" in (project.folder / "snakemake.html").read_text()


def test_rewording_a_caption_makes_the_reports_again(project):
    project.edit(
        "report/tables/metrics.py", "mean ± 2 SD across seeds.", "the mean ± 2 SD across seeds."
    )
    assert set(project.jobs_to_do()) == {"report_mine", "document", "all"}


def test_files_of_the_users_among_the_results_stay_and_outdated_ones_of_ours_go(project):
    own = [
        project.results / "mine" / name
        for name in ("figures/a.pdf", "tables/b.tex", "comparison.csv")
    ]
    for path in own:
        path.write_text("mine")
    project.configure(
        grid={"datasets": "renamed"}, datasets={"renamed": tiny()["datasets"]["small"]}
    )
    assert "train" not in job_counts(project.run())
    assert [path.read_text() for path in own] == ["mine"] * 3
    tables = {path.name for path in project.results.glob("mine/tables/errors-*")}
    assert tables == {"errors-renamed.tex"}


def test_forceall_leaves_a_data_file_that_was_placed_by_hand(project):
    (project.folder / "data/uci").mkdir(parents=True)
    (project.folder / "data/uci/yacht.txt").write_text("mine")
    project.configure(grid={"datasets": "yacht"})
    jobs = job_counts(project.run("--dry-run", "--forceall"))
    assert "dataset" in jobs and "fetch" not in jobs


def test_clean_keeps_the_runs_that_the_tables_show_until_new_tables_are_built(project, monkeypatch):
    before = project.runs()
    project.configure(grid={"sigmas": [2]})
    monkeypatch.chdir(project.folder)
    for options, is_kept in ((["--until", "dataset"], True), ([], False)):
        project.run(*options)
        main(["clean", "--configfile", "my.yaml", "--delete"])
        assert (before.items() <= project.runs().items()) == is_kept
