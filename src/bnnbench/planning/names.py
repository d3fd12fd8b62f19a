"""The names, titles and coordinates of a study's models, and of a model's candidates."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bnnbench.core.specs import TOP_LEVEL_PARAMS, LayerPrior, Prior, Sampling, Sigma
from bnnbench.core.splits import FIXED_COLUMNS, STANDARD_SETTINGS
from bnnbench.methods.auto import RECIPES
from bnnbench.planning.entries import Columns
from bnnbench.planning.grids import Cell
from bnnbench.targets import target_of

_LONGEST = 150  # of the part of a file's name that is for reading


class Naming(NamedTuple):
    """The first fields of a `Model`, which describes them."""

    name: str
    title: str
    approach: str
    coordinates: Columns
    entrant: str
    words: dict[str, str]
    dataset_settings: list[str]
    budget: dict[str, dict[str, list[Any]]]


def _sigma_code(sigma: Sigma) -> str:
    """Write σ for a name: s003 for 0.03 and s3 for 3, as in the thesis, and s1p5 for 1.5."""
    if sigma.value is None:
        return "sl"
    number = str(Sigma(sigma.value)).replace("+", "")
    digits = number.replace(".", "" if number.startswith("0.") else "p")
    return f"sz{digits}" if sigma.standardized else f"s{digits}"


def nested_members(cell: Cell) -> int | None:
    """Return the size of a classifier whose method trains the smaller ones along with it."""
    param = getattr(cell.contender.runner.method, "nested", None)
    return cell.contender.shown.get(str(param)) if cell.spec.is_probed else None


def _parts(cell: Cell, network: str | None = None) -> list[str]:
    """Return the parts of a model's name that follow its method."""
    spec, reads = cell.spec, cell.contender.runner.reads_for(target_of(cell.spec.dataset))
    parts = [network or str(spec.architecture)] if "architecture" in reads else []
    if members := nested_members(cell):
        return [*parts, f"m{members}"]
    return [*parts, _sigma_code(spec.sigma)] if "sigma" in reads else parts


def base_name(cell: Cell) -> str:
    """Join the dataset, method, network and σ, as far as they apply, to begin a file's name."""
    contender = cell.contender
    is_aliased = contender.name != contender.method
    method = (
        contender.name
        if is_aliased
        else getattr(contender.runner.method, "short_name", contender.name)
    )
    return "-".join(filter(None, [cell.data.short_name, method, *_parts(cell)]))[:_LONGEST]


def _shared_settings(cell: Cell) -> Columns:
    """Return the settings that any model could have, with None for those it does not read."""
    spec, reads = cell.spec, cell.contender.runner.reads
    has_network, sigma = "architecture" in reads, str(spec.sigma) if "sigma" in reads else None
    settings: Columns = {
        "dataset": cell.data.entry,
        "method": cell.contender.name,
        "architecture": str(spec.architecture) if has_network else None,
        "sigma_spec": sigma if target_of(spec.dataset).has_sigma else "none",
        "protocol": None,
        "activation": spec.activation if has_network and not spec.architecture.use else None,
        **dict.fromkeys(TOP_LEVEL_PARAMS),
        "prior": str(spec.prior or Prior()) if "prior" in reads else None,
        "transform": spec.transform or "none",
        "conformal": spec.conformal or "none",
        "calibration_fraction": spec.calibration,
    }
    sections = {
        "training": replace(spec.training, decay_rate=spec.training.decay_rate or 1.0),
        "evaluation": spec.evaluation,
        "sampling": spec.sampling or Sampling(),
    }
    for name, section in sections.items():
        settings |= vars(section) if name in reads else dict.fromkeys(vars(section))
    return settings | {name: None for name in ("particles", "estimator") if name not in reads}


def _settings(cells: Sequence[Cell]) -> tuple[list[Columns], list[str]]:
    """Return every setting that could tell the models apart, and those the config spells out.

    A key means one thing in all rows, so one that is taken in any gets its owner's name before it.
    """
    rows, spelt_out = [_shared_settings(cell) for cell in cells], []
    stated = {name for cell in cells for name in cell.contender.stated}.union(TOP_LEVEL_PARAMS)
    owned = {
        "param": [{n: v for n, v in c.contender.shown.items() if n in stated} for c in cells],
        "architecture": [cell.net.columns for cell in cells],
        "prior": [cell.prior_columns for cell in cells],
        "dataset": [cell.data.columns for cell in cells],
    }
    for owner, values in owned.items():
        taken = {key for row in rows for key in row if row[key] is not None}.union(FIXED_COLUMNS)
        for cell, row, columns in zip(cells, rows, values, strict=True):
            for name, value in columns.items():
                row[key := f"{owner}_{name}" if name in taken else name] = value
                if owner != "param" or (cell.spec.use and name in cell.contender.stated):
                    spelt_out.append(key)
    return rows, spelt_out


def _varying(rows: Sequence[Columns], ignored: Collection[str] = ("None",)) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return [
        key for key in keys if len({repr(row.get(key)) for row in rows}.difference(ignored)) > 1
    ]


def _word(key: str, value: Any) -> str:
    is_word = isinstance(value, str) and value[:1].isalpha() and value != "null"
    return str(value) if is_word or key == "dataset" else f"{key}={value}"


def _telling(cells: Sequence[Cell], rows: Sequence[Columns]) -> list[str]:
    """Return the briefest choice of settings that tells these models apart."""
    keys = _varying(rows)
    briefest = [k for k in keys if k != "prior" or not all(cell.prior_columns for cell in cells)]
    for chosen in (briefest, keys):
        words = ([_word(k, row[k]) for k in chosen if row.get(k) is not None] for row in rows)
        if len(set(map("-".join, words))) == len(rows):
            return chosen
    return _varying(rows, ignored=())


