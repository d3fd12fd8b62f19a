"""A run's settings digest: the same for the same run, and another for any other."""

import json
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from bnnbench.core.digests import digest
from bnnbench.core.specs import (
    Architecture,
    Params,
    Prior,
    RunSpec,
    Sigma,
    TableDataset,
    Training,
    UciDataset,
    Use,
)

numbers, names = st.floats(1e-6, 1e6), st.text(max_size=4)
scalars = st.none() | st.booleans() | st.integers(-3, 3) | numbers | names
params = st.dictionaries(names, scalars | st.lists(scalars, max_size=2), max_size=3).map(Params)
tables = st.builds(
    TableDataset, st.just("t.csv"), names, names, drop=st.lists(names, max_size=2).map(tuple)
)
single = st.builds(
    RunSpec,
    dataset=tables | st.builds(UciDataset, names, numbers),
    architecture=st.sampled_from(["linear", "1x8", "2x8", "8-4"]).map(Architecture.parse),
    sigma=st.builds(Sigma, st.none() | numbers, st.booleans()),
    seed=st.integers(0, 3),
    training=st.builds(Training, st.integers(1, 3), numbers),
    prior=st.none() | st.builds(Prior, family=st.just("laplace")),
    params=params,
    use=st.none() | st.builds(Use, st.just("mine.py:Mine"), st.text("ab", min_size=1, max_size=1)),
    held_out=st.none() | numbers,
)
specs = single | st.builds(
    lambda first, parts: replace(first, candidates=tuple(parts)),
    single,
    st.lists(single, min_size=1, max_size=2),
)


@given(st.dictionaries(names, scalars), st.randoms(use_true_random=False))
def test_the_order_of_keys_and_an_unset_key_do_not_count(settings, random):
    shuffled = dict(random.sample(list(settings.items()), len(settings)))
    assert digest(settings) == digest(shuffled | {"a later setting": None})


@given(specs)
def test_settings_come_back_from_json_as_they_were(spec):
    again = RunSpec.from_dict(json.loads(json.dumps(spec.to_dict())))
    assert again == spec and digest(again.identity()) == digest(spec.identity())


@given(specs, specs, st.sampled_from(sorted(RunSpec.__dataclass_fields__)))
def test_any_setting_changes_the_digest(spec, other, name):
    changed = replace(spec, **{name: getattr(other, name)})
    assert (digest(changed.identity()) == digest(spec.identity())) == (changed == spec)


@given(single, tables)
def test_the_names_of_files_do_not_count(spec, table):
    spec = replace(spec, dataset=table)
    moved = spec.with_uses(lambda use: replace(use, reference="other.py:Mine"))
    moved = replace(moved, dataset=replace(table, path="other.csv"))
    assert digest(moved.identity()) == digest(spec.identity())
