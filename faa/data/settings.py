"""What every command that reads a data set can be told."""

import re
import shlex
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from faa.settings import NOT_IDENTITY, PYTHON_ONLY, Count, Location, Settings

DatasetLike = Any  # a name, a path, or anything that faa/data/readers/dataset.py reads
Fit = Literal["stretch", "pad", "crop"]
Role = Literal["path", "label", "split", "group"]
Task = Literal["classes", "vectors", "dense"]  # what the images are annotated with; masks and boxes are dense
DEFAULT_FIT: Fit = "stretch"


def _parse_columns(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {role: str(heading) for role, heading in value.items()}
    if not isinstance(value, str):
        return value
    # A heading may hold commas, so only one before a role parts two entries.
    entries = [entry.partition("=") for entry in re.split(r",\s*(?=\w+\s*=)", value)]
    if not all(equals for _, equals, _ in entries):
        raise ValueError("write role=heading, such as path=id,label=target")
    return {role.strip(): heading.strip() for role, _, heading in entries}


def _parse_relabel(value: Any) -> Any:
    """Parse old=new pairs. An old name may hold commas."""
    if isinstance(value, str):
        if not re.fullmatch(r"([^=]+=[^,=]*(,|$))+", value):
            raise ValueError("write old=new, such as scratch=defect,dent=defect")
        entries = [(old.lstrip(), new) for old, new in re.findall(r"([^=]+)=([^,]*),?", value.replace(" = ", "="))]
    elif isinstance(value, Mapping):
        entries = [(str(old), str(new)) for old, new in value.items()]
    else:
        return value
    if len(dict(entries)) < len(set(entries)):
        raise ValueError("it gives one class two new names")
    return {unicodedata.normalize("NFC", old): unicodedata.normalize("NFC", new) for old, new in entries}


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return pattern


def _check_imbalance(text: str) -> str:
    match = re.fullmatch(r"(step|half|longtail):(\d+(\.\d+)?)", text)
    if not match or float(match[2]) < 1:
        raise ValueError("write step:R, half:R or longtail:R with a ratio R of 1 or more, such as step:20")
    return text


class FileSettings(Settings):
    panel = "Data"

    only: Annotated[str | None, Field(min_length=1), NOT_IDENTITY] = None
    """A glob for the files that count, such as '*.jpg'; or after a !, for those that don't."""
    skip_broken: Annotated[bool, NOT_IDENTITY] = False
    """Leave out unreadable files."""


class LayoutSettings(FileSettings):
    """How to find a data set, and tell its images, classes and groups."""

    data_dir: Location = None
    """Where named data sets live. By default $FAA_DATA, or your cache folder."""
    columns: Annotated[Mapping[Role, str] | str | None, BeforeValidator(_parse_columns), NOT_IDENTITY] = None
    """A table's columns for path, label, split or group: headings, as in path=id,label=target, or positions from 1."""
    label_from: Annotated[Annotated[str, AfterValidator(_check_pattern)] | None, NOT_IDENTITY] = None
    """A regular expression for the part of a file's name that is its class."""
    relabel: Annotated[Mapping[str, str] | str | None, BeforeValidator(_parse_relabel), NOT_IDENTITY] = None
    """Rename or merge classes, as in scratch=defect,dent=defect. With no new name, a class is left out."""
    group_by: Annotated[Annotated[str, AfterValidator(_check_pattern)] | None, NOT_IDENTITY] = None
    """A regular expression for the part of a file's name that names its patient, tile or video."""
    class_level: Annotated[Literal[1, 2] | None, NOT_IDENTITY] = None
    """Which of two levels of folders names the classes."""
    ignore_copies: bool = False
    """Look for no near-duplicates. Identical images still count as one."""

    @property
    def headings(self) -> dict[Role, str]:
        return dict(self.columns) if isinstance(self.columns, Mapping) else {}

    @property
    def new_labels(self) -> dict[str, str]:
        return dict(self.relabel) if isinstance(self.relabel, Mapping) else {}

    def flag_with(self, name: Literal["columns", "relabel"], entries: Mapping[str, str]) -> str:
        """Return the flag to type for more `entries`, beside those that were given."""
        merged = {**(getattr(self, name) or {}), **entries}
        return f"--{name} {shlex.quote(','.join(f'{key}={value}' for key, value in merged.items()))}"

    def layout(self) -> dict[str, Any]:
        """What policies and runs remember."""
        return self.model_dump(include=set(REMEMBERED), exclude_defaults=True)


REMEMBERED = ("only", "columns", "label_from", "relabel", "group_by", "class_level", "ignore_copies")


class DataSettings(LayoutSettings):
    image_size: Annotated[int | None, Field(ge=4, le=1024), NOT_IDENTITY] = None
    """Side in pixels. By default the images' own: up to 32 to search, 128 to train, 96 to 224 if pretrained."""
    fit: Annotated[Fit | None, NOT_IDENTITY] = None
    """How an image becomes square. By default it is stretched, and so stays whole."""
    imbalance: Annotated[str, AfterValidator(_check_imbalance)] | None = None
    """Thin the training split: step:20, half:20 or longtail:100."""
    subset: Count | None = None
    """Use at most this many training images, stratified."""
    validation: Annotated[DatasetLike, PYTHON_ONLY, NOT_IDENTITY] = None
    """A separate data set to validate on."""
    test: Annotated[DatasetLike, PYTHON_ONLY, NOT_IDENTITY] = None
    """A separate data set to test on."""
    groups: Annotated[Any, PYTHON_ONLY, NOT_IDENTITY] = None
    """Each item's patient, video or site, which every split keeps together."""


class AnnotatedSettings(DataSettings):
    """For the commands that take other targets than classes too."""

    masks: Location = None
    """A folder with a segmentation mask for each image of --dataset, under the same stem."""
    regression: Annotated[bool, PYTHON_ONLY, NOT_IDENTITY] = False
    """Take whole numbers as quantities, such as ages, and not as classes."""
