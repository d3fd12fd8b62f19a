"""What captions say about a budget, so that no table can pass for more than it is."""

from collections.abc import Iterable, Sequence

from bnnbench.config.study import Model
from bnnbench.core.wording import count, listing
from bnnbench.methods.registry import METHODS

THESIS_EPOCHS = 10_000
THESIS_PARTICLES = 10


def _amounts(numbers: Iterable[int], noun: str) -> str:
    low, *_, high = sorted([*numbers] * 2)
    return count(low, noun) if low == high else f"{low:,} to {count(high, noun)}"


def is_short_of_thesis(model: Model) -> bool:
    training = model.spec.training
    is_exact = model.spec.architecture.depth < 2  # then particles make no difference
    too_few = training.particles < THESIS_PARTICLES and not is_exact
    return model.spec.protocol == "thesis" and (training.epochs < THESIS_EPOCHS or too_few)


def budget(models: Sequence[Model]) -> str:
    def using(setting: str) -> list[Model]:
        return [model for model in models if setting in METHODS[model.spec.method].settings]

    parts = [_amounts((len(model.runs) for model in models), "seed")]
    if trained := using("training"):
        parts.append(_amounts((model.spec.training.epochs for model in trained), "epoch"))
    if variational := using("protocol"):
        parts.append(_amounts((model.spec.training.particles for model in variational), "particle"))
    if sampled := [model.spec.sampling for model in models if model.spec.sampling]:
        parts.append(_amounts((each.chains * each.samples for each in sampled), "MCMC sample"))
    text = f"Budget: {listing(parts)}"
    if any(map(is_short_of_thesis, models)):
        text += f", short of the thesis's {THESIS_EPOCHS:,} epochs at {THESIS_PARTICLES} particles"
    return f"{text}."


def seeds(model: Model) -> str:
    done, planned = len(model.runs), model.planned_seeds
    return str(done) if done == planned else f"{done} of {planned}"
