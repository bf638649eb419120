"""The base of every group of settings, whether they come from flags or from keyword arguments."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faa.errors import InputError

# The limits are far beyond any use. They turn a slip of the finger into a message, rather than into a hang.
Count = Annotated[int, Field(ge=1, le=10**9)]
Length = Annotated[int, Field(ge=1, le=10**6)]  # of a training or a chain
Few = Annotated[int, Field(ge=1, le=1024)]  # folds, seeds, workers and the like
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    """Frozen, and checked on creation. An error names the flag at fault."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    elsewhere: ClassVar[tuple[str, ...]] = ()  # valid keywords of the same function that other settings take

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(self._explain(error.errors()[0])) from None

    @classmethod
    def _explain(cls, error: Any) -> str:
        problem = str(error.get("ctx", {}).get("error", error["msg"]))
        if not error["loc"]:
            return problem
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            return _unknown(name, [*cls.model_fields, *cls.elsewhere])
        value = error["input"]
        shown = "(a huge number)" if isinstance(value, int) and abs(value) > 10**30 else f"{value!s:.80}"
        return f"--{name.replace('_', '-')} {shown}: {problem}"


def _unknown(name: str, valid: list[str]) -> str:
    close = get_close_matches(name, valid, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(valid))}."
    return f"There is no option {name}. {advice}"
