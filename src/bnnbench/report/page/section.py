"""One study's section of the report, and the files of its tables and figures."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import yaml
from markupsafe import Markup

from bnnbench.methods.context import SHARED_SETTINGS
from bnnbench.report.figures.plot import Plot
from bnnbench.report.page.contents import (
    Addition,
    Item,
    findings,
    leading,
    notices,
    openings,
    parts,
    summary,
)
from bnnbench.report.page.documents import render
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables import latex
from bnnbench.report.tables.table import Bold, Underlined

_OPEN_ROWS = 60  # a longer table starts folded
_TAGS = {Bold: "strong", Underlined: "u"}
# A user's paper may input the table of log-likelihoods by the name of either metric.
_SECOND_NAMES = {"by-dataset-log_likelihood": "by-dataset-mixture_log_likelihood"}


def _versions(models: Models) -> dict[str, str]:
    """Return every version and device that some run was trained with."""
    seen = defaultdict(set)
    for facts in (run.provenance for model in models for run in model.outlines):
        machine = {name: facts[name] for name in ("device", "hardware")}
        for name, value in (facts["versions"] | machine).items():
            seen[name].add(value)
    return {name: ", ".join(sorted(values)) for name, values in seen.items()}


def _settings(model: ModelResults) -> dict[str, Any]:
    """Return the settings that a model's method reads, in plain types."""
    unread = {"seed", *SHARED_SETTINGS} - set(model.reads)
    unread |= set() if "architecture" in model.reads else {"activation"}
    stored = json.loads(json.dumps(model.spec.to_dict())) | {"seeds": list(model.runs)}
    return {name: v for name, v in stored.items() if v not in (None, {}) and name not in unread}


def section(results: StudyResults, added: Sequence[Addition]) -> tuple[dict, dict[str, str]]:
    """Return the files for the study's folder by name, and the section's own texts by suffix."""
    study, tables, files = results.study.name, list[str](), dict[str, bytes | str]()

    def shown(item: Item) -> Markup:
        """Keep an item's files, and return it for the page."""
        if isinstance(item, Plot):
            drawn = item.files()
            files.update({f"figures/{item.name}.{suffix}": data for suffix, data in drawn.items()})
            return render("figure", plot=item, png=base64.b64encode(drawn["png"]).decode())
        tables.append(latex.table(item, study))
        files[f"tables/{item.name}.tex"] = tables[-1]
        if name := _SECOND_NAMES.get(item.name):
            files[f"tables/{name}.tex"] = latex.table(replace(item, name=name), study)
        rows = sum(map(len, item.parts.values()))
        return render("table", table=item, rows=rows, folded=rows > _OPEN_ROWS, tags=_TAGS)

    blocks, plain = [], openings(results)
    opened = {name: plain[name] for name in leading(results) if name in plain}
    for part in parts(results, added):
        lead, details = ([shown(i) for i in items if i] for items in (part.lead, part.details))
        own = plain.get(part.dataset, ())
        blocks += (
            [render("part", part=part, opening=own, lead=lead, details=details)] if lead else []
        )
    files |= {name: text for each in added if isinstance(each, dict) for name, text in each.items()}
    verdicts = [*findings(results), *(each for each in added if isinstance(each, str))]
    lines = {"findings": verdicts, "notices": list(notices(results))}
    top = lines | {"openings": opened.values()}
    settings = {model.name: _settings(model) for model in results.models}
    listed = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)
    versions = _versions(results.models)
    page = render("section", name=study, blocks=blocks, settings=listed, versions=versions, **top)
    tex = "\n".join([rf"\section*{{{latex.escape(study)}}}", *tables, "\\clearpage\n"])
    lines["summary"] = summary(results, opened)
    texts = {name: "".join(f"{line}\n" for line in each) for name, each in lines.items()}
    return files, texts | {"tex": tex, "html": page, "openings": json.dumps(plain)}
