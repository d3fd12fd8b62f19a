"""What the results come to, in a few sentences that claim no more than the tests allow."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum

import numpy as np
import pandas as pd

from bnnbench.core.wording import listing
from bnnbench.metrics.significance import LEVEL
from bnnbench.report.results.model import TEST, Estimate, ModelResults, Models
from bnnbench.report.results.sampling import FORWARD, SHARED
from bnnbench.report.results.scores import Score, general, headline, headlines, score_of
from bnnbench.report.results.study import StudyResults
from bnnbench.report.text.captions import explanations, marks
from bnnbench.report.text.numbers import interval, number, p_value, to_error
from bnnbench.targets.scoring import BUILT_IN

_PROMISED, _WELL_COVERED = 0.9, (0.85, 0.95)
_LEAST_SHOWN = 0.8  # a coverage is only called right if its interval rules out less than this
_NOTABLE_GAIN = 0.05  # in nats a row, or as a share of a score in the target's units
_BASELINE = "mean"  # the method that ignores the inputs
_MOST_NAMED = 4


class Help(Enum):
    """The verdict on whether a model beats ignoring the inputs."""

    SHOWN = "the inputs help"
    NONE = "the inputs did not help"
    UNSEEN = "the inputs did not help, though there are too few rows to tell that they cannot"
    UNCLEAR = "there are too few rows to tell whether the inputs help"


def _named(models: Sequence[ModelResults], last: str = "or") -> str:
    """List the labels in quotes, since they have commas of their own."""
    quoted, more = [f"“{model.label}”" for model in models], len(models) - _MOST_NAMED + 1
    return listing(quoted if more < 2 else [*quoted[: _MOST_NAMED - 1], f"{more} others"], last)


def _p(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "<")


def _share(found: Estimate, of: str = "") -> str:
    known = f" (95% interval {found.lower:.0%} to {found.upper:.0%})"
    return f"{found.mean:.0%}{of}{known if math.isfinite(found.lower) else ''}"


def _to_mark(best: ModelResults) -> Models:
    """A table's opening has given its model's warnings already, in plain words."""
    return [] if best.has_opening else [best]


def _best(score: Score, best: ModelResults, is_alone: bool) -> str:
    found = score.estimate(best)
    claim = f"has a test {score.name} of" if is_alone else f"has the best test {score.name},"
    text = f"On {best.dataset_label}, “{best.label}”{marks(*_to_mark(best))} {claim} "
    text += to_error(found.mean, found.standard_error)
    text += f" (95% interval {interval(found)})" if math.isfinite(found.lower) else ""
    if (beside := best.target.companions[0]) != score.metric and best.has(beside):
        value = best.mean(beside)
        shown = f"{value:.1%}" if BUILT_IN[beside].is_share else number(value)
        text += f", at an {score_of([best], beside).name} of {shown}"
    return f"{text}."


def _always_ahead(score: Score, best: ModelResults, other: ModelResults) -> bool:
    """Seeds that all give one answer, as a deterministic method's do on one split, show nothing."""
    ours, theirs = (model.scores[score.metric, TEST] for model in (best, other))
    leads = (theirs - ours) * score.sign * score.towards_worse
    leads = leads[~np.isnan(leads)]
    return len(set(leads)) > 1 and bool((leads > 0).all())


def _lead(score: Score, best: ModelResults, others: Models) -> Iterator[str]:
    gaps = {model: score.difference(model, best) for model in others}
    beaten = [model for model, gap in gaps.items() if gap.is_significant]
    tied = [model for model, gap in gaps.items() if gap.is_within_noise]
    if (gap := gaps[others[0]]).mean and not math.isnan(gap.p_holm):
        lead, error = gap.mean * score.towards_worse, gap.standard_error
        yield (
            f"It leads “{others[0].label}” by {to_error(lead, error)} (standard error "
            f"{to_error(error, error)}, adjusted {_p(gap.p_holm)})."
        )
    if len(beaten) == len(others):
        yield "It is significantly better than every other model."
    elif beaten:
        yield f"It is significantly better than {_named(beaten, 'and')}."
    if steady := [model for model in tied if _always_ahead(score, best, model)]:
        yield f"It is ahead of {_named(steady, 'and')} for every seed, but not significantly."
    if close := [model for model in tied if model not in steady]:
        yield f"The test cannot tell it from {_named(close)}."
    if untested := [model for model in others if model not in (*beaten, *tied)]:
        yield f"It could not be tested against {_named(untested)}."
    if len(best.runs) == 1 and beaten:
        yield "Each model was trained once, so this does not cover variation between training runs."


def ignores_inputs(model: ModelResults) -> bool:
    """Whether a model is the baseline."""
    return model.spec.method == _BASELINE


def judge_gains(gains: Sequence[Estimate], unit: float) -> Help:
    """Judge what models gain over ignoring the inputs, with the best model's gain first."""
    if any(gain.is_significant and gain.mean > 0 for gain in gains):
        return Help.SHOWN
    if gains[0].upper <= _NOTABLE_GAIN * unit:
        return Help.NONE
    return Help.UNCLEAR if gains[0].mean > 0 else Help.UNSEEN


def help_of_inputs(score: Score, ordered: Models) -> Help | None:
    """Judge the models against the baseline, if that is among them."""
    baseline = next(filter(ignores_inputs, ordered), None)
    rivals = [model for model in ordered if not ignores_inputs(model)]
    if baseline is None or baseline.spec.fits or not rivals:
        return None
    gains = [score.difference(*(baseline, rival)[:: score.towards_worse]) for rival in rivals]
    is_in_nats = score.metric == baseline.target.ranked_by
    return judge_gains(gains, 1 if is_in_nats else abs(score.estimate(baseline).mean))


