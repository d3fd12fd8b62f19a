"""A score as a study's report shows it, and the one by which it ranks its models."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bnnbench.planning.study import StudyModel
from bnnbench.report.results import Difference, Estimate, StudyResults
from bnnbench.targets.scoring import BUILT_IN

_FULL = "mixture_"
_TITLES = {
    "log_likelihood": "log-likelihood",
    "rmse": "RMSE",
    "mae": "MAE",
    "crps": "CRPS",
    "coverage_90": "90% coverage",
    "interval_score_90": "90% interval score",
    "nll": "NLL",
    "ece": "ECE",
    "brier": "Brier score",
    "set_coverage_90": "90% sets' coverage",
    "set_size_90": "90% sets' size",
}
# Samples have no density and heavy tails no Gaussian, so the first that most models have is taken.
_HEADLINES = ("log_likelihood", "mixture_log_likelihood", "mixture_crps", "rmse")


class Score(NamedTuple):
    metric: str
    name: str  # within a sentence
    sign: int  # −1 where a log-likelihood is shown as an NLL
    better: str | None  # of the number that is shown
    is_own: bool = False
    # Whether the intervals that go with it are the full distribution's, and not a Gaussian's.
    is_full: bool = False
    split: str = "in_domain"

    @property
    def title(self) -> str:
        return self.name if self.is_own else self.name[0].upper() + self.name[1:]

    @property
    def hint(self) -> str:
        return f"{self.better} is better"

    def estimate(self, results: StudyResults, model: StudyModel) -> Estimate:
        found = results.estimate(model, self.metric, self.split)
        if self.sign > 0:
            return found
        return found._replace(mean=-found.mean, lower=-found.upper, upper=-found.lower)

    def difference(
        self, results: StudyResults, model: StudyModel, against: StudyModel
    ) -> Difference:
        pair = (model, against) if self.sign > 0 else (against, model)
        return results.difference(*pair, self.metric, self.split)

    def ordered(self, results: StudyResults, models: Sequence[StudyModel]) -> list[StudyModel]:
        """Those that have it, best first."""
        towards = -1 if self.better == "higher" else 1
        losses = {model.name: towards * self.estimate(results, model).mean for model in models}
        having = (model for model in models if not math.isnan(losses[model.name]))
        return sorted(having, key=lambda model: losses[model.name])

    @property
    def coverage(self) -> str:
        """The metric of the 90% intervals or sets that go with it."""
        return "set_coverage_90" if self.metric == "nll" else _FULL * self.is_full + "coverage_90"

    @property
    def crps(self) -> str:
        """The CRPS of the distribution that it scores."""
        return _FULL * self.metric.startswith(_FULL) + "crps"


def likelihood_sign(results: StudyResults) -> int:
    """A study shows either log-likelihoods or NLLs, and a classifier's score is an NLL."""
    classifies = any(model.spec.classifies for model in results.study.models)
    return -1 if classifies or any(paper.uses_nll(results) for paper in results.papers) else 1


def score_of(results: StudyResults, metric: str) -> Score:
    """Of a built-in metric or of the user's."""
    if own := results.plan.metrics.get(metric):
        return Score(metric, own.label or metric, 1, own.better, is_own=True)
    plain, prefix = metric.removeprefix(_FULL), "mixture " * metric.startswith(_FULL)
    if plain == "log_likelihood" and likelihood_sign(results) < 0:
        return Score(metric, f"{prefix}NLL", -1, "lower")
    better = BUILT_IN[metric].better if metric in BUILT_IN else None
    return Score(metric, prefix + _TITLES.get(plain, plain.replace("_", " ")), 1, better)


def headline(results: StudyResults, models: Sequence[StudyModel]) -> Score:
    """What these models are ranked by."""
    stated = [paper.ranked_by(results) for paper in results.papers]
    wanted = [*filter(None, stated)]
    wanted += ["mixture_log_likelihood"] * any(
        model.spec.method == "stack" or "likelihood" in model.spec.params for model in models
    )
    # A small table's accuracy moves in steps, and ignores how sure a model is.
    wanted += [*_HEADLINES, "accuracy" if any(model.probing for model in models) else "nll"]

    def having(metric: str) -> int:
        return sum(bool(len(results.values(model, metric, "in_domain"))) for model in models)

    common = (metric for metric in wanted if 2 * having(metric) >= len(models))
    score = score_of(results, next(common, "rmse"))
    is_full = score.metric.startswith(_FULL) or any(model.spec.conformal for model in models)
    return score._replace(is_full=is_full)