def _distinctions(cells: Sequence[Cell], rows: Sequence[Columns]) -> list[list[str]]:
    """Return the words that tell apart models which share a base name."""
    keys = _telling(cells, rows)
    words = [[_word(k, row[k]) for k in keys if row.get(k) is not None] for row in rows]
    if len({"-".join(each) for each in words}) == len(rows):
        return words
    return [[*each, f"#{number}"] for number, each in enumerate(words, 1)]


def prior_in_words(prior: Prior | None) -> str:
    """Describe a prior for a reader, naming only the layers whose variances are not 1."""
    prior = prior or Prior()
    layers = {"first": prior.first, "hidden": prior.hidden, "output": prior.output}
    named = (
        f"{role} {str(layer).replace(',', ' (biases ')})"
        for role, layer in layers.items()
        if layer != LayerPrior()
    )
    return str(prior).replace(";".join(map(str, layers.values())), ", ".join(named) or "N(0, 1)")


def _for_a_reader(cell: Cell, key: str, value: Any) -> str:
    if key == "architecture":
        return cell.net.label or str(value)
    if key == "conformal":
        return f"{value} conformal".replace("_", "-") if cell.spec.conformal else ""
    if key == "transform":
        return f"{value} scale" if cell.spec.transform else ""
    if key == "sigma_spec":
        return f"σ={value}".replace("=inferred", " inferred").replace("standardized", "SD")
    return f"prior {prior_in_words(cell.spec.prior)}" if key == "prior" else _word(key, value)


def _entrants(cells: Sequence[Cell], rows: Sequence[Columns]) -> list[tuple[str, dict[str, str]]]:
    """Return each model's `entrant` and `words`. A method names the same settings everywhere."""
    rivals, networks, shown = defaultdict(list), defaultdict(set), defaultdict(set)
    for cell, row in zip(cells, rows, strict=True):
        rivals[cell.data.name, cell.contender.name].append((cell, row))
        networks[cell.contender.name].add(row["architecture"])
    every = {row["architecture"] for row in rows}
    # Beside methods with no network, a linear model would pass for a network.
    has_several = len(every - {None}) > 1 or every == {None, "linear"}
    for (_, method), own in rivals.items():
        shown[method].update(["conformal"] * any(cell.spec.conformal for cell, _ in own))
        shown[method].update(["transform"] * any(cell.spec.transform for cell, _ in own))
        shown[method].update(_telling(*zip(*own, strict=True)))
        # A network that is the method's own throughout is named too, unless all methods share it.
        if len(networks[method]) == 1 and has_several:
            shown[method].add("architecture")
    titles = {cell.contender.name: cell.contender.label or cell.contender.name for cell in cells}
    found, seen = [], Counter[tuple[str, str]]()
    for cell, row in zip(cells, rows, strict=True):
        method = cell.contender.name
        is_ambiguous = list(titles.values()).count(titles[method]) > 1
        words = {"method": titles[method] + f" ({method})" * is_ambiguous}
        parts = [method]
        for key in (key for key in row if key in shown[method] and row[key] is not None):
            words[key] = _for_a_reader(cell, key, row[key])
            brief = {"architecture": row[key], "sigma_spec": _sigma_code(cell.spec.sigma)}
            parts.append(brief.get(key) or _word(key, row[key]))
        seen[place := (cell.data.name, "-".join(parts))] += 1
        if seen[place] > 1:
            words["#"] = f"#{seen[place]}"
            parts.append(words["#"])
        found.append(("-".join(parts), {key: word for key, word in words.items() if word}))
    return found


def _budget(cell: Cell) -> dict[str, dict[str, list[Any]]]:
    """Return the params that each method names in `brief`, which are its budget."""
    found: dict[str, dict[str, list[Any]]] = {}
    for contender in (each.contender for each in cell.candidates or [cell]):
        for name, value in contender.shown.items():
            if name in contender.runner.brief:
                # The user asked for a recipe by its name, and knows nothing of its parts'.
                owner = cell.contender if cell.contender.name in RECIPES else contender
                own = found.setdefault(owner.label or owner.name, {})
                own.setdefault(name, []).append(value)
    return found


def namings(cells: Sequence[Cell]) -> list[Naming]:
    """Name the models. Their coordinates are the standard four, and any that vary or were swept."""
    rows, spelt_out = _settings(cells)
    keys = dict.fromkeys([*STANDARD_SETTINGS, *_varying(rows), *spelt_out])
    namesakes, more = defaultdict(list), dict[int, list[str]]()
    for index, cell in enumerate(cells):
        namesakes[base_name(cell)].append(index)
    for indices in namesakes.values():
        each = _distinctions([cells[i] for i in indices], [rows[i] for i in indices])
        more |= dict(zip(indices, each, strict=True))
    found, entrants = [], _entrants(cells, rows)
    for index, (cell, row) in enumerate(zip(cells, rows, strict=True)):
        name, contender = "-".join([base_name(cell), *more[index]]), cell.contender
        approach = "-".join([contender.name, *_parts(cell), *more[index]])
        words = [contender.label or contender.name, *_parts(cell, cell.net.label), *more[index]]
        title = ", ".join(words) if contender.label or cell.net.label else name
        position = {key: row.get(key) for key in keys}
        own = [f"dataset_{key}" if f"dataset_{key}" in row else key for key in cell.data.columns]
        found.append(Naming(name, title, approach, position, *entrants[index], own, _budget(cell)))
    return found
