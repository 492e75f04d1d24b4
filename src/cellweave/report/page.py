"""Self-contained HTML pages. Everything put into one is escaped unless it is Markup."""

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape


@dataclass(frozen=True)
class Section:
    """A part of a page: a heading, then whichever of the other fields are given."""

    title: str
    text: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    figures: Sequence[Markup] = ()
    """Charts from `report.charts`, set side by side."""
    table: pd.DataFrame | None = None
    body: Markup = field(default_factory=Markup)


def by_time(sections: Sequence[Sequence[Section]]) -> list[Section]:
    """Return the sections of each time point in turn. In a series, their titles say which."""
    return [
        replace(section, title=f"{section.title}, t = {time}") if len(sections) > 1 else section
        for time, own in enumerate(sections)
        for section in own
    ]


def readable(value: Any) -> str:
    """Format any value for a reader: numbers to about three figures, lists with commas, a dash for none."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return f"{value:,.0f}" if abs(float(value)) >= 100 else f"{value:.3g}"
    if isinstance(value, Mapping):
        return "; ".join(f"{key} {readable(item)}" for key, item in value.items()) or "–"
    if isinstance(value, list | tuple):
        return ", ".join(map(readable, value)) or "–"
    return "–" if pd.isna(value) else value if isinstance(value, str) else str(value)


def with_code(text: str) -> Markup:
    """Set what stands in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("cellweave.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"readable": readable, "with_code": with_code}


def render(template: str, **values: Any) -> Markup:
    """Fill a template of `report/templates`."""
    return Markup(_templates.get_template(template).render(**values))


def write_page(path: Path, template: str = "page.html", **values: Any) -> None:
    """Write a page. `page.html` takes `title`, `subtitle`, `tiles` (name to value) and `sections`."""
    path.write_text(render(template, **values), encoding="utf-8", errors="replace")