def _use_of_inputs(score: Score, ordered: Models) -> Iterator[str]:
    """Say so if no model is shown to beat the baseline, and whether more rows might show it."""
    if (found := help_of_inputs(score, ordered)) and found is not Help.SHOWN:
        against = f"than “{next(filter(ignores_inputs, ordered)).label}”, which ignores them"
        degree = {Help.NONE: "notably", Help.UNCLEAR: "significantly"}.get(found)
        why = f": no model is {degree} better {against}" if degree else ""
        yield f"{found.value.capitalize()}{why}."


def judge_coverage(covered: Estimate, may_overcover: bool) -> str:
    """Judge against the promised 90%. A set holds whole classes, so it may well cover more."""
    low, high = _WELL_COVERED
    is_near = low <= covered.mean <= high
    if covered.upper < _PROMISED:
        return f"which is {'slightly ' * is_near}too few"
    if covered.lower > _PROMISED:
        return "which is enough" if may_overcover else f"which is {'slightly ' * is_near}too many"
    if math.isnan(covered.lower) and covered.mean < _LEAST_SHOWN:
        return "so do not rely on them"
    if not covered.lower >= _LEAST_SHOWN:
        return "but there are too few rows to tell whether they hold"
    return "which is about right" if is_near else "which may be chance"


def coverage_of(model: ModelResults) -> tuple[Estimate, str]:
    """Return the share of the test rows that a model's 90% regions cover, and its judgement."""
    run = None if model.shipped else model.first_run(TEST)
    covered = model.estimate(general([model], model.target.coverage).metric)
    is_lumpy = not run or run.target.may_overcover(run.predictions[TEST]["y"])
    return covered, judge_coverage(covered, is_lumpy)


def _coverage(best: ModelResults) -> Iterator[str]:
    metric, what = general([best], best.target.coverage).metric, best.target.regions
    if best.has(metric):
        covered, verdict = coverage_of(best)
        yield f"Its 90% {what} cover {_share(covered, ' of the test rows')}, {verdict}."
    if best.has(metric, "out_of_domain"):
        yield f"Out of domain they cover {_share(best.estimate(metric, 'out_of_domain'))}."


def _wariest(models: Models) -> Iterator[str]:
    """Name the model that is the least overconfident on unlabelled inputs, if there are any."""
    if sets := [split for metric, split in models[0].scores if metric == "auroc_entropy"]:
        shares = {m: np.mean([m.mean("high_confidence", name) for name in sets]) for m in models}
        wariest = min(models, key=shares.__getitem__)
        yield (
            f"“{wariest.label}” is confident least often out of distribution: on "
            f"{shares[wariest]:.0%} of the inputs, averaged over the sets."
        )


def verdict_on(models: Models) -> str:
    """Say which model of a dataset is the best, how surely, and whether its intervals hold."""
    score = headline(models)
    best, *others = ordered = score.ordered(models)
    sentences = [_best(score, best, not others), *(_lead(score, best, others) if others else ())]
    if (
        (found := score.estimate(best)).design in (SHARED, FORWARD)
        and math.isnan(found.lower)
        and math.isfinite(found.mean)
    ):
        sentences.append("The test rows depend on each other so much that they count as very few.")
    sentences += _use_of_inputs(score, ordered)
    if lacking := [model for model in models if model not in ordered]:
        sentences.append(f"There is no {score.name} for {_named(lacking)}.")
    sentences += [*_coverage(best), *_wariest(models)]
    return " ".join(sentences) + explanations(_to_mark(best))


def _rank_test(ranks: pd.DataFrame, entrants: dict[str, ModelResults]) -> str:
    test = ranks.iloc[0]
    p = f"Friedman's {_p(test.friedman_p)}"
    is_beaten = ranks.mean_rank - test.mean_rank > test.critical_difference
    beaten = [entrants[name] for name in ranks.index[is_beaten]]
    if test.friedman_p > LEVEL:
        return f"That order could be chance ({p})."
    if not beaten:
        return f"The methods differ ({p}), but no one pair does significantly."
    if len(beaten) == len(ranks) - 1:
        return f"That is significantly better than every other ({p})."
    return (
        f"The methods differ ({p}). That rank is significantly better than for "
        f"{_named(beaten, 'and')}, but the test cannot tell it from the rest."
    )


def _across(results: StudyResults, score: Score) -> Iterator[str]:
    if (ranks := results.ranks(score.metric)).empty:
        return
    best = ranks.iloc[0]
    leaders = list(ranks.index[ranks.mean_rank == best.mean_rank])
    theirs = [model for model in results.models if model.entrant in leaders]
    yield (
        f"Across {best.datasets} datasets, {_named([results.entrants[n] for n in leaders], 'and')}"
        f"{marks(*theirs)} {'share' if leaders[1:] else 'has'} the best mean rank by test "
        f"{score.name}: {number(best.mean_rank, 1)} among {len(ranks)} methods. "
        f"{_rank_test(ranks, results.entrants)}{explanations(theirs)}"
    )
    for place, (name, rank) in enumerate(ranks.mean_rank.items(), 1):
        if (model := results.entrants[name]).spec.use and name not in leaders:
            yield f"“{model.label}” is in place {place}, with a mean rank of {number(rank, 1)}."


def verdict_across(results: StudyResults) -> Iterator[str]:
    """Say which method ranks best for each kind of target that several datasets have."""
    for score in headlines(results.models):
        yield from _across(results, score)
