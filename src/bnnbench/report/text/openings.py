"""What a user's table comes to, for a reader who has had no course in statistics.

Three sentences come first: how far off the best model is, what it gains over ignoring the inputs,
and whether its intervals hold. Then come how it was tested, and what to beware of.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from bnnbench.core.specs import TableDataset
from bnnbench.core.wording import count
from bnnbench.datasets.tables.table import Table
from bnnbench.distributions.storage import from_stored
from bnnbench.report.results.model import Estimate, ModelResults, Models
from bnnbench.report.results.scores import general, headline, ranked
from bnnbench.report.results.statistics import gain_of
from bnnbench.report.results.tested import ClassResults, by_class, with_training
from bnnbench.report.text import captions, verdicts
from bnnbench.report.text.numbers import rounded, share
from bnnbench.report.text.verdicts import Help, judge_coverage, judge_gains

_PULLED = 1.05  # means that are so many times as far off as medians are pulled by a tail
_RARE = 0.5  # of an equal share of the rows
_TRUSTED = "so they can be trusted"
# What each judgement of a coverage means for whoever would rely on it. Others are plain already.
_TRUST = {
    "which is about right": _TRUSTED,
    "which is enough": _TRUSTED,
    "which is too few": "which is too few, so do not rely on them",
    "which is slightly too few": "which is slightly too few, so allow some more room",
    "which is slightly too many": "so they can be trusted, and are a little wider than need be",
    "which is too many": "so they are safe, but wider than need be",
    "which may be chance": "and with so few rows that difference may be chance",
}


class Opening(NamedTuple):
    answer: str  # the three sentences
    context: str  # how it was tested, and what to beware of


def _subject(models: Models) -> str:
    label = f"“{models[0].label}”"
    return f"On {models[0].dataset_label}, " + (
        f"the best model, {label}," if models[1:] else label
    )


def _gain(models: Models, gains: list[np.ndarray]) -> Estimate:
    rivals = sum(not verdicts.ignores_inputs(model) for model in models)
    return gain_of(models[0], gains, max(rivals, 1))


def _conclusion(models: Models, own: Help, is_closer: bool, gained: str, otherwise: str) -> str:
    """Claim a gain only if it is shown, and the test against any baseline model agrees."""
    if all(map(verdicts.ignores_inputs, models)):
        return "no method that uses the inputs was tried"
    if (found := verdicts.help_of_inputs(headline(models), models) or own) is Help.SHOWN:
        return gained if is_closer else otherwise
    return found.value


def _plainly(covered: Estimate, judged: str) -> str:
    is_safe = judged == "which may be chance" and covered.mean > 0.9  # far too few is ruled out
    return _TRUSTED if is_safe else _TRUST.get(judged, judged)


def _trust(model: ModelResults, promise: str) -> tuple[str, str]:
    """Return how often the 90% regions held, as a clause, and what follows from that."""
    covered, judged = verdicts.coverage_of(model)
    said = f"{promise} 9 times in 10, and did for {share(covered.mean)} of the test rows"
    return said, _plainly(covered, judged)


def _of_numbers(models: Models) -> Iterator[str]:
    seeds, name = with_training(best := models[0]), best.outlines[0].target.name
    predicted = [(from_stored(stored), stored["y"]) for stored, _ in seeds]
    means = [np.abs(y - each.mean) for each, y in predicted]
    medians = [np.abs(y - each.quantile(0.5)) for each, y in predicted]
    # No constant is closer on average than the median, so no other would be a fair rival.
    blind = [np.abs(stored["y"] - np.median(trained)) for stored, trained in seeds]
    by_mean, by_median, by_blind = (np.concatenate(v).mean() for v in (means, medians, blind))
    is_pulled = by_mean > _PULLED * by_median
    errors, off = (medians, by_median) if is_pulled else (means, by_mean)
    yield (
        f"{_subject(models)} predicts {name} with an error of {rounded(off)} on average, and of at "
        f"most {rounded(np.median(np.concatenate(errors)))} for half of the test rows."
    )
    own = judge_gains([_gain(models, list(map(np.subtract, blind, errors)))], by_blind)
    gained = f"the model's error is {share(1 - off / (by_blind or math.nan))} smaller"
    otherwise = "the model is not clearly closer, though it is better at saying what is likely"
    middle = np.median(np.concatenate([trained for _, trained in seeds]))
    yield (
        f"Ignoring the inputs and always answering the middle value, {rounded(middle)}, is off by "
        f"{rounded(by_blind)} on average: "
        f"{_conclusion(models, own, own is Help.SHOWN, gained, otherwise)}."
    )
    yield "{}, {}.".format(*_trust(best, "The ranges that it gives should hold the true value"))
    if is_pulled:
        yield (
            "These errors are for its middle estimate, which `predict --quantiles 0.5` gives. Its "
            "usual prediction is an average, which suits totals, but is pulled by the extreme "
            f"values and is off by {rounded(by_mean)}."
        )


def _rows_of(found: ClassResults, part: float) -> str:
    return f"{share(part)} of the {count(found.rows, 'row')} of “{found.label}”"


def _trust_by_class(model: ModelResults, classes: list[ClassResults]) -> Iterator[str]:
    said, trust = _trust(model, "Its short lists of likely answers should hold the right one")
    classes = sorted(classes, key=lambda each: each.covered.mean)
    judged = [(c, _plainly(c.covered, judge_coverage(c.covered, True))) for c in classes]
    if short := [(each, words) for each, words in judged if words.startswith("which is")]:
        (worst, words), *more = short
        others = f", and likewise for {len(more)} more of the classes" * bool(more)
        held = _rows_of(worst, worst.covered.mean)
        yield f"{said}, but for only {held}, {words} for that class{others}."
        if model.spec.conformal != "per_class":
            yield "`predict --intervals per_class` gives longer lists, which hold for each class."
    elif trust != _TRUSTED:
        yield f"{said}, {trust}."
    elif unsure := [each for each, words in judged if words != _TRUSTED]:
        held = _rows_of(unsure[0], unsure[0].covered.mean)
        yield f"{said} and {held}, but that is too few rows to tell whether they hold for it."
    else:
        yield f"{said} and at least {share(classes[0].covered.mean)} within each class, {trust}."


def _of_classes(models: Models) -> Iterator[str]:
    seeds, target = with_training(best := models[0]), best.outlines[0].target
    scores = {"accuracy": 1, target.loss: -1}
    ours, blind = ({name: list[np.ndarray]() for name in scores} for _ in range(2))
    for stored, trained in seeds:
        guess = target.marginal(target.summarised(trained), len(stored["y"]))
        for name, sign in scores.items():
            score = target.built_in_metrics()[name].function
            ours[name].append(sign * score(from_stored(stored), stored["y"]))
            blind[name].append(sign * score(guess, stored["y"]))
    hits, beliefs = (_gain(models, list(map(np.subtract, ours[n], blind[n]))) for n in scores)
    right, guessed = (np.concatenate(each["accuracy"]).mean() for each in (ours, blind))
    commonest = target.classes[np.bincount(np.concatenate([y for _, y in seeds])).argmax()]
    rarest, *_ = classes = by_class(best)
    is_rare = rarest.rows < _RARE * np.mean([each.rows for each in classes])
    yield (
        f"{_subject(models)} predicts {target.name} rightly for {share(right, 1)} of the test "
        f"rows, against {share(guessed, 1)} for always answering “{commonest}”"
        f"{f', and it finds {_rows_of(rarest, rarest.recall)}' * bool(is_rare)}."
    )
    is_closer = judge_gains([hits], 1) is Help.SHOWN
    gained = f"it makes {share((right - guessed) / (1 - guessed or math.nan))} fewer mistakes"
    otherwise = "it is not clearly right more often, but is better at giving each answer's chances"
    found = _conclusion(models, judge_gains([beliefs], 1), is_closer, gained, otherwise)
    yield f"Compared with that guess, which ignores the inputs, {found}."
    yield from _trust_by_class(best, classes)
    if is_rare and rarest.recall < 0.9 and not verdicts.ignores_inputs(best):
        yield (
            f"To find more of “{rarest.label}”, at the price of more false alarms, give `predict` "
            "a --threshold or --costs."
        )


def _how_tested(model: ModelResults) -> Iterator[str]:
    table, spec = cast(Table, model.content()), cast(TableDataset, model.spec.dataset)
    roles = {note["role"]: note["name"] for note in table.notes["columns"]}
    if table.is_test is not None:
        how = f"from {table.notes['files'][-1]['name']}"
    elif table.times is not None:
        how = "that come later in " + (f"“{roles['time']}”" if "time" in roles else "the table")
    elif table.groups is not None:
        how = "set aside in whole groups" + (f" of “{roles['group']}”" if "group" in roles else "")
    else:
        how = "set aside at random"
    trained, tested = model.mean("training_rows"), len(next(model.predictions())["y"])
    about, times = "about " * (len(model.runs) > 1), len(model.runs)
    yield (
        f"It learnt from {about}{trained:,.0f} rows, and was tested on {about}{tested:,} others "
        f"{how}{f', {times} times over' * (times > 1)}."
    )
    if model.has(metric := general([model], model.target.coverage).metric, "out_of_domain"):
        yield (
            f"On the middle third of “{spec.gap}”, which it never saw, what should hold 9 times in "
            f"10 held for {share(model.mean(metric, 'out_of_domain'))} of the rows."
        )


def _opening(describe: Callable[[Models], Iterator[str]], models: Models) -> Opening:
    best, *others = models = ranked(models)
    sentences = list(describe(models))
    context = [*_how_tested(best), *sentences[3:], *captions.cautions(best)]
    if sum(not verdicts.ignores_inputs(model) for model in others):
        context.append("The test rows also chose the best model, so they flatter it a little.")
    return Opening(" ".join(sentences[:3]), " ".join(context))


def opening_on_numbers(models: Models) -> Opening:
    """Sum up the models of a table whose target is a number."""
    return _opening(_of_numbers, models)


def opening_on_classes(models: Models) -> Opening:
    """Sum up the models of a table whose target is a class."""
    return _opening(_of_classes, models)
