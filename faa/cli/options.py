"""From a command's settings to its flags, and from the flags that were given back to keyword arguments."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from faa.settings import ARGUMENT, PYTHON_ONLY, Settings

Keywords = dict[str, Any]
Command = Callable[[Keywords, bool], None]  # takes the settings that were given, and whether to print JSON

_JSON = typer.Option("--json", help="Print the result as JSON.", rich_help_panel="Run")


def with_flags(settings: type[Settings]) -> Callable[[Command], Callable[..., None]]:
    """Give a command the signature that Typer reads. A flag that isn't given is None, and is left to the settings."""

    def decorate(command: Command) -> Callable[..., None]:
        def callback(context: typer.Context, as_json: bool, **flags: Any) -> None:
            from faa.cli.terminal import TerminalProgress

            given = {name: value for name, value in flags.items() if value is not None}
            settings(**given)  # fails on a bad flag before the command imports torch
            command(given | {"progress": TerminalProgress(began=context.obj)}, as_json)

        fields = {name: field for name, field in settings.model_fields.items() if PYTHON_ONLY not in field.metadata}
        names = sorted(fields, key=lambda name: _place(settings, name))
        parameters = [
            _keyword("context", typer.Context),
            *(_flag(settings, name, fields[name]) for name in names),
            _keyword("as_json", Annotated[bool, _JSON], False),
        ]
        callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return callback

    return decorate


def _keyword(name: str, annotation: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _flag(settings: type[Settings], name: str, field: FieldInfo) -> inspect.Parameter:
    kind, choices = _flag_type(field)
    if ARGUMENT in field.metadata:
        argument = typer.Argument(help=field.description, show_default=False)
        if field.is_required():
            return _keyword(name, Annotated[kind, argument])
        return _keyword(name, Annotated[kind | None, argument], None)
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    option = typer.Option(
        f"--{str(extra.get('flag', name)).replace('_', '-')}",
        help=f"{field.description} One of {', '.join(map(str, choices))}." if choices else field.description,
        show_default=_shown_default(settings, name, field),
        rich_help_panel=_declarer(settings, name).panel,
    )
    if field.is_required():
        return _keyword(name, Annotated[kind, option])
    return _keyword(name, Annotated[kind | None, option], None)


def _flag_type(field: FieldInfo) -> tuple[Any, list[Any]]:
    """The type for the command line to parse, and any fixed choices. The settings check the rest."""
    types = list(_members(field.annotation))
    choices = [choice for member in types if get_origin(member) is Literal for choice in get_args(member)]
    if choices:
        return type(choices[0]), choices
    if Sequence[float] in types:
        return list[float], []
    if list[str] in types or (ARGUMENT in field.metadata and any(get_origin(member) is Sequence for member in types)):
        return list[str], []
    return next((kind for kind in (str, bool, int, float) if kind in types), str), []


def _members(annotation: Any) -> Iterator[Any]:
    """The types in a union."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _members(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield annotation


def _shown_default(settings: type[Settings], name: str, field: FieldInfo) -> str | bool:
    if field.is_required() or not field.default:
        return False
    others = [
        f"{preset}: {'all' if method.defaults[name] is None else method.defaults[name]}"
        for preset, method in settings.presets.items()
        if name in method.defaults
    ]
    return "; ".join([str(field.default), *others])


def _declarer(settings: type[Settings], name: str) -> type[Settings]:
    """The class that first has a field, whose panel it goes into."""
    return [base for base in settings.__mro__ if issubclass(base, Settings) and name in base.model_fields][-1]


def _place(settings: type[Settings], name: str) -> int:
    """Return a flag's sort key: arguments first, then a command's own flags, and then those of its bases."""
    if ARGUMENT in settings.model_fields[name].metadata:
        return -1
    return settings.__mro__.index(_declarer(settings, name))
