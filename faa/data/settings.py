"""What every command that reads a data set can be told."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from faa.data.decoding import Fit
from faa.data.splits import check_imbalance
from faa.settings import Count, Settings

# A name, a path, or anything that faa/data/in_memory.py reads
DatasetLike = str | os.PathLike[str] | Any
Role = Literal["path", "label", "split", "group"]


def _parse_columns(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A heading may hold commas, so only one before a role parts two entries.
    entries = [entry.partition("=") for entry in re.split(r",\s*(?=\w+\s*=)", value)]
    if not all(equals for _, equals, _ in entries):
        raise ValueError("write role=heading, such as path=id,label=target")
    return {role.strip(): heading.strip() for role, _, heading in entries}


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return pattern


class Layout(Settings):
    """How to tell a data set's images, classes and groups. Policies and runs remember it."""

    only: Annotated[str, Field(min_length=1)] | None = None
    columns: Annotated[dict[Role, str], BeforeValidator(_parse_columns)] | None = None
    group_by: Annotated[str, AfterValidator(_check_pattern)] | None = None
    class_level: Literal[1, 2] | None = None

    def layout(self) -> dict[str, Any]:
        return self.model_dump(include=set(Layout.model_fields), exclude_none=True)


class DataSettings(Layout):
    data_dir: Path | None = None
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    fit: Fit | None = None
    imbalance: Annotated[str, AfterValidator(check_imbalance)] | None = None
    subset: Count | None = None
    skip_broken: bool = False
    # From Python only
    validation: Any = None
    test: Any = None
    groups: Any = None

    @classmethod
    def take_from(cls, options: dict[str, Any], **defaults: Any) -> Self:
        """Remove the data settings from a function's keyword arguments."""
        return cls(**defaults | {name: options.pop(name) for name in cls.model_fields if name in options})

    def or_else(self, remembered: dict[str, Any]) -> Self:
        """With the `remembered` values for those that were not given."""
        return type(self)(**remembered | {name: value for name, value in self if value is not None})
