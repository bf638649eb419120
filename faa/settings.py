"""The base of every group of settings, whether they come from flags or from keyword arguments.

A setting is declared once: as a field with its type and default, and a docstring that is its help. The commands' flags,
the Python signatures and a run's identity all come from that. Modules of settings import nothing heavy, so that
`faa --help` is quick.
"""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from enum import Enum
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, model_validator

from faa.errors import InputError


class Mark(Enum):
    PYTHON_ONLY = "It has no flag."
    ARGUMENT = "On the command line it is a positional argument."
    NOT_IDENTITY = "It can't change a result, or the run records what it resolves to, such as the images' fingerprint."


PYTHON_ONLY = Mark.PYTHON_ONLY
ARGUMENT = Mark.ARGUMENT
NOT_IDENTITY = Mark.NOT_IDENTITY

# The limits are far beyond any use. They turn a slip of the finger into a message, rather than into a hang.
Count = Annotated[int, Field(ge=1, le=10**9)]
Length = Annotated[int, Field(ge=1, le=10**6)]  # of a training or a study
Few = Annotated[int, Field(ge=1, le=1024)]  # folds, seeds, workers and the like
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _check_path(path: Any) -> Any:
    if not (path is None or isinstance(path, str | os.PathLike)):
        raise ValueError("give a path")
    return path


PathLike = str | os.PathLike[str]
AsGiven = PlainValidator(_check_path)  # pydantic would turn what `train_model` returns into a plain path
Location = Annotated[PathLike | None, AsGiven, NOT_IDENTITY]


class Settings(BaseModel):
    """Frozen settings that are checked on creation. An error names the flag at fault."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )
    panel: ClassVar[str] = "Options"  # of `--help`, for the fields that this class declares
    presets: ClassVar[Mapping[str, Any]] = {}  # by the value of `preset`; each has `defaults` for other fields

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(self._explain(error.errors())) from None

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        preset = cls.presets.get(str(values.get("preset")))
        return {**preset.defaults, **values} if preset else values

    def identity(self) -> dict[str, Any]:
        """All that decides the result. A new setting is part of it unless it says otherwise."""
        fields = type(self).model_fields
        return self.model_dump(
            mode="json", include={name for name in fields if NOT_IDENTITY not in fields[name].metadata}
        )

    def or_else(self, remembered: Mapping[str, Any]) -> Self:
        """With the `remembered` values in place of those that are None."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        added = {name: value for name, value in remembered.items() if given.get(name) is None and value is not None}
        return type(self)(**given | added)

    def narrowed_to[S: Settings](self, base: type[S]) -> S:
        """Only the fields of `base`. Workers need neither the data set nor the terminal."""
        return base(**{name: getattr(self, name) for name in self.model_fields_set if name in base.model_fields})

    @classmethod
    def _explain(cls, errors: Sequence[Any]) -> str:
        """Explain the most telling of pydantic's errors, which for a union is one from our own checks."""
        error = next((error for error in errors if error["type"] in ("extra_forbidden", "value_error")), errors[0])
        problem = str(error.get("ctx", {}).get("error", error["msg"]))
        if not error["loc"]:
            return problem
        name = str(error["loc"][0])
        value = error["input"]
        if error["type"] == "extra_forbidden":
            return _unknown(name, list(cls.model_fields))
        if error["type"] == "missing":
            return f"Pass {name}."
        if isinstance(value, list):  # of a flag that may be repeated
            value = ", ".join(map(str, value))
        shown = "(a huge number)" if isinstance(value, int) and abs(value) > 10**30 else f"{value!s:.80}"
        return f"--{name.replace('_', '-')} {shown}: {problem}"


def _unknown(name: str, valid: list[str]) -> str:
    close = get_close_matches(name, valid, n=1) or [other for other in valid if other == _initials(name)]
    advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(valid))}."
    return f"There is no option {name}. {advice}"


def _initials(name: str) -> str:
    """Abbreviate a name, so that `learning_rate` finds `lr`."""
    return "".join(word[:1] for word in name.split("_"))
