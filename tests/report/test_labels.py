"""What a report calls its models, in which order and colour, and what it says they were given."""

from matplotlib.colors import to_rgb

from bnnbench.config.load import load_settings
from bnnbench.planning import planner
from bnnbench.report.figures.palette import method_colours, style_of
from bnnbench.report.text import captions
from tests.report.studies import untrained
from tests.stages import make_plan


def study_of(folder, **changes):
    return make_plan(folder, **changes).studies["mine"]


def test_models_that_are_tuned_for_each_dataset_are_still_one_entrant(tmp_path):
    settings = load_settings({"run": ["uci"], "results_dir": str(tmp_path)})
    study = planner.make_plan(settings).studies["uci"]
    assert {model.entrant for model in study.models} == {"anchored", "gp", "deep-ensemble"}
    assert len({model.approach for model in study.models}) > 3


def test_sigma_goes_from_small_to_large_and_from_light_to_dark(tmp_path):
    results = untrained(make_plan(tmp_path, grid={"sigmas": ["inferred", 5, 0.1, 1]}))
    models = results.by_dataset["small"]
    style = {model.name: style_of(results.study, model) for model in models}
    assert [m.label for m in models] == [f"mfvi, σ{s}" for s in ("=0.1", "=1", "=5", " inferred")]
    lightness = [sum(to_rgb(style[model.name]["color"])) for model in models]
    assert lightness == sorted(set(lightness), reverse=True)
    assert [style[model.name]["linestyle"] for model in models] == ["-", "-", "-", "--"]


def test_a_method_keeps_its_colour_whatever_is_beside_it(tmp_path):
    aliases = {"mine": {"use": "gp"}}
    first, second = (
        method_colours(study_of(tmp_path, methods=aliases, grid={"methods": methods}))
        for methods in (["gp", "mfvi"], ["mine", "anchored", "mfvi", "gp"])
    )
    assert first.items() < second.items() and len(set(second.values())) == 4


def test_labels_are_distinct_and_spell_out_a_prior(tmp_path):
    methods = {name: {"use": "gp", "label": "GP"} for name in "ab"}
    grid = {"datasets": "small", "methods": ["a", "b"], "architectures": "1x8", "sigmas": 1}
    wide = grid | {"methods": "a", "prior": {"first": {"weights": 10, "per_input": True}}}
    study = study_of(tmp_path, methods=methods, studies={"mine": [grid, wide]})
    assert [model.label for model in study.models] == [
        "GP (a), prior N(0, 1)",
        "GP (b)",
        "GP (a), prior first 10/n (biases 1)",
    ]


def test_a_budget_among_the_params_is_stated_for_candidates_too(tmp_path):
    grid = {"methods": "mclmc", "architectures": "1x8", "sigmas": 1, "tuning_steps": [50, 2000]}
    changes = {"methods": "best", "architectures": None, "sigmas": None}
    plan = make_plan(tmp_path, methods={"best": {"select": grid}}, grid=changes)
    text = captions.budget(untrained(plan).models)
    assert text.startswith("Budget: 1 seed; for mclmc, ")
    assert text.endswith("50 to 2,000 tuning steps and an automatic number of sampling steps.")
