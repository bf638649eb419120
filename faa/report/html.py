"""The pages' templates."""

from typing import Any

import jinja2


def _percent(value: float | None) -> str:
    return "–" if value is None else f"{100 * value:.1f}"


def render_page(template: str, **values: Any) -> str:
    """Render a template, with every value escaped."""
    loader = jinja2.PackageLoader("faa.report", "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["percent"] = _percent
    return environment.get_template(template).render(values)
