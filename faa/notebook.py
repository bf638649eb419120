"""HTML for a notebook's cell."""

from typing import Any


def render(template: str, **values: Any) -> str:
    """Every value stays text."""
    import jinja2

    return jinja2.Template(template, autoescape=True).render(values)
