"""A command's Python function, whose parameters are the fields of its settings."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic.fields import FieldInfo

from faa.errors import InputError
from faa.settings import Settings


def takes[**P, S: Settings, R](settings: Callable[P, S]) -> Callable[[Callable[[S], R]], Callable[P, R]]:
    """Turn a function of a `Settings` object into one of its fields. Editors and `help` then show them all."""
    fields: dict[str, FieldInfo] = settings.model_fields  # type: ignore[attr-defined]
    positional = [name for name, field in fields.items() if field.kw_only is False]
    ordered = {name: fields[name] for name in (*positional, *fields)}

    def decorate(command: Callable[[S], R]) -> Callable[P, R]:
        @wraps(command)
        def function(*arguments: Any, **keywords: Any) -> R:
            by_place = dict(zip(positional, arguments, strict=False))
            if len(arguments) > len(positional) or by_place.keys() & keywords.keys():
                raise InputError(f"{command.__name__} takes {', '.join(positional)}, once each, and then keywords.")
            build: Callable[..., S] = settings
            return command(build(**by_place, **keywords))

        parameters = [_parameter(name, field) for name, field in ordered.items()]
        function.__signature__ = inspect.signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__annotations__ = command.__annotations__ | {
            parameter.name: parameter.annotation for parameter in parameters
        }
        del function.__annotations__["settings"]
        lines = [f"    {name}: {field.description}" for name, field in ordered.items()]
        function.__doc__ = "\n".join([inspect.getdoc(command) or "", "", "Args:", *lines])
        return function

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if field.kw_only is False else inspect.Parameter.KEYWORD_ONLY
    default = inspect.Parameter.empty if field.is_required() else field.default
    return inspect.Parameter(name, kind, default=default, annotation=_bare(field.annotation))


def _bare(annotation: Any) -> Any:
    """Strip the limits and validators from an annotation."""
    return get_type_hints(SimpleNamespace(__annotations__={"": annotation}), {})[""]
