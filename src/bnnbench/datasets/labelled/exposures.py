"""The out-of-distribution inputs of each benchmark, by name. Planning imports this module."""

from bnnbench.datasets.labelled.makers import MAKERS

OTHER_TEXT = "other-domain"
# In the order of the published tables. `edge` is a split of the benchmark itself.
OTHER_INPUTS = {
    "fashion": ("edge", "cifar10", "mnist", "distort", "noise"),
    "cifar10": ("edge", "fashion", "mnist", "scramble", "invert", "noise"),
    "imdb": (OTHER_TEXT, "random-tokens"),
}


def optional_sets(benchmark: str) -> list[str]:
    """Those that are read from files, and so may be missing."""
    return [name for name in OTHER_INPUTS[benchmark] if name in (*MAKERS, OTHER_TEXT)]


def how_to_supply(name: str, dataset: str) -> str:
    key = f"datasets.{dataset}.others.{name}"
    if name == OTHER_TEXT:
        return f"set {key} to a CSV file with a text column"
    return f"run “bnnbench download {name}”, or set {key} to a copy of {MAKERS[name].title}"
