"""The web page, which needs no other file, and the LaTeX document. Templates escape all text."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from bnnbench.core.version import __version__

_FOLDER = Path(__file__).with_name("templates")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["with_code"] = lambda text: Markup(
    re.sub(r"`(predict[-\w .]*)`", r"<code>\1</code>", str(escape(text)))
)


def render(template: str, **values: Any) -> Markup:
    """Fill one of the HTML templates."""
    return Markup(_TEMPLATES.get_template(f"{template}.html").render(values))


def web_page(sections: dict[str, str]) -> str:
    """Return the whole page, from the HTML of each study by name."""
    trusted = {name: Markup(content) for name, content in sections.items()}
    return str(render("page", sections=trusted, version=__version__))


def latex_document(sections: Iterable[str]) -> str:
    """Return a whole file for pdflatex, in which tables stay where they are put."""
    preamble = (_FOLDER / "preamble.tex").read_text("utf-8")
    return "\n".join([preamble, r"\begin{document}", *sections, "\\end{document}\n"])
