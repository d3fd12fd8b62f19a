"""What the results come to, in a few sentences that claim no more than the tests allow."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bnnbench.core.wording import listing
from bnnbench.metrics.significance import LEVEL
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.across import entrants, scores_across
from bnnbench.report.classification_tables import wariest_finding
from bnnbench.report.results import Estimate, StudyResults
from bnnbench.report.scores import Score, headline
from bnnbench.report.table import interval, number, p_value, to_error

_PROMISED, _WELL_COVERED = 0.9, (0.85, 0.95)
_MOST_NAMED = 4


def _named(labels: Sequence[str], last: str = "or") -> str:
    """In quotes, since labels have commas of their own."""
    quoted, more = [f"“{label}”" for label in labels], len(labels) - _MOST_NAMED + 1
    return listing(quoted if more < 2 else [*quoted[: _MOST_NAMED - 1], f"{more} others"], last)


def _p(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "<")


def _value(found: Estimate) -> str:
    text = to_error(found.mean, found.standard_error)
    if not math.isfinite(found.lower):
        return text
    return f"{text} (95% interval {interval(found.lower, found.upper, found.standard_error)})"


def _share(found: Estimate, of: str = "", digits: int = 0) -> str:
    known = f" (95% interval {found.lower:.{digits}%} to {found.upper:.{digits}%})"
    return f"{found.mean:.{digits}%}{of}{known if math.isfinite(found.lower) else ''}"


def _always_ahead(results: StudyResults, score: Score, best: StudyModel, other: StudyModel) -> bool:
    """Seeds that all give one answer, as a deterministic method's do on one split, show nothing."""
    ours, theirs = (results.by_seed(model, score.metric, "in_domain") for model in (best, other))
    leads = (ours - theirs) * score.sign * (1 if score.better == "higher" else -1)
    leads = leads[~np.isnan(leads)]
    return len(set(leads)) > 1 and bool((leads > 0).all())


def _lead(
    results: StudyResults, score: Score, best: StudyModel, others: list[StudyModel]
) -> Iterator[str]:
    gaps = {model.label: score.difference(results, model, best) for model in others}
    beaten = [label for label, gap in gaps.items() if gap.is_significant]
    tied = [label for label, gap in gaps.items() if gap.is_within_noise]
    if (gap := gaps[others[0].label]).difference and not math.isnan(gap.p_holm):
        lead = gap.difference * (-1 if score.better == "higher" else 1)
        yield (
            f"It leads “{others[0].label}” by {to_error(lead, gap.standard_error)} (standard error "
            f"{to_error(gap.standard_error, gap.standard_error)}, adjusted {_p(gap.p_holm)})."
        )
    if len(beaten) == len(others):
        yield "It is significantly better than every other model."
    elif beaten:
        yield f"It is significantly better than {_named(beaten, 'and')}."
    if steady := [
        m.label for m in others if m.label in tied and _always_ahead(results, score, best, m)
    ]:
        yield f"It is ahead of {_named(steady, 'and')} for every seed, but not significantly."
    if close := [label for label in tied if label not in steady]:
        yield f"The test cannot tell it from {_named(close)}."
    if untested := [label for label in gaps if label not in (*beaten, *tied)]:
        yield f"It could not be tested against {_named(untested)}."
    if len(best.runs) == 1 and beaten:
        yield "With one seed, the test leaves out the luck of training."


def judge_coverage(covered: Estimate, is_of_sets: bool) -> str:
    """Against the promised 90%. A set holds whole classes, so it cannot help covering more."""
    low, high = _WELL_COVERED
    is_near = low <= covered.mean <= high
    if covered.upper < _PROMISED:
        return f"is {'slightly ' * is_near}too few"
    if covered.lower > _PROMISED:
        return "is enough" if is_of_sets else f"is {'slightly ' * is_near}too many"
    return "is about right" if is_near else "may be chance"


def _coverage(results: StudyResults, score: Score, best: StudyModel) -> Iterator[str]:
    metric = score.coverage
    if math.isnan((covered := results.estimate(best, metric)).mean):
        return
    what = "prediction sets" if best.spec.classifies else "intervals"
    verdict = judge_coverage(covered, best.spec.classifies)
    yield f"Its 90% {what} cover {_share(covered, ' of the test rows')}, which {verdict}."
    if not math.isnan((outside := results.estimate(best, metric, "out_of_domain")).mean):
        yield f"Out of domain they cover {_share(outside)}."


def _on_dataset(results: StudyResults, dataset: str) -> Iterator[str]:
    models = results.study.models_on(dataset)
    score = headline(results, models)
    best, *others = score.ordered(results, models)
    claim = f"has the best test {score.name}," if others else f"has a test {score.name} of"
    text = f"On {results.label(dataset)}, “{best.label}”{captions.marks(results, best)} {claim} "
    found = score.estimate(results, best)
    text += (
        _share(found, digits=1)
        if results.known_metrics(best)[score.metric].is_share
        else _value(found)
    )
    if score.metric != "rmse" and not math.isnan(rmse := results.mean(best, "rmse", "in_domain")):
        text += f", at an RMSE of {number(rmse)}"
    if score.metric == "nll":
        text += f", at an accuracy of {results.mean(best, 'accuracy', 'in_domain'):.1%}"
    yield f"{text}."
    if others:
        yield from _lead(results, score, best, others)
    if lacking := [model.label for model in models if model is not best and model not in others]:
        yield f"There is no {score.name} for {_named(lacking)}."
    if best.probing:
        yield wariest_finding(results, dataset)
    else:
        yield from _coverage(results, score, best)
    yield captions.explanations(results, [best]).strip()


def verdict_on(results: StudyResults, dataset: str) -> str:
    """Which model is the best, how sure that is, and whether its intervals can be trusted."""
    return " ".join(_on_dataset(results, dataset)).strip()


def _rank_test(ranks: pd.DataFrame, labels: dict[str, str]) -> str:
    test = ranks.iloc[0]
    p = f"Friedman's {_p(test.friedman_p)}"
    is_beaten = ranks.mean_rank - test.mean_rank > test.critical_difference
    beaten = [labels[name] for name in ranks.index[is_beaten]]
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


def verdict_across(results: StudyResults) -> Iterator[str]:
    """Which method ranks best, if several are on several datasets."""
    scores = scores_across(results)
    if not scores or (ranks := results.ranks(scores[0].metric)).empty:
        return
    best, labels = ranks.iloc[0], {name: model.label for name, model in entrants(results).items()}
    leaders = list(ranks.index[ranks.mean_rank == best.mean_rank])
    theirs = [model for model in results.study.models if model.entrant in leaders]
    marks = dict.fromkeys("".join(captions.marks(results, model) for model in theirs))
    yield (
        f"Across {best.datasets} datasets, {_named([labels[name] for name in leaders], 'and')}"
        f"{''.join(marks)} {'share' if leaders[1:] else 'has'} the best mean rank by test "
        f"{scores[0].name}: {number(best.mean_rank, 1)} among {len(ranks)} methods. "
        f"{_rank_test(ranks, labels)}{captions.explanations(results, theirs)}"
    )
