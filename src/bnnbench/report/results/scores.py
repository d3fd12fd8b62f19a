"""A score as a report shows it, and the scores by which it ranks models."""

import math
import re
from collections import Counter
from typing import NamedTuple

from bnnbench.metrics.regression import FULL, GAUSSIAN_METRICS
from bnnbench.report.results.model import TEST, Estimate, ModelResults, Models
from bnnbench.targets.scoring import BUILT_IN

_NAMES = {"log_likelihood": "log-likelihood", "brier": "Brier score", "r_hat": "worst R-hat"}
_NAMES |= {"joint_log_likelihood": "joint log-likelihood"}
_WORDS = {
    word: word.upper()
    for word in ("rmse", "mae", "crps", "nll", "ece", "sd", "auroc", "roc", "auc", "kl")
}
_WORDS |= {"sigma": "σ", "ood": "out-of-domain", "min": "minimum", "max": "maximum"}
_WORDS |= {percent: f"{percent}%" for percent in ("50", "90", "95")}
_ACROSS_DATASETS = (
    *("mixture_log_likelihood", "rmse", "mixture_crps", "mixture_interval_score_90"),
    *("mixture_calibration_error", "accuracy", "nll", "ece", "brier", "roc_auc"),
    *("joint_log_likelihood", "marginal_kl"),
)


class Score(NamedTuple):
    metric: str
    name: str  # within a sentence
    title: str  # of a column
    better: str | None  # of the number that is shown
    sign: int = 1  # −1 where a log-likelihood is shown as an NLL
    split: str = TEST

    @property
    def key(self) -> str:
        """The metric's name in a ranking's columns and a table's file, without `mixture_`."""
        return self.metric.removeprefix(FULL) if self.metric in BUILT_IN else self.metric

    @property
    def hint(self) -> str:
        return f"{self.better} is better"

    @property
    def towards_worse(self) -> int:
        return -1 if self.better == "higher" else 1

    def estimate(self, model: ModelResults) -> Estimate:
        found = model.estimate(self.metric, self.split)
        if self.sign > 0:
            return found
        return found._replace(mean=-found.mean, lower=-found.upper, upper=-found.lower)

    def difference(self, model: ModelResults, against: ModelResults) -> Estimate:
        """Return one model's score less another's, on the seeds that both have."""
        names = (model.name, against.name)[:: self.sign]
        return model.estimates.get((*names, self.metric, self.split), Estimate())

    def ordered(self, models: Models) -> list[ModelResults]:
        """Return the models that have this score, best first."""
        losses = {model: self.towards_worse * self.estimate(model).mean for model in models}
        return sorted((m for m in models if not math.isnan(losses[m])), key=losses.__getitem__)


def score_of(models: Models, metric: str, split: str = TEST) -> Score:
    """Return a built-in metric, or one of the user's, as the study of these models shows it."""
    if own := models[0].plan.metrics.get(metric):
        return Score(metric, own.label or metric, own.label or metric, own.better, split=split)
    plain, sign = metric.removeprefix(FULL), 1
    better = BUILT_IN[metric].better if metric in BUILT_IN else None
    if plain == "log_likelihood" and models[0].shows_nll:
        plain, better, sign = "nll", "lower", -1
    words = re.sub(r"(.*)_(50|90|95|mean|min|max)$", r"\2_\1", plain).split("_")
    name = _NAMES.get(plain) or " ".join(_WORDS.get(word, word) for word in words)
    name = f"Gaussian {name}" if metric in GAUSSIAN_METRICS else name
    title = name[0].upper() + name[1:] if name[0].isascii() else name
    return Score(metric, name, title, better, sign, split)


def general(models: Models, metric: str) -> Score:
    """Return a score of the full distribution, or its Gaussian's if no run kept any more."""
    plain = metric.removeprefix(FULL)
    is_bare = not any(model.has(metric) or model.has(f"{FULL}coverage_90") for model in models)
    return score_of(models, plain if is_bare and plain in GAUSSIAN_METRICS else metric)


def headline(models: Models) -> Score:
    """Return the score that ranks these models: the first of their target's that all have."""
    ((task, _),) = Counter(model.target.task for model in models).most_common(1)
    models = [model for model in models if model.target.task == task]
    wanted = ["regret", "joint_kl", models[0].target.ranked_by, *models[0].target.stand_ins]
    common = (metric for metric in wanted if all(model.has(metric) for model in models))
    return score_of(models, next(common, wanted[-1]))


def headlines(models: Models) -> list[Score]:
    """Return the score that ranks for each kind of target, with the commonest kind first."""
    tasks = Counter(model.target.task for model in models).most_common()
    return [headline([m for m in models if m.target.task == task]) for task, _ in tasks]


def ranked(models: Models) -> list[ModelResults]:
    """Return one dataset's models, best first. Any whose score is not a number come last."""
    return list(dict.fromkeys([*headline(models).ordered(models), *models]))


def ranking_scores(models: Models) -> list[Score]:
    """Return the headline of one dataset's models, the scores that go with it, and the user's."""
    target = models[0].target
    metrics = [headline(models).metric, *target.companions, target.coverage, *models[0].own_metrics]
    if models[0].spec.fits:
        metrics = [metrics[0], *(name for name, _ in models[0].scores if name in BUILT_IN)]
    metrics += ["joint_log_likelihood"] * any(m.has("joint_log_likelihood") for m in models)
    return [general(models, metric) for metric in dict.fromkeys(metrics)]


def scores_across(models: Models) -> list[Score]:
    """Return the scores that several of a study's datasets have, with the headline first."""
    own = (name for name, metric in models[0].plan.metrics.items() if metric.better)
    metrics = dict.fromkeys([headline(models).metric, *_ACROSS_DATASETS, *own])
    scores = (general(models, metric) for metric in metrics)
    return [s for s in scores if len({m.dataset for m in models if m.has(s.metric)}) > 1]
