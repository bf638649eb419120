"""Reading and writing policy files."""

import json
import os
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from faa.augment.policy import SYMMETRIES, Fraction, OperationName, Policy, Step
from faa.errors import InputError
from faa.storage import read_limited, write_keeping

LIMIT = 16 * 2**20  # bytes: a hundred thousand sub-policies

_AuthorsStep = Annotated[tuple[OperationName, Fraction, Fraction], AfterValidator(lambda step: Step.from_level(*step))]
_AUTHORS_FORMAT: TypeAdapter[Any] = TypeAdapter(Annotated[list[list[_AuthorsStep]], Field(min_length=1)])


def shipped_policies() -> dict[str, Path]:
    files = Path(str(resources.files("faa.policies"))).glob("*.json")
    return {path.stem: path for path in sorted(files) if "." not in path.stem}


def find_policy(source: str | os.PathLike[str]) -> Path:
    """Return the file that a path or a shipped policy's name stands for."""
    path = Path(source)
    shipped = shipped_policies()
    if path.is_file():
        return path
    if str(source) in shipped:
        return shipped[str(source)]
    raise InputError(f"There is no policy file {path}. Give a JSON file or a shipped policy: {', '.join(shipped)}.")


def load_policy(source: str | os.PathLike[str]) -> Policy:
    """Load a file, in our format or the Fast AutoAugment authors', or a shipped policy by name."""
    path = find_policy(source)
    stored = read_limited(path, LIMIT)
    try:
        content = json.loads(stored)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Fix it there or, if the file was cut off, copy it again."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"Can't read {path} as a policy: {error}. Give a JSON file saved as UTF-8.") from error
    try:
        if isinstance(content, list):
            return Policy(always=(SYMMETRIES["FlipX"],), sub_policies=_AUTHORS_FORMAT.validate_python(content))
        _check_header(path, content)
        return Policy.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}, {_explain(error)}") from error


def _check_header(path: Path, content: Any) -> None:
    if not isinstance(content, dict) or content.get("format") != "faa-policy":
        raise InputError(f'{path} is not a policy: it lacks "format": "faa-policy". `faa search` writes such files.')
    if "version" not in content:
        raise InputError(f'{path}, at version: this key is missing; add "version": 1.')
    if isinstance(content["version"], int) and content["version"] > 3:
        raise InputError(f"{path}, at version: this faa reads versions 1 to 3, not {content['version']}. Upgrade faa.")


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    match first["type"]:
        case _ if place == "full_strength_epochs":
            problem = f"found {first['input']!r:.60}; write a whole number from 1 to a million"
        case "missing":
            problem = "this value is missing; add it"
        case "extra_forbidden":
            problem = "unknown key; correct or remove it"
        case "value_error":
            problem = str(first["ctx"]["error"])
        case "greater_than_equal" | "less_than_equal" | "finite_number" | "float_type":
            problem = f"found {first['input']!r:.60}; write a number from 0 to 1"
        case "tuple_type" | "list_type":
            problem = f"found {first['input']!r:.60}; write a list in square brackets"
        case "too_long":
            problem = "over the limit of 100 steps; split them among sub-policies"
        case "model_type":
            problem = f'found {first["input"]!r:.60}; write a step as {{"op": "Rotate", "p": 0.5, "magnitude": 0.5}}'
        case _:
            problem = f"found {first['input']!r:.60}. {first['msg']}"
    return f"at {place or 'the top'}: {problem}"


def save_policy(policy: Policy, path: str | os.PathLike[str]) -> Path | None:
    """Write `policy`. Any other content at `path` is kept under a numbered name, whose path is returned."""
    return write_keeping(Path(path), policy_to_json(policy))


def policy_to_json(policy: Policy) -> str:
    """Serialise with one sub-policy or class to a line, so that changes can be reviewed."""
    later_keys = {"crop", "classes"} if policy.version == 1 else None
    fields = []
    for key, value in policy.model_dump(mode="json", exclude_none=True, exclude=later_keys).items():
        if key in ("always", "sub_policies") and value:
            text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]"
        elif key == "classes" and value:
            lines = (json.dumps({name: limits}, ensure_ascii=False)[1:-1] for name, limits in value.items())
            text = "{\n  " + ",\n  ".join(lines) + "\n}"
        else:
            text = json.dumps(value, indent=2, ensure_ascii=False)
        fields.append(f'"{key}": {text}'.replace("\n", "\n  "))
    return "{\n  " + ",\n  ".join(fields) + "\n}\n"
