"""The base of every group of settings, whether they come from flags or from keyword arguments."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faa.errors import InputError

Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    """Frozen, and checked on creation. An error names the flag at fault."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            problem = str(first.get("ctx", {}).get("error", first["msg"]))
            if first["loc"]:
                problem = f"--{str(first['loc'][0]).replace('_', '-')} {first['input']}: {problem}"
            raise InputError(problem) from None
