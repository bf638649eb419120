"""Write docs/reference.md from the commands' flags and the Python API's docstrings: python docs/make_reference.py"""

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

import faa
from faa.cli.app import COMMANDS, build_app
from faa.commands.audit import AuditResult
from faa.commands.export import ExportResult
from faa.commands.predict import Prediction
from faa.commands.results import TrainResult
from faa.evaluation.audit import Suspect
from faa.evaluation.comparison import Arm, Comparison
from faa.evaluation.metrics import Scores
from faa.evaluation.paired import Difference, RunComparison
from faa.evaluation.sweep import Evaluation
from faa.models.classifier import Classifier

FILE = Path(__file__).with_name("reference.md")
FUNCTIONS = {
    "audit_labels": "audit",
    "search_policy": "search",
    "show_policy": "show",
    "compare_policy": "compare",
    "compare_runs": "compare",
    "train_model": "train",
    "evaluate": "eval",
    "predict_files": "predict",
    "export_model": "export",
}
RESULTS = (
    TrainResult,
    Classifier,
    Evaluation,
    Scores,
    Comparison,
    Arm,
    RunComparison,
    Difference,
    AuditResult,
    Suspect,
    Prediction,
    ExportResult,
)
HEAD = """# Reference

`python docs/make_reference.py` makes this page from the code. [The glossary](glossary.md) explains its words.
"""


def parameters_of(command: str) -> list[Any]:
    group: Any = typer.main.get_command(build_app([command]))
    return group.commands[command].params


def cell(text: object) -> str:
    return str(text).replace("|", "\\|").replace("<", "&lt;").replace("*", "\\*")


def command_section(name: str) -> Iterator[str]:
    parameters = parameters_of(name)
    shown = [each.opts[0] if each.param_type_name == "option" else each.name.upper() for each in parameters]
    required = [word for word, each in zip(shown, parameters, strict=True) if each.required]
    usage = " ".join(f"{word} {word[2:].upper()}" if word.startswith("--") else word for word in required)
    yield f"### faa {name}\n\n{COMMANDS[name]}\n\n    {f'faa {name} {usage}'.strip()} [flags]\n"
    yield "| Flag | Meaning | Default |\n|---|---|---|"
    for word, each in zip(shown, parameters, strict=True):
        yield f"| `{word}` | {cell(each.help)} | {each.show_default if isinstance(each.show_default, str) else ''} |"
    yield ""


def call_of(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    if name in FUNCTIONS:
        parameters = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
        parameters.append(inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD))
    returned = signature.return_annotation
    arrow = (
        f" -> {returned.__name__ if inspect.isclass(returned) else returned}" if inspect.isfunction(function) else ""
    )
    return (
        f"{name}{inspect.Signature(parameters)}{arrow}".replace("pathlib.", "")
        .replace("_local.", "")
        .replace("EvaluateResult", "Evaluation")
        .replace("Predictions", "list[Prediction]")
    )


def python_section(name: str, thing: Any) -> Iterator[str]:
    summary, _, arguments = inspect.cleandoc(thing.__doc__).partition("\n\nArgs:\n")
    yield f"### {name}\n"
    if inspect.isfunction(thing) or thing is faa.PolicyTransform:
        yield f"    {call_of(name, thing)}\n"
    yield f"{summary}\n"
    if fields := fields_of(thing):
        yield f"Fields: {', '.join(f'`{field}`' for field in fields)}.\n"
    if command := FUNCTIONS.get(name):
        flags = {each.name for each in parameters_of(command)}
        described = dict(line.strip().split(": ", 1) for line in arguments.splitlines())
        which = "the data flags" if thing is faa.compare_runs else "the flags"
        yield f"Its keywords are {which} of [`faa {command}`](#faa-{command}), with `_` for `-`, and also:\n"
        yield from (f"- `{keyword}`: {text}" for keyword, text in described.items() if keyword not in flags)
        yield ""


def fields_of(thing: Any) -> list[str]:
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing)]
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return list(thing.model_fields)
    return list(getattr(thing, "_fields", ()))


def reference() -> str:
    lines = [HEAD, "## Commands\n"]
    lines += [line for name in COMMANDS for line in command_section(name)]
    lines.append("## Python\n\nImport these from `faa`.\n")
    names = dict.fromkeys([*FUNCTIONS, *faa.__all__])
    lines += [line for name in names for line in python_section(name, getattr(faa, name))]
    lines.append("## What the functions return\n")
    lines += [line for kind in RESULTS for line in python_section(kind.__name__, kind)]
    return "\n".join(lines)


if __name__ == "__main__":
    FILE.write_text(reference(), encoding="utf-8")
