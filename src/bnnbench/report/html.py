"""The report as one web page that needs no other file. The templates escape all text."""

import base64
import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import yaml
from markupsafe import Markup

from bnnbench import __version__
from bnnbench.core.specs import RunSpec
from bnnbench.methods.context import SHARED_SETTINGS
from bnnbench.report.table import Bold, Table, Underlined

if TYPE_CHECKING:
    from bnnbench.report.contents import Part
    from bnnbench.report.results import StudyResults

_OPEN_ROWS = 60  # a longer table starts folded
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["bold"] = lambda cell: isinstance(cell, Bold)
_TEMPLATES.tests["underlined"] = lambda cell: isinstance(cell, Underlined)


def _render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(f"{template}.html").render(values))


def table(content: Table) -> Markup:
    """A long one starts folded."""
    rows = sum(map(len, content.parts.values()))
    return _render("table", table=content, rows=rows, folded=rows > _OPEN_ROWS)


def figure(caption: str, png: bytes, is_narrow: bool) -> Markup:
    """With the image inside the page. Two narrow ones go side by side."""
    encoded = base64.b64encode(png).decode()
    return _render("figure", caption=caption, png=encoded, is_narrow=is_narrow)


def part(content: "Part", lead: list[Markup], details: list[Markup]) -> Markup:
    """With its items as they are shown; nothing, if it has none."""
    return _render("part", part=content, lead=lead, details=details) if lead else Markup()


def _provenance(results: "StudyResults") -> dict[str, str]:
    """Every version and device that some run of the study was trained with."""
    seen = defaultdict(set)
    for model in results.study.models:
        for run in results.runs(model):
            facts = run.provenance["versions"] | {"device": run.provenance["device"]}
            for name, value in (facts | {"hardware": run.provenance["hardware"]}).items():
                seen[name].add(value)
    return {name: ", ".join(sorted(values)) for name, values in seen.items()}


def _settings(spec: RunSpec, reads: list[str]) -> dict[str, Any]:
    unread = {"seed", *SHARED_SETTINGS} - set(reads) | (
        {"activation"} if "architecture" not in reads else set()
    )
    stored = json.loads(json.dumps(spec.to_dict()))  # plain types, for YAML
    return {
        name: value for name, value in stored.items() if value is not None and name not in unread
    }


def section(
    results: "StudyResults", findings: list[str], notices: list[str], blocks: list[Markup]
) -> Markup:
    """One study's part of the page. `blocks` are its own parts."""
    settings = {
        model.name: _settings(model.spec, model.reads) | {"seeds": list(model.runs)}
        for model in results.study.models
    }
    return _render(
        "section",
        name=results.study.name,
        findings=findings,
        notices=notices,
        blocks=blocks,
        settings=yaml.safe_dump(
            settings, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        provenance=_provenance(results),
    )


def page(sections: dict[str, str]) -> str:
    """`sections` is the HTML of each study, by name."""
    trusted = {name: Markup(content) for name, content in sections.items()}
    return str(_render("page", sections=trusted, version=__version__))
